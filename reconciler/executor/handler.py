"""The base class of the handlers, each of which carries out one kind of step.

A handler has a test for "already done" (`observe`), a guarded write (`act`), a deadline and a rollback
(`put_back`). A guard is a check of the step's preconditions on a live read.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from reconciler.executor.client import Client
from reconciler.executor.context import Context
from reconciler.executor.progress import Memo, StepProgress
from reconciler.executor.reader import Live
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
    """Declares the state that a handler saves with the plan's progress: `memo = Remembers(ItsMemo)`."""

    def __init__(self, shape: type[T]) -> None:
        self._shape = shape

    def __get__(self, handler: "Handler[Any]", _owner: type) -> T:
        return handler.record.recall(self._shape)


@dataclass
class Handler(Generic[S]):
    """Carries out one step. The run calls `observe` and `act` in turn, until `observe` sees the effect.

    Either may raise Waiting or Blocked. Only the step's record, with its Memo, outlasts a wait, so any worker
    can take over after a crash.
    """

    step: S
    record: StepProgress
    client: Client
    context: Context

    # How long the step may go without progress before it fails.
    deadline_seconds: ClassVar[int] = 300
    # Whether a cancel may stop the step after it has written. If not, the step is completed first.
    interruptible: ClassVar[bool] = False

    @property
    def rechecks(self) -> bool:
        """Return whether the plan is worked out again just before this step's first write."""
        return self.step.recheck

    def prepare(self, snapshot: Snapshot) -> None:
        """Remember whatever the step needs to know about the cluster before the plan's first write."""

    def observe(self) -> str | None:
        """Return a sentence on how the step ended, if its effect shows. None asks for `act`."""
        raise NotImplementedError

    def act(self) -> None:
        """Check the step's preconditions on a live read, and then make its next write."""
        raise NotImplementedError

    def put_back(self) -> str | None:
        """Undo whatever is unsafe to leave when the plan stops. Return a sentence if anything was undone."""
        return None

    def left_behind(self) -> str | None:
        """Return a sentence on what remains of this step after the rollbacks, if a person needs to know."""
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
        """Raise Blocked if the object has a keep mark: a label or annotation that forbids deleting it.

        The plan's last check looked too, but it read the object first, which on a large cluster is seconds
        ago.
        """
        if marks := keep_marks(item):
            raise Blocked(marks[0])

    def require_doomed_unmarked(self, claims: Iterable[Claim] | None = None) -> None:
        """Raise Blocked if a PVC whose data the plan destroys has a keep mark.

        This must be checked while the PVCs exist: a controller deletes them, and their marks go with them.
        """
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
