"""The state that a plan's steps share during one call to `run.advance`."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from reconciler.executor import lockstep
from reconciler.executor.progress import Progress, StepProgress
from reconciler.executor.reader import Live
from reconciler.model import kinds
from reconciler.model.deleted_volumes import NOTHING_UNLISTED, Unlisted
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Ref
from reconciler.model.namespace import Namespace
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.plan import Plan
from reconciler.planner.retention import READS_TO_LIFT, Reasons
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError, Unreachable
from reconciler.sources.extent import Extent
from reconciler.sources.known_lists import KnownLists
from reconciler.sources.listing import Fetch
from reconciler.sources.live import list_objects, read_snapshot
from reconciler.steps import RetainVolume

M = TypeVar("M", bound=Object)

# How long a list of a namespace is reused. A plan may restore a thousand reclaim policies in a row, and
# cannot list the namespace for each.
FRESH_FOR = timedelta(seconds=2)
FRESH_FOR_EACH_OBJECT = timedelta(milliseconds=20)
MOST_FRESH_FOR = timedelta(seconds=20)


def fresh_for(objects: int) -> timedelta:
    """Return how long a list of this many objects may be reused.

    The time grows with the size, so that a plan with ten times the writes needs no more lists.
    """
    return min(max(FRESH_FOR, objects * FRESH_FOR_EACH_OBJECT), MOST_FRESH_FOR)


def only_retained(plan: Plan, progress: Progress) -> bool:
    """Return whether the plan's only writes so far have been to set PVs to Retain."""
    records = zip(plan.steps, progress.steps, strict=False)
    return all(isinstance(step, RetainVolume) for step, record in records if record.wrote)


@dataclass
class Context:
    connection: Connection
    plan: Plan
    plan_id: str
    policy: Policy
    progress: Progress
    clock: Callable[[], datetime]
    unlisted: Unlisted = NOTHING_UNLISTED
    lists: KnownLists = field(default_factory=KnownLists)
    # Set by `replan.check_step` before a PVC is deleted. The step's guard must call it with the pods that it
    # has just listed.
    finish_recheck: Callable[[list[Pod]], None] | None = None
    # By name, the PVs as the plan's last check read them, if that read was confined.
    checked_volumes: dict[str, Live[Volume]] = field(default_factory=dict)
    # The PVs that the plan's last step has just seen in quarantine, so its end need not read them again.
    seen_in_quarantine: set[Ref] = field(default_factory=set)
    _reasons: dict[str, tuple[datetime, Reasons]] = field(default_factory=dict)
    _labels: dict[str, dict[str, str] | None] = field(default_factory=dict)

    def namespace_labels(self, name: str) -> dict[str, str] | None:
        """Return the namespace's labels for a PV's note.

        If the read fails, return None: a Retain must not wait for them.
        """
        if name not in self._labels:
            try:
                found = lockstep.once(
                    ("namespace", name),
                    lambda: list_objects(
                        self.connection, kinds.NAMESPACE, "v1", fieldSelector=f"metadata.name={name}"
                    ),
                )
            except ClusterError:
                found = []
            self._labels[name] = next((e.own_labels for e in found if isinstance(e, Namespace)), None)
        return self._labels[name]

    def fetch(self, how: Fetch, kind: Kind, model: type[M], namespace: str) -> list[M]:
        """Return a namespace's objects of a core kind. `how` is one of the methods of `self.lists`."""
        listing = lockstep.once((how, kind, namespace), lambda: how(self.connection, kind, "v1", namespace))
        return [item for item in listing.objects if isinstance(item, model)]

    def cluster_time(self) -> datetime:
        """Return the time by the cluster's clock, to write there or compare with its times.

        Deadlines use `clock` instead.
        """
        return self.clock() + self.connection.clock_skew

    @cached_property
    def only_retained(self) -> bool:
        """Return whether the plan only set Retain. The answer is cached, so ask only after it has stopped."""
        return only_retained(self.plan, self.progress)

    @cached_property
    def _retain_steps(self) -> dict[Ref, int]:
        return {step.target: i for i, step in enumerate(self.plan.steps) if isinstance(step, RetainVolume)}

    def retain_record(self, volume: Ref) -> StepProgress:
        """Return a copy of the record of the step that retains this PV, or a blank one if none does."""
        index = self._retain_steps.get(volume)
        return StepProgress() if index is None else copy(self.progress.steps[index])

    def read(self, namespace: str, needed: tuple[Kind, ...], also: tuple[Kind, ...] = ()) -> Snapshot:
        snapshot = read_snapshot(
            self.connection, self.policy, Extent(namespace, kinds=needed + also, mentions=False)
        )
        if gaps := snapshot.gaps(needed, namespace):
            raise Unreachable(f"{gaps[0]}.")
        return snapshot

    def reasons_in(self, namespace: str, *, anew: bool = False) -> Reasons:
        now = self.clock()
        until, reasons = self._reasons.get(namespace, (now, None))
        if reasons is None or anew or now > until:
            # If listing a kind is forbidden, the PV stays on Retain. If it failed temporarily, the step
            # waits.
            snapshot = self.read(namespace, (), also=(*READS_TO_LIFT, kinds.CUSTOM))
            gaps = snapshot.gaps(READS_TO_LIFT, namespace)
            if passing := [gap for gap in gaps if gap in snapshot.coverage.passing]:
                raise Unreachable(f"{passing[0]}.")
            reasons = Reasons(self.unlisted.added_to(snapshot), self.policy, self.cluster_time())
            self._reasons[namespace] = self.clock() + fresh_for(len(snapshot.objects_in(namespace))), reasons
        return reasons
