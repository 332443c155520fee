"""Which of the PVs that a plan retained are still on Retain under a live PVC."""

from fleet.models import Plan
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from reconciler.executor.leftovers import unreturned
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.planner.plan import Change


def candidates(plan: Plan) -> list[Ref]:
    """Return the PVs that an ended plan left on Retain, by its own record and not by a live read."""
    return unreturned(plan.detail, plan.progress) if plan.finished and plan.wrote else []


def can_tidy(plan: Plan) -> bool:
    volumes = candidates(plan)
    if not (volumes and plan.finished_at):
        return False
    if plan.cluster.last_read_at and plan.cluster.last_read_at > plan.finished_at:
        try:
            read = snapshots.load(plan.cluster, plan.namespace, only=kinds.VOLUME).volumes
        except Refused:
            return True
        return any(
            (found := read.get(ref.name)) and found.retention and not found.quarantined for ref in volumes
        )
    meant = plan.detail.objects(Change.VOLUME_QUARANTINED) if plan.state == Plan.State.SUCCEEDED else []
    return not set(volumes) <= set(meant)
