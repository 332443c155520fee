"""Judges every object of a change. An object is safe if a model proves that, or if no data is below it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers import pruning
from reconciler.controllers.gitops import target_namespace
from reconciler.model import kinds
from reconciler.model.autoscaler import Autoscaler
from reconciler.model.decode import Undecodable
from reconciler.model.deployers import DEPLOYERS
from reconciler.model.keys import DEFINITION, Key, Type
from reconciler.model.manifest import COMPARED, HELM_HOOK, Ceiling, ChangeSet, Json, Manifest, Originals
from reconciler.model.meta import Object
from reconciler.model.phrases import count
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims.suspects import may_control
from reconciler.planner.previews.check import programs, refused, removals, safer
from reconciler.planner.previews.check.cascade import Cascade
from reconciler.planner.previews.check.edits import edits, failed_upgrades
from reconciler.planner.previews.check.scene import Scene, blank, holds_data, placed_as_live
from reconciler.planner.previews.check.shapes import Check, ObjectChange
from reconciler.planner.previews.check.updates import Comparison
from reconciler.planner.previews.check.veil import Veil
from reconciler.planner.previews.check.verdict import added_up
from reconciler.planner.previews.losses import DeletedClaim

_NO_BASE = "No base (the manifests before the change) was given, so removed objects were not looked for."


def check(
    snapshot: Snapshot, originals: Originals, change: ChangeSet, now: datetime, *, veiled: bool = False
) -> Check:
    """Return what applying the change would destroy.

    Set `veiled` for a caller who may not learn the values of live objects. See `veil.py`.
    """
    freed = _volumes_set_to_delete(snapshot, change)
    if freed:
        objects = (
            freed.get(item.name, item) if isinstance(item, Volume) else item for item in snapshot.objects
        )
        snapshot = Snapshot(objects, snapshot.coverage)
    scene = Scene(snapshot, originals, placed_as_live(change, snapshot), now, veiled)
    cascade = Cascade(scene)
    applied = [_applied(scene, cascade, manifest) for manifest in scene.change.compared]
    differing = [each.key for each, found in zip(scene.change.compared, applied, strict=True) if found]
    found = [
        *filter(None, applied),
        *_autoscaled(scene),
        *_lower_minimums(scene),
        *_recreated_resources(scene, cascade),
        *removals.removals(scene, cascade),
        *edits(scene, cascade),
        *(_freed(volume, change) for volume in freed.values()),
        *failed_upgrades(scene, cascade, differing),
        *programs.doubts(scene, cascade),
        *refused.doubts(scene),
    ]
    notes = () if change.base is not None else (_NO_BASE,)
    return added_up(_one_for_each_object((*found, *_renamed(scene, found))), applied.count(None), notes)


def _applied(scene: Scene, cascade: Cascade, manifest: Manifest) -> ObjectChange | None:
    key, live = manifest.key, scene.live(manifest.key)
    if live is None:
        if doubts := scene.why_absence_is_unsure(manifest) or _expected_by_base(scene, manifest):
            return replace(blank(key, "changed", manifest), doubts=tuple(doubts))
        return None if HELM_HOOK in manifest.annotations else blank(key, "created", manifest)
    change, is_refused = _compare(scene, live, manifest)
    if replaced := _recreated(scene, cascade, manifest, refused=is_refused):
        return replace(replaced, paths=change.paths)
    if isinstance(live, Claim) and isinstance(manifest.model, Claim):
        change = refused.of_growth(scene, change, live, manifest.model)
    return change if change.paths or change.doubts else None


def _recreated(scene: Scene, cascade: Cascade, manifest: Manifest, *, refused: bool) -> ObjectChange | None:
    key, live = manifest.key, scene.live(manifest.key)
    whole = scene.whole(live) if live else manifest.body
    why = pruning.why_recreated(
        manifest, whole, scene.tools_of(key), scene.force_on(manifest), refused=refused
    )
    if not why:
        return None
    change = removals.deletion(scene, manifest, "replaced", cascade.delete([key]))
    change = replace(change, warnings=(why,))
    if not change.costly and any(loss.data != "none" for loss in change.claims):
        return replace(change, starts_empty=True, safer=change.safer or safer.KEEP_NAMES)
    return change


def _recreated_resources(scene: Scene, cascade: Cascade) -> Iterator[ObjectChange]:
    """Yield the custom resources, CRDs and namespaces that a hook or a forced apply would recreate."""
    for key, manifest in sorted(scene.change.manifests.items()):
        may_hold = key.is_custom or key.type == DEFINITION or key.known_kind == kinds.NAMESPACE
        if may_hold and key.known_kind not in COMPARED:
            change = _recreated(scene, cascade, manifest, refused=False)
            if change and (change.claims or change.doubts):
                yield change


def _renamed(scene: Scene, changes: list[ObjectChange]) -> Iterator[ObjectChange]:
    """Yield the new objects that take the place of a removed one, and will not find its data.

    A set and an operator's resource name their PVCs after themselves. A deployer's PVCs keep their names,
    so they are empty only if the removed deployer has deleted them.
    """
    emptied = {each.title for each in changes if any(loss.data != "none" for loss in each.claims)}

    def place(each: Manifest) -> tuple[Type, str]:
        return each.key.type, target_namespace(each.key, each.body) or each.key.namespace

    def leaves_data(old: Manifest) -> bool:
        if old.key.type in DEPLOYERS:
            return str(old.key) in emptied
        is_set = isinstance(old.model, Workload) and bool(old.model.claim_specs)
        links = scene.stakes.links_from(old.key) if is_set or may_control(old.key) else []
        return any(link.bond in ("makes", "owns") for _, link in links)

    left = {place(old) for old in scene.change.removed if leaves_data(old)}
    for key, new in sorted(scene.change.manifests.items()) if left else ():
        holds = not isinstance(new.model, Workload) or new.model.claim_specs
        if place(new) in left and holds and not (scene.change.former(key) or scene.live(key)):
            yield replace(blank(key, "created", new), starts_empty=True, safer=safer.KEEP_NAMES)


def _one_for_each_object(changes: Iterable[ObjectChange]) -> Iterator[ObjectChange]:
    """Yield one merged result for each object, since several parts of the check may report on it."""
    by_title = defaultdict(list)
    for change in changes:
        by_title[change.title].append(change)
    for found in by_title.values():
        main, *others = sorted(found, key=lambda each: (not each.claims, not each.paths))
        for other in others:
            main = replace(
                main,
                claims=tuple(dict.fromkeys((*main.claims, *other.claims))),
                doubts=tuple(dict.fromkeys((*main.doubts, *other.doubts))),
                warnings=tuple(dict.fromkeys((*main.warnings, *other.warnings))),
                at_stake=tuple(dict.fromkeys((*main.at_stake, *other.at_stake))),
                starts_empty=main.starts_empty or other.starts_empty,
                accepted=main.accepted and other.accepted,
                safer=main.safer or other.safer,
            )
        yield main


def _expected_by_base(scene: Scene, manifest: Manifest) -> list[str]:
    """Return a doubt if the base has this workload and the cluster does not.

    Otherwise, checking the wrong namespace or cluster would pass every change as a new workload.
    """
    old = scene.change.former(manifest.key)
    if old and old.body != manifest.body and isinstance(old.model, Workload) and holds_data(old.model):
        return [
            "The base has this workload, but the cluster does not. Check the namespace, or deploy the base."
        ]
    return []


def _compare(scene: Scene, live: Object, manifest: Manifest | None) -> tuple[ObjectChange, bool]:
    """Return the result of applying the manifest, and whether the API server would refuse it."""
    unknown = blank(Key.of(live), "changed", manifest)
    original = scene.originals.of(live)
    if original is None:
        return replace(
            unknown, doubts=("The live object's manifest was not read, so there is nothing to compare.",)
        ), False
    try:
        if scene.veiled and manifest and isinstance(live, Workload):
            return _compare_veiled(scene, live, original, manifest)
        comparison = Comparison(scene, live, original, manifest)
        return comparison.result(), comparison.refused
    except (Undecodable, RecursionError):
        return replace(
            unknown, doubts=("Merging this manifest with the live object does not give a valid object.",)
        ), False


def _compare_veiled(
    scene: Scene, live: Workload, original: Json, manifest: Manifest
) -> tuple[ObjectChange, bool]:
    base = scene.change.former(manifest.key)
    veil = Veil(original, manifest, base, trusting=True)
    comparison = Comparison(scene, live, original, manifest, veil)
    change = comparison.result()
    if veil.unproven:
        other = Comparison(scene, live, original, manifest, Veil(original, manifest, base, trusting=False))
        stakes = scene.stakes.of(other.result().costly)
        why = (
            "Only an administrator's check compares environment values, commands and arguments with "
            "the live "
            f"ones. If any of {count(len(veil.unproven), 'such value')} differs, the pods are recreated. "
        )
        remedy = "Another field manager has written those values." if base else "Pass the base manifests too."
        change = scene.stakes.doubted(change, stakes, why + remedy)
    return change, comparison.refused


def _autoscaled(scene: Scene) -> Iterator[ObjectChange]:
    """Yield the results for workloads that are not in the manifests, but whose autoscalers are."""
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


def _lower_minimums(scene: Scene) -> Iterator[ObjectChange]:
    """Yield a doubt for each new autoscaler or lower minimum that lets a workload shrink and lose PVCs."""
    scalers = {Key.of(each): each for each in scene.snapshot.all(Autoscaler)}
    for key, (_, manifest) in sorted(scene.change.ceilings.items()):
        former, new, live = scene.change.former(manifest.key), manifest.model, scene.live(key)
        old = former.model if former else scalers.get(manifest.key)
        if not (isinstance(new, Autoscaler) and isinstance(live, Workload)) or new.paused:
            continue
        scaled_before = isinstance(old, Autoscaler) and not old.paused and old.target.names(live)
        if isinstance(old, Autoscaler) and scaled_before and old.min_replicas <= new.min_replicas:
            continue
        original = scene.originals.of(live)
        least = Ceiling(new.min_replicas, manifest)
        lost = Comparison(scene, live, original, None, ceiling=least).result().costly if original else []
        why = (
            f"This autoscaler lets {key} shrink to {count(new.min_replicas, 'replica')}, which deletes PVCs."
        )
        change = scene.stakes.doubted(blank(manifest.key, "changed", manifest), scene.stakes.of(lost), why)
        if change.doubts and not blank(key, "changed", scene.change.manifests.get(key)).accepted:
            yield change


def _volumes_set_to_delete(snapshot: Snapshot, change: ChangeSet) -> dict[str, Volume]:
    """Return, by name and as they will be, the PVs that their own manifests take off Retain."""
    found = {}
    for manifest in change.manifests.values():
        wanted, live = manifest.model, snapshot.volumes.get(manifest.key.name)
        if isinstance(wanted, Volume) and live and live.policy == "Retain" != wanted.policy:
            spec = replace(live.spec, persistent_volume_reclaim_policy=wanted.policy)
            found[live.name] = replace(live, spec=spec)
    return found


def _freed(volume: Volume, change: ChangeSet) -> ObjectChange:
    key, held = Key.of(volume), volume.spec.claim_ref
    result = replace(
        blank(key, "changed", change.manifests[key]), paths=("spec.persistentVolumeReclaimPolicy",)
    )
    if volume.status.phase != "Released" or held is None:
        return replace(result, summary="From now on, this PV's data is destroyed when its PVC is deleted.")
    former = f"{held.namespace}/{held.name}"
    loss = DeletedClaim(former, volume.size, volume.spec.storage_class_name, volume.name, "destroyed")
    summary = (
        f"This PV is Released, so taking it off Retain destroys the data of the former PVC {former} at once."
    )
    return replace(result, summary=summary, claims=(loss,), safer=safer.KEEP_RETAIN)
