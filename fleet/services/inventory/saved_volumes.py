"""Saves the manifest of each PV that has Fleetkeeper's note, so that a restore can recreate the PV.

A PV's "outline" is the part of its manifest that the planner reads. The full spec is stored encrypted.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, ObjectLock, Plan, QuarantinedVolume, SavedVolume, TrackedVolume, VolumeEnd
from fleet.services.core import connections, credentials, database_copies, rows
from fleet.services.core.errors import Refused
from fleet.services.inventory import row_cache, schedule, shared_disks, volume_state
from fleet.services.inventory.volume_state import VolumeState
from reconciler.executor.reader import Reader, live_from
from reconciler.model import kinds
from reconciler.model.deleted_volumes import Saved, Unlisted, outline_of, with_outlines
from reconciler.model.memo import recall
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import RETENTION_ANNOTATION, Volume
from reconciler.planner.claims.protection import Cover
from reconciler.planner.purge_decision import wipes_disk
from reconciler.sources.errors import BadCredentials
from reconciler.steps import RemakeVolumes

_decode = msgspec.json.Decoder(Volume).decode


def after_read(cluster: Cluster, snapshot: Snapshot, replies: Mapping[str, bytes]) -> None:
    """Save the manifests that are new or have changed, and drop those that nothing needs any more.

    `replies` has, by name, the PVs that were written after the read. Those need not be fetched again.
    """
    # The RBAC role for a read-only cluster does not allow `get` on PVs.
    if not cluster.allow_writes or snapshot.gaps([kinds.VOLUME]):
        return
    stored = dict(SavedVolume.objects.filter(cluster=cluster).values_list("uid", "resource_version"))
    # Include these, because protection may have written their notes after the snapshot was taken.
    covered = TrackedVolume.objects.filter(cluster=cluster, cover=Cover.PROTECTED)
    protected = set(covered.values_list("uid", flat=True)) if cluster.policy.protect else set()
    wanted = {
        rows.uid_of(each.ref): each
        for each in snapshot.all(Volume)
        if RETENTION_ANNOTATION in each.metadata.annotations or each.uid in protected
    }
    if unwanted := stored.keys() - wanted.keys():
        _drop(cluster, snapshot, unwanted)
    if due := [each for uid, each in wanted.items() if stored.get(uid) != each.metadata.resource_version]:
        _save(cluster, due, replies)


def missing_from(cluster: Cluster, snapshot: Snapshot) -> set[str]:
    """Return the UIDs of the saved PVs that the last read had, and this one lacks."""
    if snapshot.gaps([kinds.VOLUME]):
        return set()
    missing = recall(snapshot, _missing, row_cache.load(cluster, snapshot, TrackedVolume, volume_state.load))
    return set(outlines(cluster, missing))


def _missing(snapshot: Snapshot, tracked: dict[str, VolumeState]) -> list[str]:
    present = {volume.uid for volume in snapshot.all(Volume)}
    return [uid for uid, state in tracked.items() if uid not in present and not state.object_deleted_at]


def outlines(cluster: Cluster, uids: Collection[str]) -> dict[str, Volume]:
    """Return, by UID, the stored outlines of those of these PVs that are saved."""
    if not uids:
        return {}
    saved = SavedVolume.objects.filter(cluster=cluster).values_list("uid", "outline")
    batches = rows.batches(list(uids))
    return {uid: _decode(text) for batch in batches for uid, text in saved.filter(uid__in=batch)}


def store_outlines(cluster: Cluster, volumes: Iterable[Volume]) -> None:
    new = [SavedVolume(cluster=cluster, uid=each.uid, outline=_encoded(each)) for each in volumes]
    rows.upsert(SavedVolume, new, ["cluster", "uid"], ["outline"])


def in_quarantine(cluster: Cluster) -> list[Volume]:
    """Return the outlines of the cluster's deleted PVs that a restore can recreate."""
    return [_decode(each.outline) for each in _of_deleted(cluster)]


