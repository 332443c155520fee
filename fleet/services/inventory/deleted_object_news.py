"""Announces retained PVs that were deleted from the cluster, and lets a person give up on restoring one."""

from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import urlencode

from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from msgspec.structs import replace

from fleet.models import AuditEntry, Cluster, ObjectLock, QuarantinedVolume, Role, Urgency, User
from fleet.services.core import access, audit
from fleet.services.core.errors import Refused
from fleet.services.inventory import volume_state
from fleet.services.inventory.tracker import Event, Kind
from fleet.services.inventory.volume_state import VolumeState
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes

_OUTCOMES = {
    Kind.OBJECT_DELETED: "Such a PV stays in quarantine, and a restore recreates it.",
    Kind.SUPERSEDED: "Another PV points to the same disk, so nothing is kept in quarantine.",
}


def record(cluster: Cluster, events: Iterable[Event]) -> list[AuditEntry]:
    """Send a notification for each namespace and owner that had PVs deleted, and return the audit entries."""
    groups = defaultdict(list)
    for event in events:
        if event.kind in _OUTCOMES:
            groups[event.kind, event.volume.namespace, event.volume.owner].append(event.volume)
    entries, notices = [], []
    for (kind, namespace, owner), volumes in groups.items():
        size, names = format_bytes(sum(e.bytes for e in volumes)), listed((e.claim_name for e in volumes), 3)
        text = (
            f"Something deleted {count(len(volumes), 'PV')} ({size}) with the Retain policy, which leaves "
            f"the disk in place. {_OUTCOMES[kind]} The former PVCs are {names}."
        )
        path = f"{reverse('quarantine-list')}?{urlencode({'cluster': cluster.name, 'namespace': namespace})}"
        notices.append(
            Notice(Topic.OBJECT_DELETED, cluster, text, path, namespace, owner, urgency=Urgency.WARNING)
        )
        entries.append(_entry(None, cluster, kind, text, volumes))
    outbox.send(*notices)
    return entries


@transaction.atomic
def forget(actor: User | None, volume: QuarantinedVolume, confirmation: str) -> None:
    """End the quarantine of a PV that was deleted from the cluster, so that its saved manifest is dropped.

    Nothing is written to the cluster. The PV cannot be restored afterwards, so the person must confirm by
    typing its former PVC's name.
    """
    access.require(actor, Role.APPROVER, volume.cluster, volume.namespace)
    # Lock the cluster's row, or a read that is being stored could write the PV's row back.
    cluster = Cluster.objects.select_for_update(no_key=True).get(pk=volume.cluster_id)
    state = volume_state.load(cluster, uid=volume.uid).get(volume.uid)
    if state is None or not state.object_deleted_at:
        raise Refused(
            "not-in-quarantine",
            f"Only a deleted PV in quarantine can be forgotten, and {volume.ref} is not one.",
        )
    if confirmation.strip() != state.claim_name:
        raise Refused("confirmation-needed", f"Type the former PVC's name, {state.claim_name}, to confirm.")
    if lock := ObjectLock.objects.filter(identity=cluster.identity, uid=volume.uid, held=True).first():
        raise Refused("plan-running", f"Plan {lock.plan_id} is restoring {volume.ref}.")
    now = timezone.now()
    volume_state.save(cluster, [replace(state.out_of_quarantine(now), gone_at=now)])
    summary = f"Forgot the deleted PV of PVC {state.claim_name}. Its disk was not touched: {state.disk}"
    audit.record_many([_entry(actor, cluster, "forgotten", summary, [state])])


def _entry(
    actor: User | None, cluster: Cluster, event: str, summary: str, volumes: list[VolumeState]
) -> AuditEntry:
    namespace = volumes[0].namespace
    return audit.entry(
        actor,
        f"volume.{event}",
        summary,
        cluster=cluster,
        namespace=namespace,
        target=f"Namespace {namespace}",
        data={
            "claims": [Ref(kinds.CLAIM.name, namespace, each.claim_name, each.claim_uid) for each in volumes],
            "volumes": [Ref(kinds.VOLUME.name, "", each.name, each.uid) for each in volumes],
            "disks": [each.disk for each in volumes],
        },
    )
