"""How a step tells the run that it cannot go on just now, or at all."""


class Waiting(Exception):
    """The effect is on its way. The message must change only when something has moved."""


class Blocked(Exception):
    """A guard failed, and the plan stops."""


class Outdated(Blocked):
    """What was approved no longer describes the cluster, so the plan ends `stale` even midway."""


class Changed(Exception):
    """The object changed between the guard and the write, or the guard has grown old: guard again."""
