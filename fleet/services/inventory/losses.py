"""Reports the PVs that were destroyed outside a plan, in findings, notifications and the audit log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import urlencode

from django.urls import reverse

from fleet.models import AuditEntry, Cluster, Finding, Urgency, VolumeEnd
from fleet.services.core import audit, rows
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes


def announce(cluster: Cluster, losses: Mapping[VolumeEnd, Iterable[int]]) -> list[AuditEntry]:
    """Send the notices of these new losses, and return their audit entries.

    Each loss comes with the ids of the findings that were about it, which then end as "data destroyed".
    """
    if not losses:
        return []
    by_uid = {loss.uid: loss for loss in losses}
    by_finding = {pk: loss for loss, findings in losses.items() for pk in findings}
    # A finding that was resolved before this read ended for some other reason.
    unresolved = Finding.objects.unresolved().filter(cluster=cluster).values_list("pk", "uid")
    ended = [
        Finding(pk=pk, loss=loss) for pk, uid in unresolved if (loss := by_finding.get(pk, by_uid.get(uid)))
    ]
    Finding.objects.bulk_update(ended, ["loss"], rows.BATCH)
    outbox.send(*_notices(cluster, losses))
    return [
        _entry(loss, "lost", f"was destroyed outside a plan. {loss.cause}", loss=loss.pk) for loss in losses
    ]


def unexplained_entry(end: VolumeEnd) -> AuditEntry:
    said = "is gone. The database was restored from a backup, so whether a plan destroyed it is not known."
    return _entry(end, "gone", said)


def _entry(end: VolumeEnd, event: str, said: str, **data: int) -> AuditEntry:
    volume = Ref("PersistentVolume", "", end.volume, end.uid)
    subject = f"The PV of PVC {end}" if end.claim_name else f"PV {end.volume}"
    return audit.entry(
        None,
        f"volume.{event}",
        f"{subject} ({format_bytes(end.bytes)}) {said}",
        cluster=end.cluster,
        namespace=end.namespace,
        target=f"PersistentVolumeClaim {end}" if end.claim_name else str(volume),
        data={**data, "volume": end.volume, "uid": end.uid, "bytes": end.bytes, "object": volume},
    )


def _notices(cluster: Cluster, losses: Iterable[VolumeEnd]) -> Iterator[Notice]:
    groups = defaultdict(list)
    for loss in losses:
        groups[loss.namespace, loss.owner, loss.workload].append(loss)
    for (namespace, owner, workload), group in groups.items():
        size, names = (
            format_bytes(sum(loss.bytes for loss in group)),
            listed((e.claim_name for e in group), 3),
        )
        yield Notice(
            Topic.LOSS,
            cluster,
            f"{count(len(group), 'PV')} ({size}) destroyed outside a plan: {names}. {group[0].cause}",
            f"{reverse('loss-list')}?{urlencode({'cluster': cluster.name, 'namespace': namespace})}",
            namespace,
            owner,
            workload,
            Urgency.URGENT,
            sort="workloads that lost data",
        )
