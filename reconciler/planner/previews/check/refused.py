"""Finds changes to CRDs, Jobs, pods, PVs and PVC sizes that the API server will refuse.

People and tools often answer a refusal by deleting the object. So each is a doubt if that would lose data.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.claim_mentions import at, items
from reconciler.model.disks import places_of
from reconciler.model.keys import DEFINITION, STORAGE_CLASS, Key
from reconciler.model.manifest import Json, Manifest, dict_at
from reconciler.model.storage import Claim, Volume
from reconciler.planner.previews.check.cascade import Cascade
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.check.stakes import Stake

_REFUSAL = (
    "The API server will refuse this, as {}. People often work around such a refusal by deleting the object."
)


def doubts(scene: Scene) -> Iterator[ObjectChange]:
    found = [
        *(_definition(scene, each) for each in scene.change.edited if each.key.type == DEFINITION),
        *(_run(scene, each) for each in scene.change.reshaped_runs),
        *(_volume(scene, each) for each in scene.change.manifests.values() if isinstance(each.model, Volume)),
    ]
    return (each for each in found if each.doubts)


def of_growth(scene: Scene, change: ObjectChange, live: Claim, wanted: Claim) -> ObjectChange:
    """Return the change with a doubt if a bound PVC asks for more storage but cannot be expanded."""
    if wanted.requested <= live.requested:
        return change
    if name := live.spec.storage_class_name:
        key = Key(*STORAGE_CLASS, "", name)
        given, read = scene.change.manifests.get(key), scene.live(key)
        body = given.body if given else read and scene.originals.of(read)
        if not body:
            warning = (
                f"StorageClass {name} was not read. The PVC can grow only if that class allows expansion."
            )
            return replace(change, warnings=(*change.warnings, warning))
        if body.get("allowVolumeExpansion") is True:
            return change
    reason = f"StorageClass {name} allows no expansion" if name else "a PVC with no StorageClass cannot grow"
    return scene.stakes.doubted(change, [Stake(live)], _REFUSAL.format(reason))


def _definition(scene: Scene, manifest: Manifest) -> ObjectChange:
    key, change = manifest.key, blank(manifest.key, "changed", manifest)
    old, new = scene.current(key), dict_at(manifest.body, "spec")
    versions = {str(at(each, "name")) for each in items(new.get("versions"))}
    if at(old, "spec", "scope") not in (None, new.get("scope")):
        reason = "a CRD's scope cannot change"
    elif versions and _stored_versions(old) - versions:
        reason = "a CRD cannot drop a version in which objects may be stored"
    else:
        return change
    return scene.stakes.doubted(change, scene.stakes.below(key), _REFUSAL.format(reason))


def _stored_versions(definition: Json) -> set[str]:
    marked = [at(each, "name") for each in items(at(definition, "spec", "versions")) if at(each, "storage")]
    return set(map(str, (*marked, *items(at(definition, "status", "storedVersions")))))


def _run(scene: Scene, manifest: Manifest) -> ObjectChange:
    key = manifest.key
    change = blank(key, "changed", manifest)
    change = replace(change, doubts=tuple(scene.unread([kinds.CLAIM, kinds.POD], key.namespace)))
    stakes = map(Stake, Cascade(scene).delete([key]).claims)
    return scene.stakes.doubted(change, stakes, _REFUSAL.format(f"most of a {key.kind}'s spec cannot change"))


def _volume(scene: Scene, manifest: Manifest) -> ObjectChange:
    wanted, live = manifest.model, scene.snapshot.volumes.get(manifest.key.name)
    assert isinstance(wanted, Volume)
    change = blank(manifest.key, "changed", manifest)
    if wanted.policy == "Retain":
        return change
    change = replace(change, doubts=tuple(scene.unread([kinds.VOLUME], "")))
    claim = scene.snapshot.claim_of(live) if live else None
    if live and claim and set(places_of(live.spec)) != set(places_of(wanted.spec)):
        return scene.stakes.doubted(change, [Stake(claim)], _REFUSAL.format("a PV's source cannot change"))
    return change
