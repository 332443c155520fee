"""Finds objections to scheduled clean-ups, so that later plans for the same PVC or PV warn of them."""

from collections import defaultdict

from fleet.models import Cluster, Plan
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.phrases import when
from reconciler.planner import plan as planner


class Objections:
    """The objections that were made in one cluster, under any name that the cluster is registered with."""

    def __init__(self, cluster: Cluster) -> None:
        self._by_uid: dict[str, list[tuple[int, str]]] = defaultdict(list)
        objected = Plan.objects.on(cluster).filter(Plan.DECLINED, due_at__isnull=False)
        for plan in objected.defer("saved_progress"):
            said = plan.stop_reason or plan.message.removesuffix(" Nothing was written.")
            text = f"An objection stopped plan {plan.pk} for {plan.ref} on {when(plan.finished_at)}. {said}"
            for uid in _storage_uids(plan.detail):
                self._by_uid[uid].append((plan.pk, text))

    def to(self, detail: planner.Plan) -> list[str]:
        """Return a warning for each earlier objection that is about a PVC or a PV of this plan."""
        found = {each for uid in _storage_uids(detail) for each in self._by_uid.get(uid, ())}
        return [text for _, text in sorted(found)]


def _storage_uids(detail: planner.Plan) -> set[str]:
    """Return the UIDs of the plan's PVCs and PVs. The PV stays the same when a restore makes a new PVC."""
    named = (getattr(step, "claim", None) for step in detail.steps)
    refs = (*detail.touched, *(ref for ref in named if isinstance(ref, Ref)))
    return {ref.uid for ref in refs if ref.uid and ref.kind in (kinds.CLAIM.name, kinds.VOLUME.name)}
