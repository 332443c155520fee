"""Records once how each PV ended: lost, freed by a plan, cleaned up by hand, or unexplained."""

from collections.abc import Container, Iterable
from datetime import datetime

import msgspec
from django.db.models import Q
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Plan, TrackedVolume, VolumeEnd
from fleet.services.core import repeats, rows
from fleet.services.inventory import losses, saved_volumes
from fleet.services.inventory.tracker import Event, Kind
from reconciler.model.meta import Ref
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import plan as planner
from reconciler.planner.plan import Change
from reconciler.steps import DeleteVolume

How = VolumeEnd.How
ON_RETAIN = "The PV was on Retain when last seen, so its disk may still exist."


def record(cluster: Cluster, events: Iterable[Event], now: datetime) -> list[AuditEntry]:
    """Record the PVs that one read shows to have ended. Call this before storing that read's findings.

    Return the audit entries, which the caller must record last.
    """
    policy = cluster.policy
    ended = {event.volume.uid: (event, how) for event in events if (how := _how(event, policy))}
    if not ended:
        return []
    recorded = VolumeEnd.objects.filter(Q(cluster=cluster) | Q(cluster=None))
    known: set[tuple[int | None, str, str]] = {
        key
        for batch in rows.batches(list(ended))
        for key in recorded.filter(uid__in=batch).values_list("cluster", "uid", "claim_uid")
    }
    registered_twice = repeats.others(cluster).exists()
    new = []
    for uid, (event, how) in ended.items():
        # `plan_succeeded` records a freed PV with an empty PVC UID, so look for that too.
        if known.isdisjoint((cluster.pk, uid, claim) for claim in ("", event.volume.claim_uid)):
            new.append(end := _end_of(cluster, event, how, now))
            end.may_repeat = registered_twice or (None, uid, end.claim_uid) in known
    _add_saved_claims(cluster, new)
    VolumeEnd.objects.bulk_create(new, rows.BATCH)
    lost = {end: ended[end.uid][0].volume.last.findings for end in new if end.how == How.LOST}
    unexplained = [losses.unexplained_entry(end) for end in new if end.how == How.UNEXPLAINED]
    return losses.announce(cluster, lost) + unexplained


def _add_saved_claims(cluster: Cluster, ends: list[VolumeEnd]) -> None:
    """Fill in the PVC's manifest from the saved PV's note, for the PVs that no read showed in quarantine."""
    lacking = {end.uid: end for end in ends if end.saved_claim is None}
    for uid, outline in saved_volumes.outlines(cluster, lacking).items():
        if note := outline.retention:
            lacking[uid].saved_claim = rows.plain(msgspec.json.encode(note.claim))


def _how(event: Event, policy: Policy) -> How | None:
    """Return which kind of end to record for the event, or None if it is not to be recorded."""
    volume = event.volume
    match event.kind:
        case Kind.GONE_BY_HAND if volume.would_be_a_loss(policy):
            return How.LOST
        case Kind.GONE_BY_HAND if volume.leftover:
            return How.CLEANED_UP
        case Kind.GONE_UNEXPLAINED if volume.leftover or volume.would_be_a_loss(policy):
            return How.UNEXPLAINED
        case Kind.DESTROYED_BY_PLAN if event.by_unknown_plan and not volume.node_gone:
            return How.FREED
    return None


def _end_of(cluster: Cluster, event: Event, how: How, now: datetime) -> VolumeEnd:
    state = event.volume
    copied = ("uid", "namespace", "claim_name", "claim_uid", "bytes", "storage_class", "owner", "workload")
    return VolumeEnd(
        how=how,
        cluster=cluster,
        cluster_name=cluster.name,
        volume=state.name,
        cause=f"{state.cause} {ON_RETAIN}"
        if how == How.LOST and state.last.policy == "Retain"
        else state.cause,
        disk=state.disk,
        saved_claim=state.saved_claim,
        last_seen_at=cluster.last_read_at or now,
        noticed_at=now,
        **{name: getattr(state, name) for name in copied},
    )


def classes_destroyed(detail: planner.Plan, snapshot: Snapshot) -> dict[str, str]:
    """Return the storage class of each PV that the plan destroys, by UID, for `Plan.destroyed_classes`."""
    removed = (step.target for step in detail.steps if isinstance(step, DeleteVolume))
    volumes = (snapshot.by_uid.get(ref.uid) for ref in (*detail.objects(Change.DATA_DESTROYED), *removed))
    return {v.uid: rows.text(v.spec.storage_class_name, 253) for v in volumes if isinstance(v, Volume)}


def plan_succeeded(plan: Plan, spared: Container[Ref]) -> None:
    """Record what the plan freed, and set its `freed_bytes` from the same PVs, so that the two agree."""
    sizes = {e.object: e.bytes for e in plan.detail.effects if e.change is Change.DATA_DESTROYED}
    # A PV whose node is gone has no disk left, so removing it frees no storage and saves no money.
    records = {step.target for step in plan.detail.steps if isinstance(step, DeleteVolume)}
    now = timezone.now()
    tracked = TrackedVolume.including_gone.filter(cluster=plan.cluster).values_list("uid", "disk")
    batches = rows.batches([volume.uid for volume in sizes])
    disks = {uid: disk for batch in batches for uid, disk in tracked.filter(uid__in=batch)}
    savings = [
        VolumeEnd(
            how=How.FREED,
            cluster=plan.cluster,
            cluster_name=plan.cluster.name,
            namespace=plan.namespace,
            owner=plan.owner,
            volume=volume.name,
            uid=volume.uid,
            disk=disks.get(volume.uid, ""),
            storage_class=plan.destroyed_classes.get(volume.uid, plan.storage_class),
            bytes=rows.number(size),
            last_seen_at=now,
            noticed_at=now,
            plan_number=plan.pk,
        )
        for volume, size in sizes.items()
        if size and volume not in spared and volume not in records
    ]
    counted: set[str] = set()
    for batch in rows.batches([saving.uid for saving in savings]):
        known = VolumeEnd.objects.filter(cluster=plan.cluster, uid__in=batch).exclude(how=How.LOST)
        # Replace the row of a read that saw the PV go first. But keep the row of an earlier plan, which a PV
        # that is slow to go may have.
        known.filter(plan_number=None).delete()
        counted.update(known.values_list("uid", flat=True))
    savings = [saving for saving in savings if saving.uid not in counted]
    VolumeEnd.objects.bulk_create(savings, rows.BATCH, ignore_conflicts=True)
    plan.freed_bytes = sum(saving.bytes for saving in savings)


def keep_prices(cluster: Cluster) -> None:
    """Copy the prices of a cluster that is about to be removed into its history, which stays."""
    for storage_class, price in cluster.policy.storage_prices.items():
        VolumeEnd.objects.filter(cluster=cluster, storage_class=storage_class).update(last_price=price)
