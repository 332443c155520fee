"""Tells what plans did to a PVC or a PV from what happened outside them."""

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
    """Under any registration of the cluster. It asks the database only once something has gone."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._let_go: dict[int, set[str]] = {}
        self._since: dict[datetime | None, list[int]] = {}

    def destroyed(self, volume_uid: str, released_at: datetime | None) -> bool:
        """By a write of its own. A plan that stopped short of that explains no later loss."""
        if released_at not in self._since:
            self._since[released_at] = list(self._plans(released_at).values_list("pk", flat=True))
        return any(volume_uid in self._let_go_by(pk) for pk in self._since[released_at])

    def deleter_of(self, claim_uid: str) -> int | None:
        return self._deleters.get(claim_uid)

    def unpaused(self, workload_uid: str) -> bool:
        return any(
            isinstance(step, SetHold) and not step.held and record.wrote
            for plan in self._plans(None).filter(uid=workload_uid)
            for step, record in zip(plan.detail.steps, plan.progress.steps, strict=False)
        )

    @cached_property
    def _deleters(self) -> dict[str, int]:
        plans = self._plans(None).filter(Q(finished_at=None) | Q(state=Plan.State.SUCCEEDED))
        return {ref.uid: plan.pk for plan in plans for ref in plan.detail.objects(Change.CLAIM_DELETED)}

    def _let_go_by(self, pk: int) -> set[str]:
        if pk not in self._let_go:
            self._let_go[pk] = {
                step.target.uid
                for plan in Plan.objects.filter(pk=pk)
                for step, record in zip(plan.detail.steps, plan.progress.steps, strict=False)
                if isinstance(step, DropVolume | DeleteVolume) and record.wrote
            }
        return self._let_go[pk]

    def _plans(self, since: datetime | None) -> PlanQuerySet:
        cluster = self._cluster
        plans = Plan.objects.filter(identity=cluster.identity, wrote=True)
        # If the last read was partial, nobody knows since when the PV has been gone.
        since = since or (None if cluster.unread else cluster.last_read_at)
        return plans.filter(Q(finished_at=None) | Q(finished_at__gte=since - _LAG)) if since else plans