def widened(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Return the read with what only the database knows: deleted PVs, and disks that other clusters use."""
    shared = snapshot.with_shared_disks(shared_disks.used_elsewhere(cluster))
    return with_outlines(shared, in_quarantine(cluster))


def for_plans(*plans: Plan) -> Unlisted:
    """Return what `widened` adds, for one cluster's running plans. It includes the PVs that they remade."""
    cluster = plans[0].cluster
    saved, made = _of_deleted(cluster), {uid for plan in plans for uid in _remade_by(plan)}
    ended = VolumeEnd.objects.filter(cluster=cluster).values("uid")
    for batch in rows.batches(list(made - {each.uid for each in saved})):
        saved += SavedVolume.objects.filter(cluster=cluster, uid__in=batch).exclude(uid__in=ended)
    deleted = [each for plan in plans for each in _at_stake(plan)]
    deleted += [Saved(_decode(each.outline), _spec_of(each)) for each in saved]
    volumes = [ref.uid for plan in plans for ref in plan.detail.touched if ref.kind == kinds.VOLUME.name]
    return Unlisted(deleted, shared_disks.used_elsewhere(cluster, volumes))


def _remade_by(plan: Plan) -> Iterator[str]:
    for index, step in enumerate(plan.detail.steps):
        if isinstance(step, RemakeVolumes) and (records := plan.progress.steps) and records[index].wrote:
            yield from (ref.uid for ref in step.volumes)


def _at_stake(plan: Plan) -> Iterator[Saved]:
    """Yield the saved PVs whose data the plan could wipe. Their objects may have gone since the last read."""
    if not (wiping := list(filter(wipes_disk, plan.detail.steps))):
        return
    saved = SavedVolume.objects.filter(cluster=plan.cluster)
    purged = Plan.objects.on(plan.cluster).filter(action="purge", state=Plan.State.SUCCEEDED).values("uid")
    for step in wiping:
        inside = shared_disks.inside(plan.cluster, step.target.uid).filter(object_deleted_at=None)
        for each in saved.filter(uid__in=inside.exclude(uid__in=purged).values("uid")):
            if outline := outline_of(_decode(each.outline), timezone.now()):
                yield Saved(outline, None)


def _of_deleted(cluster: Cluster) -> list[SavedVolume]:
    deleted = QuarantinedVolume.objects.filter(cluster=cluster).exclude(object_deleted_at=None)
    found = list(SavedVolume.objects.filter(cluster=cluster, uid__in=deleted.values("uid")))
    # A database restored from a backup does not know which of these PVs were restored and purged since.
    if not found or cluster.tracked_in != database_copies.current():
        return []
    # Leave out the PVs whose disk another cluster uses. They leave quarantine once both clusters are read
    # again.
    moved = shared_disks.taken_over(cluster, [each.uid for each in found])
    return [each for each in found if each.uid not in moved]


def _spec_of(saved: SavedVolume) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(credentials.decrypt(saved.encrypted_manifest), type=dict[str, Any])
    except BadCredentials:
        return None


def _save(cluster: Cluster, volumes: list[Volume], replies: Mapping[str, bytes]) -> None:
    found = {v.name: live_from(replies[v.name], v.ref, Volume) for v in volumes if v.name in replies}
    if others := [each.ref for each in volumes if each.name not in found]:
        # After a refusal, the next read tries these PVs again, or reports why the cluster cannot be read.
        with suppress(Refused), connections.reaching(cluster) as connection:
            found |= Reader(connection).each_named(others, Volume)
    with credentials.keys_held(), transaction.atomic():
        schedule.lease_on(cluster).hold()
        new = [
            SavedVolume(
                cluster=cluster,
                uid=rows.uid_of(each.ref),
                resource_version=rows.text(live.object.metadata.resource_version, 64),
                outline=_encoded(live.object),
                encrypted_manifest=credentials.encrypt(_encoded(live.manifest["spec"])),
            )
            for each in volumes
            if (live := found.get(each.name)) and live.object.uid == each.uid
        ]
        rows.upsert(
            SavedVolume, new, ["cluster", "uid"], ["resource_version", "outline", "encrypted_manifest"]
        )


def _drop(cluster: Cluster, snapshot: Snapshot, unwanted: set[str]) -> None:
    """Delete the saved manifests that are no longer needed.

    A missing PV keeps its manifest while it is still tracked, or while a running plan has it locked.
    """
    saved = SavedVolume.objects.filter(cluster=cluster)
    for batch in rows.batches([uid for uid in unwanted if uid in snapshot.by_uid]):
        saved.filter(uid__in=batch).delete()
    tracked = TrackedVolume.objects.filter(cluster=cluster).values("uid")
    locked = ObjectLock.objects.filter(identity=cluster.identity, held=True).values("uid")
    ended = saved.exclude(uid__in=tracked).exclude(uid__in=locked)
    rows.delete(SavedVolume, list(ended.values_list("pk", flat=True)))


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()
