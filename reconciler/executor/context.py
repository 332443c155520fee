"""What the steps of one call to `advance` share."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from reconciler.executor import lockstep
from reconciler.executor.progress import Progress, StepProgress
from reconciler.model import kinds
from reconciler.model.deleted_volumes import NOTHING_UNLISTED, Unlisted
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Ref
from reconciler.model.namespace import Namespace
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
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

# A plan may give back a thousand policies in a row, and cannot list the namespace for each.
FRESH_FOR = timedelta(seconds=2)
FRESH_FOR_EACH_OBJECT = timedelta(milliseconds=20)
MOST_FRESH_FOR = timedelta(seconds=20)


def fresh_for(objects: int) -> timedelta:
    """How long a list serves. It goes by size, so that ten times the writes take no more lists."""
    return min(max(FRESH_FOR, objects * FRESH_FOR_EACH_OBJECT), MOST_FRESH_FOR)


def only_retained(plan: Plan, progress: Progress) -> bool:
    """Whether setting Retain is all that it has written so far."""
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
    # Set by the check before a PVC's deletion. The guard must call it with its own list of the pods.
    finish_recheck: Callable[[list[Pod]], None] | None = None
    # The PVs that the plan's last step has just seen in quarantine, so its end need not read them again.
    seen_in_quarantine: set[Ref] = field(default_factory=set)
    _reasons: dict[str, tuple[datetime, Reasons]] = field(default_factory=dict)
    _labels: dict[str, dict[str, str] | None] = field(default_factory=dict)

    def namespace_labels(self, name: str) -> dict[str, str] | None:
        """Return the namespace's labels, for a PV's note. A Retain does not wait for them."""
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
        """Return a namespace's objects of a core kind, by one of the methods of `lists`."""
        listing = lockstep.once((how, kind, namespace), lambda: how(self.connection, kind, "v1", namespace))
        return [item for item in listing.objects if isinstance(item, model)]

    def cluster_time(self) -> datetime:
        """For what is written to the cluster, or compared with its times. Deadlines go by `clock`."""
        return self.clock() + self.connection.clock_skew

    @cached_property
    def only_retained(self) -> bool:
        """Ask only once the plan has stopped: the answer is kept."""
        return only_retained(self.plan, self.progress)

    @cached_property
    def _retain_steps(self) -> dict[Ref, int]:
        return {step.target: i for i, step in enumerate(self.plan.steps) if isinstance(step, RetainVolume)}

    def retain_record(self, volume: Ref) -> StepProgress:
        """A copy, of this plan's step that retains the volume. Blank if it has none."""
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
            # A kind that may not be listed is a reason to stay. One that failed in passing is waited for.
            snapshot = self.read(namespace, (), also=(*READS_TO_LIFT, kinds.CUSTOM))
            gaps = snapshot.gaps(READS_TO_LIFT, namespace)
            if passing := [gap for gap in gaps if gap in snapshot.coverage.passing]:
                raise Unreachable(f"{passing[0]}.")
            reasons = Reasons(self.unlisted.added_to(snapshot), self.policy, self.cluster_time())
            self._reasons[namespace] = self.clock() + fresh_for(len(snapshot.objects_in(namespace))), reasons
        return reasons
