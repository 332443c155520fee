"""The exceptions with which a step tells the run to wait, retry or stop."""


class Waiting(Exception):
    """The step must wait. Change the message only on progress, since a new message resets the deadline."""


class Blocked(Exception):
    """A precondition of the step failed, so the plan stops."""


class Outdated(Blocked):
    """The approved plan no longer matches the cluster, so it ends `stale`, even if it has already written."""


class Changed(Exception):
    """The step must check its guard again: the object has changed since, or the check is too old."""
