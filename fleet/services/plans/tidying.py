"""Finds the PVs that a plan set to Retain and left so, to offer to restore their reclaim policies."""

from django.utils import timezone

from fleet.models import Plan
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from reconciler.executor.leftovers import unreturned
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.planner.plan import Change
from reconciler.planner.retention import Reasons


def candidates(plan: Plan) -> list[Ref]:
    """Return the PVs that an ended plan left on Retain, according to the plan's saved progress."""
    return unreturned(plan.detail, plan.progress) if plan.finished and plan.wrote else []


def can_tidy(plan: Plan) -> bool:
    """Return whether any PV that the plan left on Retain could get its original reclaim policy back now.

    This goes by the last stored read. If that cannot be loaded it returns True, and a live read decides.
    """
    try:
        retained = _still_retained(plan)
        if not retained:
            return False
        snapshot = snapshots.load(plan.cluster, plan.namespace)
    except Refused:
        return True
    reasons = Reasons(snapshot, plan.cluster.policy, snapshot.cluster_time(timezone.now()))
    volumes = filter(None, (snapshot.volumes.get(ref.name) for ref in retained))
    return any((claim := snapshot.claim_of(each)) and not reasons.to_retain(claim, each) for each in volumes)


def _still_retained(plan: Plan) -> list[Ref]:
    volumes = candidates(plan)
    if volumes and plan.read_since_its_end:
        read = snapshots.load(plan.cluster, plan.namespace, only=kinds.VOLUME).volumes
        return [ref for ref in volumes if (pv := read.get(ref.name)) and pv.retention and not pv.quarantined]
    if volumes and plan.state == Plan.State.SUCCEEDED:
        return list(set(volumes) - set(plan.detail.objects(Change.VOLUME_QUARANTINED)))
    return volumes
