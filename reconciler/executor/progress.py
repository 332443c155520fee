"""A plan's progress, and the journal that stores it. Any worker can resume the plan from what is stored."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from reconciler.model.meta import Ref
from reconciler.planner.plan import Effect

Ending = Literal["succeeded", "failed", "stale", "cancelled"]
Action = Literal["checked", "writing", "unsent", "call", "step-ended", "put-back", "ended"]


class Memo(msgspec.Struct, omit_defaults=True):
    """What a handler must remember across a crash. It is stored, so a field's JSON name must not change."""


M = TypeVar("M", bound=Memo)


class StepProgress(msgspec.Struct, omit_defaults=True):
    state: Literal["pending", "running", "done", "failed", "stopped", "put-back"] = "pending"
    started_at: datetime | None = None
    finished_at: datetime | None = None
    # What the step is waiting for, or how it ended.
    note: str = ""
    # When `note` last changed. The deadline counts from here, so a step that makes progress gets more time.
    moved_at: datetime | None = None
    # Set before the step's first write is sent, so it is also true if the reply was lost.
    wrote: bool = False
    # Set once the API server has accepted one of its writes.
    accepted: bool = False
    # How often a write was not sent because its guards had grown old. Each time doubles the age allowed.
    unsent: int = 0
    # The last refusal of a dry run, so that a repeated one, such as a disruption budget's, is logged once.
    refusal: str = ""
    # Set once a stopping plan has found nothing of this step to roll back.
    stands: bool = False
    # The handler's Memo. Only the handler knows its class, so it stays plain JSON until `recall`.
    memo: object = None

    def recall(self, shape: type[M]) -> M:
        """Return the step's memo as an instance of `shape`. Changes to it are stored with the next save."""
        if not isinstance(self.memo, shape):
            self.memo = msgspec.convert(self.memo or {}, shape)
        return self.memo


class Comparison(msgspec.Struct):
    """The names of the objects that a plan predicted would go, beside those that were seen to go."""

    subject: str
    predicted: list[str]
    observed: list[str]
    # The names that the plan said in advance could go either way.
    uncertain: list[str] = []

    @property
    def matches(self) -> bool:
        return set(self.predicted) ^ set(self.observed) <= set(self.uncertain)


class Progress(msgspec.Struct):
    """How far a plan has come. A new plan starts with `Progress()`."""

    state: Literal["applying"] | Ending = "applying"
    # One for each step of the plan, once the plan has been checked against the cluster.
    steps: list[StepProgress] = []
    # How the plan ended and why, or what it is waiting for.
    message: str = ""
    # While applying: how long to leave before the next call to `advance`.
    wait_seconds: float = 0
    # How the plan will end. Set once it has to stop, while its rollbacks run.
    ending: Ending | None = None
    # When the cluster first failed to answer during the plan's check or its rollbacks.
    trouble_since: datetime | None = None
    # Sentences on what the plan left behind in the cluster.
    left: list[str] = []
    comparisons: list[Comparison] = []
    # Set once the steps are done: the effects that the cluster does not show yet, and when the wait began.
    unseen: list[Effect] = []
    looking_since: datetime | None = None
    # Predicted pod replacements that were not needed, because the waiting pod started by itself.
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
    # Further entries for writes that were sent together. Each gets its own audit entry, in a single save.
    others: "tuple[Entry, ...]" = ()

    @property
    def all(self) -> "tuple[Entry, ...]":
        return (self, *self.others)


class Stop(msgspec.Struct):
    """A request to stop a plan: someone cancelled it, writes were frozen, or writes were turned off."""

    reason: str
    # If true, the plan ends `stale` instead of `cancelled`, because the reason for it no longer applies.
    stale: bool = False


class Journal(Protocol):
    plan_id: str

    def save(
        self, progress: Progress, entry: Entry | None = None, steps: Collection[int] | None = None
    ) -> None:
        """Store the progress and the entry in one transaction, and renew the worker's lease on the plan.

        Raise if the lease is lost. This is called before every write, so that ends `advance` at once. If
        `steps` is given, only those steps' records have changed since the last save.
        """

    def stop_requested(self) -> Stop | None:
        """Return the request to stop the plan, if any.

        This is asked between steps, and while a step waits.
        """
