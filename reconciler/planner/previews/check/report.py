"""Judges every object of a change, and adds up the verdict."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers import pruning
from reconciler.model import kinds
from reconciler.model.decode import Undecodable
from reconciler.model.keys import Key
from reconciler.model.manifest import HELM_HOOK, ChangeSet, Manifest, Originals, may_be_recreated
from reconciler.model.meta import Object
from reconciler.model.phrases import count
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.model.workload import Workload
from reconciler.planner.previews.check import removals, safer
from reconciler.planner.previews.check.scene import Scene, blank, holds_data
from reconciler.planner.previews.check.shapes import Check, ObjectChange, Verdict
from reconciler.planner.previews.check.updates import Comparison
from reconciler.planner.previews.losses import DeletedClaim, destroyed_bytes

# Worst first.
EXIT_CODES: dict[Verdict, int] = {"destroys": 1, "unknown": 2, "safe": 0}


def check(snapshot: Snapshot, originals: Originals, change: ChangeSet, now: datetime) -> Check:
    freed = _volumes_set_to_delete(snapshot, change)
    if freed:
        objects = (
            freed.get(item.name, item) if isinstance(item, Volume) else item for item in snapshot.objects
        )
        snapshot = Snapshot(objects, snapshot.coverage)
    scene = Scene(snapshot, originals, change, now)
    applied = [_applied(scene, manifest) for manifest in change.compared]
    found = [
        *applied,
        *_autoscaled(scene),
        *_namespace_hooks(scene),
        *removals.removals(scene),
        *removals.opaque_changes(scene),
        *(_freed(volume, change) for volume in freed.values()),
        *_unread_volumes(scene),
    ]
    order = list(EXIT_CODES)
    changes = sorted(
        (replace(each, summary=each.summary or _describe(each)) for each in found if each),
        key=lambda each: (order.index(each.verdict), not each.claims, not each.warnings, each.title),
    )
    verdict = changes[0].verdict if changes else "safe"
    losses = [loss for each in changes if each.kind != kinds.VOLUME.name for loss in each.claims]
    costly = list(
        {loss.claim: loss for each in changes if not each.accepted for loss in each.costly}.values()
    )
    return Check(
        verdict=verdict,
        exit_code=EXIT_CODES[verdict],
        summary=_summary(verdict, changes, costly),
        deleted_claims=tuple(sorted({loss.claim for loss in losses if loss.deleted})),
        uncertain_claims=tuple(sorted({loss.claim for loss in losses if loss.uncertain})),
        destroyed_bytes=destroyed_bytes(costly),
        changes=tuple(changes),
        unchanged=applied.count(None),
        notes=()
        if change.base is not None
        else ("With no base, objects that are removed were not looked for.",),
    )


def _applied(scene: Scene, manifest: Manifest) -> ObjectChange | None:
    key, live = manifest.key, scene.live(manifest.key)
    if live is None:
        if doubts := scene.why_absence_is_unsure(manifest) or _expected_by_base(scene, manifest):
            return replace(blank(key, "changed", manifest), doubts=tuple(doubts))
        return None if HELM_HOOK in manifest.annotations else blank(key, "created", manifest)
    change, refused = _compare(scene, live, manifest)
    if why := pruning.why_recreated(manifest, scene.whole(live), changed=bool(change.paths), refused=refused):
        replaced = removals.deletion(scene, manifest, "replaced")
        return replace(replaced, paths=change.paths, warnings=(why,))
    return change if change.paths or change.doubts else None


def _expected_by_base(scene: Scene, manifest: Manifest) -> list[str]:
    """A wrong namespace or cluster would otherwise pass every change as a new workload."""
    old = scene.change.former(manifest.key)
    if old and old.body != manifest.body and isinstance(old.model, Workload) and holds_data(old.model):
        return ["The base has it, but the cluster does not. Check the namespace, or deploy the base."]
    return []


def _compare(scene: Scene, live: Object, manifest: Manifest | None) -> tuple[ObjectChange, bool]:
    """Also whether the API server refuses the change."""
    unknown = blank(Key.of(live), "changed", manifest)
    original = scene.originals.of(live)
    if original is None:
        return replace(
            unknown, doubts=("Its live manifest was not read, so there is nothing to compare.",)
        ), False
    try:
        comparison = Comparison(scene, live, original, manifest)
        return comparison.result(), comparison.refused
    except (Undecodable, RecursionError):
        return replace(unknown, doubts=("Merged with the live object, it is not a valid manifest.",)), False


def _autoscaled(scene: Scene) -> Iterator[ObjectChange]:
    """Workloads that are not in the manifests, though their autoscalers are."""
    for key, ceiling in sorted(scene.change.ceilings.items()):
        if key in scene.change.manifests or scene.change.former(key):
            continue
        if live := scene.live(key):
            change = _compare(scene, live, None)[0]
        else:
            target = Manifest(key, "", {}, namespace_guessed=ceiling.autoscaler.namespace_guessed)
            change = replace(blank(key, "changed", None), doubts=tuple(scene.why_absence_is_unsure(target)))
        if change.paths or change.doubts:
            yield change


def _namespace_hooks(scene: Scene) -> Iterator[ObjectChange]:
    for key, manifest in scene.change.manifests.items():
        if key.known_kind == kinds.NAMESPACE and may_be_recreated(manifest):
            whole = scene.whole(live) if (live := scene.live(key)) else {}
            if why := pruning.why_recreated(manifest, whole, changed=False, refused=False):
                yield replace(removals.deletion(scene, manifest, "replaced"), warnings=(why,))


def _volumes_set_to_delete(snapshot: Snapshot, change: ChangeSet) -> dict[str, Volume]:
    """As they will be, where a PV's own manifest takes it off Retain."""
    found = {}
    for manifest in change.manifests.values():
        wanted, live = manifest.model, snapshot.volumes.get(manifest.key.name)
        if isinstance(wanted, Volume) and live and live.policy == "Retain" != wanted.policy:
            spec = replace(live.spec, persistent_volume_reclaim_policy=wanted.policy)
            found[live.name] = replace(live, spec=spec)
    return found


