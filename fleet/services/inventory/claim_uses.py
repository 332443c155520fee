"""Remembers which pod last used a PVC.

A row is written only when the pod goes away, so a PVC that stays in use costs no writes.
"""

from collections.abc import Collection, Iterable
from datetime import datetime

from django.db.models import OuterRef, Subquery

from fleet.models import ClaimUse, Cluster, Finding
from fleet.services.core import rows
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot


def ended(snapshot: Snapshot, departed: Iterable[Pod]) -> dict[str, str]:
    """Return, by PVC UID, a description of the departed pod that used each PVC which no pod uses now."""
    return {
        rows.uid_of(claim.ref): rows.text(_describe(pod), 1000)
        for pod in departed
        for claim in snapshot.claims_of(pod)
        if not snapshot.pods_using(claim)
    }


def remember(cluster: Cluster, uses: dict[str, str], now: datetime) -> None:
    new = [ClaimUse(cluster=cluster, uid=uid, used_by=pod, ended_at=now) for uid, pod in uses.items()]
    rows.upsert(ClaimUse, new, ["cluster", "uid"], ["used_by", "ended_at"])


def copy_to_findings(cluster: Cluster, uids: Collection[str]) -> None:
    """Copy the last use of each of these PVCs onto that PVC's unresolved findings."""
    uses = ClaimUse.objects.filter(cluster=cluster)
    own = uses.filter(uid=OuterRef("uid"))
    for batch in rows.batches(list(uids)):
        if known := list(uses.filter(uid__in=batch).values_list("uid", flat=True)):
            Finding.objects.unresolved().filter(cluster=cluster, uid__in=known).update(
                last_used_by=Subquery(own.values("used_by")), last_used_at=Subquery(own.values("ended_at"))
            )


def _describe(pod: Pod) -> str:
    owner = pod.controller
    return f"Pod {pod.name} of {owner.kind} {owner.name}" if owner else f"Pod {pod.name}"
