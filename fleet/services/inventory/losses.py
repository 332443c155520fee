"""The record of PVs that were destroyed outside a plan."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import urlencode

from django.urls import reverse
from msgspec.structs import asdict

from fleet.models import AuditEntry, Cluster, Finding, Loss, Urgency
from fleet.services.core import audit, rows
from fleet.services.inventory.volumes import Row
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes

ON_RETAIN = "The PV was on Retain when last seen, so its disk may still exist."


def record(cluster: Cluster, lost: dict[str, Row], now: datetime) -> list[AuditEntry]:
    """Before the read's findings are stored. Gives the audit entries, which the caller records last."""
    recorded = Loss.objects.filter(cluster=cluster).values_list("uid", "claim_uid")
    known = {key for batch in rows.batches(list(lost)) for key in recorded.filter(uid__in=batch)}
    new = [_loss(cluster, uid, row, now) for uid, row in lost.items() if (uid, row.claim_uid) not in known]
    if not new:
        return []
    Loss.objects.bulk_create(new, rows.BATCH)
    by_uid = {loss.uid: loss for loss in new}
    by_finding = {pk: loss for loss in new for pk in lost[loss.uid].last.findings}
    # One that was resolved before this read ended some other way.
    unresolved = Finding.objects.unresolved().filter(cluster=cluster).values_list("pk", "uid")
    ended = [
        Finding(pk=pk, loss=loss) for pk, uid in unresolved if (loss := by_finding.get(pk, by_uid.get(uid)))
    ]
    Finding.objects.bulk_update(ended, ["loss"], rows.BATCH)
    outbox.send(*_notices(cluster, new))
    return [_entry(loss) for loss in new]


def _loss(cluster: Cluster, uid: str, row: Row, now: datetime) -> Loss:
    columns = {name: value for name, value in asdict(row).items() if name not in ("cover", "sighting")}
    if row.last.policy == "Retain":
        columns["cause"] = f"{row.cause} {ON_RETAIN}"
    return Loss(cluster=cluster, uid=uid, last_seen_at=cluster.last_read_at or now, noticed_at=now, **columns)


def _entry(loss: Loss) -> AuditEntry:
    return audit.entry(
        None,
        "volume.lost",
        f"The PV of PVC {loss} ({format_bytes(loss.bytes)}) was destroyed outside a plan. {loss.cause}",
        cluster=loss.cluster,
        namespace=loss.namespace,
        target=f"PersistentVolumeClaim {loss}",
        data={
            "loss": loss.pk,
            "volume": loss.volume,
            "uid": loss.uid,
            "bytes": loss.bytes,
            "object": Ref("PersistentVolume", "", loss.volume, loss.uid),
        },
    )


def _notices(cluster: Cluster, losses: list[Loss]) -> Iterator[Notice]:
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
