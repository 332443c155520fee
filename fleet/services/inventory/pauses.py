"""Reports a paused workload that someone unpaused while also removing Fleetkeeper's pause annotation.

`kubectl replace` does that. If the annotation stays, the rule `lifted-pause` reports the workload. Without
the annotation, only the previous read shows that Fleetkeeper had paused it.
"""

from django.urls import reverse

from fleet.models import AuditEntry, Cluster, Urgency, Workload
from fleet.services.core import audit
from fleet.services.inventory import row_cache
from fleet.services.inventory.owners import Directory
from fleet.services.inventory.plans_work import PlansWork
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import HOLD_ANNOTATION


def report_lifted(cluster: Cluster, snapshot: Snapshot, owners: Directory) -> list[AuditEntry]:
    """Announce each such workload, and return the audit entries. Call this before storing the workloads."""
    entries, plans = [], PlansWork(cluster)
    for row in () if cluster.uploaded else row_cache.load(cluster, snapshot, Workload, _held):
        now = snapshot.workloads.get(row.uid)
        if (
            now is None
            or now.paused
            or HOLD_ANNOTATION in now.metadata.annotations
            or plans.unpaused(row.uid)
        ):
            continue
        text = (
            f'Someone unpaused {row.ref}, so "Keep PVCs on updates" is now off. The workload\'s existing '
            "PVs stay on Retain, but new PVs are protected only if a protection scope covers them."
        )
        path, whose = reverse("workload", args=[row.pk]), owners.of(now)
        outbox.send(
            Notice(
                Topic.PAUSE_LIFTED,
                cluster,
                text,
                path,
                row.namespace,
                whose.owner,
                whose.workload,
                Urgency.URGENT,
            )
        )
        entries.append(
            audit.entry(
                None,
                "protection.pause-lifted",
                text,
                cluster=cluster,
                namespace=row.namespace,
                target=str(row.ref),
            )
        )
    return entries


def _held(cluster: Cluster) -> list[Workload]:
    return list(Workload.objects.filter(cluster=cluster, held=True))
