"""The exceptions with which a step tells the run to wait, retry or stop."""


class Waiting(Exception):
    """The step must wait. Change the message only on progress, since a new message resets the deadline."""


class Blocked(Exception):
    """A precondition of the step failed, so the plan stops."""


class Outdated(Blocked):
    """The approved plan no longer matches the cluster, so it ends `stale`, even if it has already written."""


class Changed(Exception):
    """The object changed between the guard and the write, or the guard has grown old: guard again."""