def _unread_volumes(scene: Scene) -> Iterator[ObjectChange]:
    doubts = tuple(scene.unread([kinds.VOLUME], ""))
    for key, manifest in scene.change.manifests.items():
        if doubts and isinstance(manifest.model, Volume) and manifest.model.policy != "Retain":
            yield replace(blank(key, "changed", manifest), doubts=doubts)


def _freed(volume: Volume, change: ChangeSet) -> ObjectChange:
    key, held = Key.of(volume), volume.spec.claim_ref
    result = replace(
        blank(key, "changed", change.manifests[key]), paths=("spec.persistentVolumeReclaimPolicy",)
    )
    if volume.status.phase != "Released" or held is None:
        return replace(result, summary="From now on, its data goes with its PVC.")
    former = f"{held.namespace}/{held.name}"
    loss = DeletedClaim(former, volume.size, volume.spec.storage_class_name, volume.name, "destroyed")
    summary = f"It is Released, so leaving Retain destroys the data of the former PVC {former} at once."
    return replace(result, summary=summary, claims=(loss,), safer=safer.KEEP_RETAIN)


def _describe(change: ObjectChange) -> str:
    pods = {
        "removes {}": change.removed_pods,
        "recreates {}": change.recreated_pods,
        "updates {} in place": change.updated_pods,
    }
    parts = [form.format(count(len(names), "pod")) for form, names in pods.items() if names]
    if deleted := [loss for loss in change.claims if loss.deleted]:
        parts.append(f"deletes {count(len(deleted), 'PVC')} ({format_bytes(sum(e.bytes for e in deleted))})")
    elif change.claims:
        parts.append(f"may delete {count(len(change.claims), 'PVC')}")
    opening = {
        "created": "It is new. ",
        "deleted": "It is deleted. ",
        "replaced": "It is deleted and made again. ",
    }
    if parts:
        told = " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
        return f"{opening.get(change.action, '')}This {told}."
    quiet = "Its effect is not known." if change.doubts else "No pod or PVC goes."
    return opening.get(change.action, quiet).strip()


def _summary(verdict: Verdict, changes: list[ObjectChange], costly: list[DeletedClaim]) -> str:
    unsure = sum(bool(each.doubts) and not each.accepted for each in changes)
    if verdict == "destroys":
        sure = [loss for loss in costly if loss.deleted and loss.data == "destroyed"]
        verb, losses = ("destroys", sure) if sure else ("may destroy", costly)
        size = format_bytes(sum(loss.bytes for loss in losses))
        more = ", and maybe more" if unsure or any(loss.data == "unknown" for loss in costly if sure) else ""
        return f"This change {verb} {size} of data in {count(len(losses), 'PVC')}{more}."
    if verdict == "unknown":
        return f"Cannot tell whether this change destroys data, in {count(unsure, 'object')}."
    if any(each.costly or each.doubts for each in changes):
        return "This change destroys no data beyond what its manifests accept."
    return "This change destroys no data." if changes else "No workload or PVC changes."
