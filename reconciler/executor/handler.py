"""What every step has: a test for "already done", a guarded write, a deadline and a put-back."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from reconciler.executor.client import Client, Live
from reconciler.executor.context import Context
from reconciler.executor.progress import Memo, StepProgress
from reconciler.executor.signals import Blocked
from reconciler.model import kinds
from reconciler.model.meta import Object, Ref
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.marks import keep_marks
from reconciler.steps import DropVolume, Step

S = TypeVar("S", bound=Step)
M = TypeVar("M", bound=Object)
T = TypeVar("T", bound=Memo)


class Remembers(Generic[T]):
    """Declares a handler's state: `memo = Remembers(ItsMemo)`."""

    def __init__(self, shape: type[T]) -> None:
        self._shape = shape

    def __get__(self, handler: "Handler[Any]", _owner: type) -> T:
        return handler.record.recall(self._shape)


@dataclass
class Handler(Generic[S]):
    """The run calls `observe`, then `act`, and again, until `observe` sees the effect. Either may raise
    Waiting or Blocked. Nothing is kept between calls but its Memo, so any worker can go on after a crash."""

    step: S
    record: StepProgress
    client: Client
    context: Context

    # How long it may go without moving.
    deadline_seconds: ClassVar[int] = 300
    # Whether a cancel may stop it once it has written. Otherwise it is seen through.
    interruptible: ClassVar[bool] = False

    @property
    def rechecks(self) -> bool:
        """Whether it plans again just before its first write."""
        return self.step.recheck

    def prepare(self, snapshot: Snapshot) -> None:
        """Note what it needs of the cluster as it was before the plan's first write."""

    def observe(self) -> str | None:
        """How it ended, once the effect is seen. None asks for `act`."""
        raise NotImplementedError

    def act(self) -> None:
        """Guard on a live read, then make the next write."""
        raise NotImplementedError

    def put_back(self) -> str | None:
        """The plan is stopping. Undo what is unsafe to leave, and say so if anything was undone."""
        return None

    def left_behind(self) -> str | None:
        """What still stands of it after the put-backs, where a person should know."""
        return None

    @property
    def now(self) -> datetime:
        return self.context.cluster_time()

    def require(self, ref: Ref, model: type[M]) -> Live[M]:
        live = self.client.get(ref, model)
        if live is None:
            raise Blocked(f"{ref} is gone, or has been made again under the same name.")
        return live

    def require_unmarked(self, item: Object) -> None:
        """The last check read it first of all, seconds ago on a large cluster."""
        if marks := keep_marks(item):
            raise Blocked(marks[0])

    def require_doomed_unmarked(self, claims: Iterable[Claim] | None = None) -> None:
        """Of the claims whose data the plan destroys. A controller deletes them, and their marks too."""
        doomed = {step.claim.uid for step in self.context.plan.steps if isinstance(step, DropVolume)}
        if doomed and claims is None:
            claims = self.client.list(kinds.CLAIM, Claim, self.step.target.namespace)
        for claim in claims or ():
            if claim.uid in doomed:
                self.require_unmarked(claim)

    def pods_in(self, namespace: str) -> list[Pod]:
        """Return the namespace's pods from a new list."""
        return self.context.fetch(self.context.lists.listed, kinds.POD, Pod, namespace)

    def pods_naming(self, claim: Ref) -> list[Pod]:
        return [pod for pod in self.pods_in(claim.namespace) if claim.name in pod.claim_names]
