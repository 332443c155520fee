"""How far a plan has come, and the journal that makes it durable. Any worker can resume from it."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from reconciler.model.meta import Ref
from reconciler.planner.plan import Effect

Ending = Literal["succeeded", "failed", "stale", "cancelled"]
Action = Literal["checked", "writing", "unsent", "call", "step-ended", "put-back", "ended"]


class Memo(msgspec.Struct, omit_defaults=True):
    """What a kind of step must remember across a crash. It is stored, so a field keeps its JSON name."""


M = TypeVar("M", bound=Memo)


class StepProgress(msgspec.Struct, omit_defaults=True):
    state: Literal["pending", "running", "done", "failed", "stopped", "put-back"] = "pending"
    started_at: datetime | None = None
    finished_at: datetime | None = None
    # What it waits for, or how it ended.
    note: str = ""
    # When the note last changed. The deadline counts from here, so a step that moves is given time.
    moved_at: datetime | None = None
    # Set before its first write is sent, so it is true of a write whose reply was lost.
    wrote: bool = False
    # Set once the API server has accepted one of its writes.
    accepted: bool = False
    # The last refusal of a dry run. One that is being waited out, such as a budget's, is logged once.
    refusal: str = ""
    # Set once a stopping plan has found nothing of this step to roll back.
    stands: bool = False
    # Only its handler knows which Memo it is, so it stays plain JSON until `recall`.
    memo: object = None

    def recall(self, shape: type[M]) -> M:
        """Changes to it are stored with the next save."""
        if not isinstance(self.memo, shape):
            self.memo = msgspec.convert(self.memo or {}, shape)
        return self.memo


class Comparison(msgspec.Struct):
    """Predicted against observed, by name."""

    subject: str
    predicted: list[str]
    observed: list[str]
    # Said beforehand to be a toss-up.
    uncertain: list[str] = []

    @property
    def matches(self) -> bool:
        return set(self.predicted) ^ set(self.observed) <= set(self.uncertain)


class Progress(msgspec.Struct):
    """A new plan starts with `Progress()`."""

    state: Literal["applying"] | Ending = "applying"
    # One for each step of the plan, once the plan has been checked against the cluster.
    steps: list[StepProgress] = []
    # How it ended and why, or what it waits for.
    message: str = ""
    # While applying: how long to leave before the next call to `advance`.
    wait_seconds: float = 0
    # Set once the plan has to stop, while its put-backs run.
    ending: Ending | None = None
    # When the cluster first failed to answer the check or the put-backs.
    trouble_since: datetime | None = None
    # The state that it left, in sentences.
    left: list[str] = []
    comparisons: list[Comparison] = []
    # Once its steps are done: the effects that the cluster has not shown, and when it first looked.
    unseen: list[Effect] = []
    looking_since: datetime | None = None
    # The replacements of waiting pods that started by themselves, and so were left alone.
    needless: list[Effect] = []


class Call(msgspec.Struct):
    """One write, as the audit log keeps it. A status of 0 means that no answer came."""

    method: str
    path: str
    body: Any
    dry_run: bool
    status: int
    answer: str
    # The object as it was, without environment values.
    before: dict[str, Any] | None


class Entry(msgspec.Struct):
    action: Action
    summary: str
    target: Ref
    call: Call | None = None
    # Of writes that went out together. Each is an entry of its own in the audit log, and all are one save.
    others: "tuple[Entry, ...]" = ()

    @property
    def all(self) -> "tuple[Entry, ...]":
        return (self, *self.others)


class Stop(msgspec.Struct):
    """A cancel ends the plan; a freeze, or writes being turned off, does too."""

    reason: str
    # The plan ends `stale`, and not `cancelled`, because its grounds have gone.
    stale: bool = False


class Journal(Protocol):
    plan_id: str

    def save(
        self, progress: Progress, entry: Entry | None = None, steps: Collection[int] | None = None
    ) -> None:
        """Store both in one transaction and renew the lease. Raises if the lease is lost, which ends
        `advance` at once: it is called before every write.

        With `steps`, no other step's record has changed since the last save.
        """

    def stop_requested(self) -> Stop | None:
        """Asked between steps, and while a step waits."""
