"""Tells of a set whose pause was lifted together with its annotation, as by `kubectl replace`.

While the annotation stays, `lifted-pause` reports it. Without it, only the read before shows what was there.
"""

from django.urls import reverse

from fleet.models import AuditEntry, Cluster, Urgency, Workload
from fleet.services.core import audit
from fleet.services.inventory.owners import Directory
from fleet.services.inventory.plans_work import PlansWork
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import HOLD_ANNOTATION


def report_lifted(cluster: Cluster, snapshot: Snapshot, owners: Directory) -> list[AuditEntry]:
    """Announce each lifted pause, before the read's workloads are stored, and return its audit entry."""
    entries, plans = [], PlansWork(cluster)
    for row in () if cluster.uploaded else Workload.objects.filter(cluster=cluster, held=True):
        now = snapshot.workloads.get(row.uid)
        if (
            now is None
            or now.paused
            or HOLD_ANNOTATION in now.metadata.annotations
            or plans.unpaused(row.uid)
        ):
            continue
        text = (
            f'Someone unpaused {row.ref}, and "Keep PVCs on updates" is off. '
            "Its PVs stay on Retain, but only a scope protects new ones."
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
