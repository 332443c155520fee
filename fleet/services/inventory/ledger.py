"""Records each PV that is freed, once: by the plan that destroyed it, or as cleaned up by hand."""

from collections.abc import Container, Iterator
from datetime import datetime

from django.utils import timezone

from fleet.models import Cluster, Leftover, Plan, Saving
from fleet.services.core import rows
from fleet.services.inventory.owners import Directory
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner import plan as planner
from reconciler.planner.catalog import rules_in
from reconciler.planner.plan import Change
from reconciler.planner.rule import Category
from reconciler.planner.scan import Report
from reconciler.steps import DeleteVolume

_COLUMNS = ("namespace", "owner", "name", "storage_class", "bytes")


def classes_destroyed(detail: planner.Plan, snapshot: Snapshot) -> dict[str, str]:
    """For `Plan.destroyed_classes`, from the read that the plan was made on."""
    removed = (step.target for step in detail.steps if isinstance(step, DeleteVolume))
    volumes = (snapshot.by_uid.get(ref.uid) for ref in (*detail.objects(Change.DATA_DESTROYED), *removed))
    return {v.uid: rows.text(v.spec.storage_class_name, 253) for v in volumes if isinstance(v, Volume)}


def plan_succeeded(plan: Plan, spared: Container[Ref]) -> None:
    """Sets its `freed_bytes` from the same PVs that it records, so the two always agree."""
    sizes = {e.object: e.bytes for e in plan.detail.effects if e.change is Change.DATA_DESTROYED}
    # The PV of a node that is gone is only a record: removing it frees no disk, and saves no money.
    records = {step.target for step in plan.detail.steps if isinstance(step, DeleteVolume)}
    savings = [
        Saving(
            cluster=plan.cluster,
            namespace=plan.namespace,
            owner=plan.owner,
            name=volume.name,
            uid=volume.uid,
            storage_class=plan.destroyed_classes.get(volume.uid, plan.storage_class),
            bytes=rows.number(size),
            freed_at=timezone.now(),
            plan_number=plan.pk,
        )
        for volume, size in sizes.items()
        if size and volume not in spared and volume not in records
    ]
    counted: set[str] = set()
    for batch in rows.batches([saving.uid for saving in savings]):
        known = Saving.objects.filter(cluster=plan.cluster, uid__in=batch)
        # A read may have seen it go first. And one that is slow to go may have had an earlier plan.
        known.filter(plan_number=None).delete()
        counted.update(known.values_list("uid", flat=True))
    savings = [saving for saving in savings if saving.uid not in counted]
    Saving.objects.bulk_create(savings, rows.BATCH, ignore_conflicts=True)
    plan.freed_bytes = sum(saving.bytes for saving in savings)


def observe(cluster: Cluster, snapshot: Snapshot, report: Report, owners: Directory, now: datetime) -> None:
    """Follows each leftover PV until it is in use again or gone. A dump proves no absence."""
    if cluster.uploaded or snapshot.gaps([kinds.CLAIM, kinds.VOLUME]):
        return
    followed = Leftover.objects.filter(cluster=cluster)
    stored = {row[0]: row[1:] for row in followed.values_list("uid", "pk", *_COLUMNS)}
    changed = []
    left_over = {each.uid: each for each in _left_over(snapshot, report) if not owners.node_gone(each.uid)}
    for volume in left_over.values():
        names = (volume.claim_namespace, owners.of(volume).owner, volume.name, volume.spec.storage_class_name)
        values = (*names, rows.number(volume.size))
        if stored.pop(volume.uid, ())[1:] != values:
            changed.append(
                Leftover(cluster=cluster, uid=volume.uid, **dict(zip(_COLUMNS, values, strict=True)))
            )
    rows.upsert(Leftover, changed, ["cluster", "uid"], _COLUMNS)

    gone = {uid: row for uid, row in stored.items() if uid not in snapshot.by_uid}
    by_plans = _destroyed_by_plans(cluster) if gone else set()
    by_hand = [
        Saving(cluster=cluster, uid=uid, freed_at=now, **dict(zip(_COLUMNS, row[1:], strict=True)))
        for uid, row in gone.items()
        if uid not in by_plans
    ]
    Saving.objects.bulk_create(by_hand, rows.BATCH, ignore_conflicts=True)
    in_use = [row for uid, row in stored.items() if not report.undecided and _in_use(snapshot, uid)]
    only_records = [row for uid, row in stored.items() if owners.node_gone(uid)]
    rows.delete(Leftover, [row[0] for row in (*gone.values(), *in_use, *only_records)])


def _left_over(snapshot: Snapshot, report: Report) -> Iterator[Volume]:
    rules = rules_in(Category.LEFTOVER)
    for finding in report.findings:
        item = snapshot.by_uid.get(finding.object.uid) if finding.rule in rules else None
        volume = snapshot.volume_of(item) if isinstance(item, Claim) else item
        if isinstance(volume, Volume):
            yield volume
    yield from (volume for volume in snapshot.all(Volume) if volume.quarantined)


def _in_use(snapshot: Snapshot, uid: str) -> bool:
    volume = snapshot.by_uid.get(uid)
    claim = snapshot.claim_of(volume) if isinstance(volume, Volume) else None
    return claim is not None and not claim.deleting


def _destroyed_by_plans(cluster: Cluster) -> set[str]:
    """Whether or not they have ended yet, and under any registration of this cluster."""
    plans = Plan.objects.filter(identity=cluster.identity, wrote=True).exclude(destroyed_classes={})
    return {uid for classes in plans.values_list("destroyed_classes", flat=True) for uid in classes}
