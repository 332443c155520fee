"""Tells whether a change to a PVC, a PV or a workload was made by a plan, or outside any plan."""

from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Q

from fleet.models import Cluster, Plan
from fleet.models.plan import PlanQuerySet
from reconciler.planner.plan import Change
from reconciler.steps import DeleteVolume, DropVolume, SetHold

# A plan may end a while before a read shows its effect.
_LAG = timedelta(minutes=10)


class PlansWork:
    """Looks up what plans did to a cluster, under any of its registrations. It queries only on first use."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_plan: dict[int, set[str]] = {}
        self._since: dict[datetime | None, set[str]] = {}

    def destroyed(self, volume_uid: str, released_at: datetime | None) -> bool:
        """Return whether a plan destroyed this PV. A plan that stopped before doing so does not count."""
        if released_at not in self._since:
            ids = self._plans(released_at).values_list("pk", flat=True)
            self._since[released_at] = {uid for pk in ids for uid in self._destroyed_by(pk)}
        return volume_uid in self._since[released_at]

    def may_yet_destroy(self, volume_uid: str) -> bool:
        """Return whether a plan that is running was approved to destroy this PV."""
        return volume_uid in self._under_way

    def deleter_of(self, claim_uid: str) -> int | None:
        """Return the number of the plan that deleted this PVC, or that is deleting it."""
        return self._deleters.get(claim_uid)

    def unpaused(self, workload_uid: str) -> bool:
        """Return whether a recent plan lifted this workload's pause."""
        return any(
            isinstance(step, SetHold) and not step.held and record.wrote
            for plan in self._plans(None).filter(uid=workload_uid)
            for step, record in zip(plan.detail.steps, plan.progress.steps, strict=False)
        )

    @cached_property
    def _deleters(self) -> dict[str, int]:
        plans = self._plans(None).filter(Q(finished_at=None) | Q(state=Plan.State.SUCCEEDED))
        return {ref.uid: plan.pk for plan in plans for ref in plan.detail.objects(Change.CLAIM_DELETED)}

    @cached_property
    def _under_way(self) -> set[str]:
        running = self._plans(None).filter(finished_at=None)
        return {uid for classes in running.values_list("destroyed_classes", flat=True) for uid in classes}

    def _destroyed_by(self, pk: int) -> set[str]:
        if pk not in self._by_plan:
            found = self._by_plan[pk] = set()
            for plan in Plan.objects.filter(pk=pk):
                wrote = {
                    step.target.uid: record.wrote
                    for step, record in zip(plan.detail.steps, plan.progress.steps, strict=False)
                    if isinstance(step, DropVolume | DeleteVolume)
                }
                found.update(uid for uid, written in wrote.items() if written)
                if plan.state == Plan.State.SUCCEEDED:
                    # A PV that cannot be retained goes with its PVC, and has no step of its own.
                    found.update(plan.destroyed_classes.keys() - wrote.keys())
        return self._by_plan[pk]

    def _plans(self, since: datetime | None) -> PlanQuerySet:
        cluster = self._cluster
        plans = Plan.objects.filter(identity=cluster.identity, wrote=True)
        # If the last read was partial, nobody knows since when the PV has been gone.
        since = since or (None if cluster.unread else cluster.last_read_at)
        return plans.filter(Q(finished_at=None) | Q(finished_at__gte=since - _LAG)) if since else plans
