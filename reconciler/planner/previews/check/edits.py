"""A changed object other than a workload or a PVC: a deployer or its source, a custom resource, a Job."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers import gitops, operators
from reconciler.controllers.apply.stored import changed_paths
from reconciler.controllers.apply.tools import Applying
from reconciler.model import kinds
from reconciler.model.deployers import APPLICATION, DEPLOYERS, HELM_RELEASE, KUSTOMIZATION, remote_destination
from reconciler.model.keys import CSI_DRIVER, DEFINITION, Key
from reconciler.model.manifest import FLUX_SOURCES, Json, Manifest, deletes_by_command, dict_at
from reconciler.model.storage import Claim
from reconciler.planner.claims.suspects import may_control
from reconciler.planner.previews.check import blind_spots, removals, safer
from reconciler.planner.previews.check.cascade import Cascade
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.check.stakes import Stake

# An object before a change, and after it.
Pair = tuple[Json, Json]

_RENDER = "Give what it renders beside it, or use --since if its source is in this repository."


def edits(scene: Scene, cascade: Cascade) -> Iterator[ObjectChange]:
    for manifest in scene.change.edited:
        key, change = manifest.key, blank(manifest.key, "changed", manifest)
        if key in cascade.gone:
            continue
        if key.type in DEPLOYERS:
            change = _deployer(scene, cascade, manifest)
        elif key.group == FLUX_SOURCES or key.type in (("", "ConfigMap"), ("", "Secret")):
            change = _input(scene, manifest)
        elif may_control(key):
            change = _resource(scene, manifest)
        elif commands := deletes_by_command(manifest):
            change = _command(scene, manifest, commands)
        elif (
            key.type == DEFINITION
            and (old := scene.change.former(key))
            and old.body["spec"] != manifest.body["spec"]
        ):
            why = (
                "The API server will refuse this, as a CRD's scope cannot change. Deleting it is the "
                "only way."
            )
            change = scene.stakes.doubted(change, scene.stakes.below(key), why)
        if change.claims or change.doubts or change.starts_empty:
            yield change


def _pairs(scene: Scene, manifest: Manifest) -> list[Pair]:
    """Return the ways to see the change: against the base first, then against the live object."""
    old, live = scene.change.former(manifest.key), scene.live(manifest.key)
    pairs = [(old.body, manifest.body)] if old else []
    # A caller who may not read its values must not learn them by guessing.
    if live and not scene.veiled and (original := scene.originals.of(live)):
        pairs += [(original, each.result) for each in Applying(original, manifest, old).readings()]
    return pairs


def _is_new(scene: Scene, key: Key) -> bool:
    known = scene.change.former(key) or scene.live(key) or key in scene.named_owners
    return scene.change.base is not None and not known


def _no_base_hint(scene: Scene) -> str:
    return " If it has not changed, --base shows that." if scene.change.base is None else ""


def _resource(scene: Scene, manifest: Manifest) -> ObjectChange:
    key, change = manifest.key, blank(manifest.key, "changed", manifest)
    pairs = [(operators.orders(key, old), operators.orders(key, new)) for old, new in _pairs(scene, manifest)]
    if _is_new(scene, key) or (pairs and scene.change.former(key) and pairs[0][0] == pairs[0][1]):
        return change
    differing = [(old, new) for old, new in pairs if old != new]
    if pairs and not differing:
        return change
    paths = tuple(changed_paths(*differing[0])) if differing else ()
    change = replace(change, paths=paths, doubts=tuple(blind_spots.of_read(scene, manifest)))
    links = scene.stakes.links_from(key)
    resting = (Stake(claim, despite_retain=True) for claim, link in links if link.power == "wipes")
    why = (
        "These PVCs rest on the storage that it runs, and its operator is not "
        f"modelled.{_no_base_hint(scene)}"
    )
    change = scene.stakes.doubted(change, resting, why)
    below = {claim.uid: claim for claim, link in links if link.power == "deletes"}.values()
    if differing and not _may_cost(scene, key, differing, list(below)):
        return change
    undone = any(operators.undoes_retain(key, each) for each in scene.versions(key))
    why = "Its operator may delete PVCs after this change, in a way that is not modelled."
    why += " It may also set their PVs back to Delete." * undone + _no_base_hint(scene)
    change = scene.stakes.doubted(change, (Stake(claim, undone) for claim in below), why)
    return blind_spots.of_owner(scene, change, key)


def _may_cost(scene: Scene, key: Key, pairs: list[Pair], claims: list[Claim]) -> bool:
    snapshot = scene.snapshot
    # These go whenever their pod is replaced, which almost any change may cause.
    if any(
        owner.kind in ("Pod", "CloneSet") for claim in claims for owner in claim.metadata.owner_references
    ):
        return True
    sets = (each for claim in claims for each in snapshot.sets_by_prefix(claim.namespace, claim.name))
    fragile = any(each.deletes_claims_when_scaled for each in sets)
    return any(operators.may_delete_claims(key, old, new, lost_when_shrunk=fragile) for old, new in pairs)


def _deployer(scene: Scene, cascade: Cascade, manifest: Manifest) -> ObjectChange:
    key, pairs = manifest.key, _pairs(scene, manifest)
    change = blank(key, "changed", manifest)
    if not pairs:
        # A new deployer may take over what is there, as a HelmRelease does a release of its name.
        why = f"It may apply something else than what is there.{_no_base_hint(scene)} {_RENDER}"
        if _is_new(scene, key):
            return scene.stakes.doubted(change, _unseen(scene, key), why)
        return _with_unseen_content(scene, manifest, change, key, why)
    old, new = pairs[0]
    paths = tuple(changed_paths({"spec": old.get("spec")}, {"spec": new.get("spec")}))
    if not paths and scene.change.former(key):
        pairs = pairs[:1]
    change = replace(_departures(scene, cascade, manifest, old, new) or change, paths=paths)
    if remote_destination(old.get("spec")) != remote_destination(new.get("spec")):
        why = "It gets another cluster as its destination, where its pods start with empty PVCs."
        change = _with_unseen_content(scene, manifest, change, key, why, trust_given=False)
    elif manifest.origin.unrendered:
        why = f"What it deploys may change, and could not be rendered: {manifest.origin.unrendered}"
        change = _with_unseen_content(scene, manifest, change, key, why)
    elif any(gitops.changes_content(key, *pair, scene.current(key)) for pair in pairs):
        why = f"What it deploys may change, and was not given. {_RENDER}"
        change = _with_unseen_content(scene, manifest, change, key, why)
    return change


def _departures(
    scene: Scene, cascade: Cascade, manifest: Manifest, old: Json, new: Json
) -> ObjectChange | None:
    """Return the cost of the objects that the new spec makes the deployer give up, whatever it renders."""
    key = manifest.key
    left, entered = (gitops.target_namespace(key, each) for each in (old, new))
    warnings = []
    if gitops.reinstalls(key, old, new):
        collected = cascade.uninstall(key)
        warnings.append("Flux uninstalls the release, and installs another.")
    elif dropped := _dropped(scene, key, old, new):
        fate = scene.pruning_by([key])
        going = [each for each in dropped if fate != "keeps" and not removals.is_kept(scene, each)]
        if fate == "unsure":
            stakes = (stake for each in going for stake in scene.stakes.below(each))
            return scene.stakes.doubted(blank(key, "changed", manifest), stakes, removals.unsure_pruning(key))
        collected = cascade.delete(going)
        collected.spared += sorted({*dropped} - {*going})
        warnings.append("It prunes the objects that its new spec leaves behind.")
        if key.type == APPLICATION and left != entered and not all(map(scene.is_given, going)):
            warnings.append("An object whose own manifest names its namespace stays. Give those beside it.")
    else:
        return None
    change = removals.deletion(scene, manifest, "changed", collected)
    change = replace(change, warnings=(*warnings, *change.warnings))
    if key.type == HELM_RELEASE or remote_destination(old.get("spec")):
        change = blind_spots.of_deployer(scene, change, key)
    # A kept PVC is taken over by a release of the same namespace only if its name stays, which is not known.
    left_behind = any(scene.stakes.below(each) for each in (*collected.objects, *collected.spared))
    if left_behind and (left != entered or key.type == HELM_RELEASE) and not change.costly:
        return replace(change, starts_empty=True, safer=change.safer or safer.KEEP_NAMES)
    return change


def _dropped(scene: Scene, key: Key, old: Json, new: Json) -> list[Key]:
    """Return the objects that the new spec leaves to be pruned."""
    left, entered = (gitops.target_namespace(key, each) for each in (old, new))
    if key.type in (APPLICATION, KUSTOMIZATION) and left != entered:
        members = scene.chains.deployed.members_of(key)
        return [each for each in members if _moves(scene, key, each, left, entered)]
    waiting = gitops.awaiting_pruning(scene.current(key)) if gitops.starts_pruning(old, new) else []
    return [each for each in waiting if each not in scene.change.manifests]


def _moves(scene: Scene, deployer: Key, member: Key, left: str, entered: str) -> bool:
    if not member.namespace or member.namespace == entered:
        return False
    # Flux's target overrides a manifest's own namespace. Argo CD's is only for manifests that name none.
    if deployer.type == KUSTOMIZATION and entered:
        return True
    given = scene.change.manifests.get(member)
    return member.namespace == left and not (given and dict_at(given.body, "metadata").get("namespace"))


def _input(scene: Scene, manifest: Manifest) -> ObjectChange:
    key, change = manifest.key, blank(manifest.key, "changed", manifest)
    old = scene.change.former(key)
    if key.group == FLUX_SOURCES:
        pairs = _pairs(scene, manifest)[: 1 if old else None]
        if pairs and not any(gitops.changes_content(key, *pair, {}) for pair in pairs):
            return change
    elif old and old.digest == manifest.digest:
        return change
    for deployer in scene.fed_by.get(key, ()):
        why = f"{deployer} renders from it, so what that deploys may change.{_no_base_hint(scene)} {_RENDER}"
        change = _with_unseen_content(scene, manifest, change, deployer, why)
    if scene.snapshot.coverage.unlisted:
        for claim, links in scene.stakes.chains:
            for link in links:
                flux = link.key.type in (HELM_RELEASE, KUSTOMIZATION) and link.key.namespace == key.namespace
                if flux and not scene.versions(link.key):
                    why = (
                        f"{link.key} could not be read, and may render from it. Apply `fleetkeeper rbac` "
                        "again."
                    )
                    change = scene.stakes.doubted(change, [Stake(claim)], why)
    return replace(change, doubts=tuple(dict.fromkeys(change.doubts)))


def _unseen(scene: Scene, deployer: Key, *, trust_given: bool = True) -> Iterator[Stake]:
    """Yield the data below those of the deployer's objects that the change does not show."""
    for claim, link in scene.stakes.links_from(deployer):
        shown = scene.is_given(link.over) and (trust_given or link.over == deployer)
        if link.bond in ("deploys", "owns") and not shown:
            # A new release of a driver could at worst reclaim its PVs by their policy.
            yield Stake(claim, link.power == "wipes" and link.over.type != CSI_DRIVER)


def _with_unseen_content(
    scene: Scene,
    manifest: Manifest,
    change: ObjectChange,
    deployer: Key,
    why: str,
    *,
    trust_given: bool = True,
) -> ObjectChange:
    change = scene.stakes.doubted(change, _unseen(scene, deployer, trust_given=trust_given), why)
    gaps = blind_spots.of_read(scene, scene.change.manifests.get(deployer) or Manifest(deployer, "", {}))
    change = replace(change, doubts=tuple(dict.fromkeys((*change.doubts, *gaps))))
    return blind_spots.of_deployer(scene, change, deployer)


def _command(scene: Scene, manifest: Manifest, commands: str) -> ObjectChange:
    words = set(re.findall(r"[a-z0-9][a-z0-9.-]*", commands))
    near = [
        claim for claim in scene.snapshot.all(Claim) if claim.namespace in (manifest.key.namespace, *words)
    ]
    change = replace(
        blank(manifest.key, "changed", manifest),
        doubts=tuple(scene.unread([kinds.CLAIM], manifest.key.namespace)),
    )
    stakes = map(Stake, [claim for claim in near if claim.name in words] or near)
    return scene.stakes.doubted(change, stakes, "Its command deletes PVCs, PVs or a namespace.")
