"""Judges a changed deployer, deployer's source or custom resource. `updates.py` has workloads and PVCs."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from reconciler.controllers import gitops, operators
from reconciler.controllers.apply.stored import changed_paths
from reconciler.controllers.apply.tools import Applying
from reconciler.model.claim_mentions import claims_in
from reconciler.model.custom import undoes_retain
from reconciler.model.deployers import APPLICATION, DEPLOYERS, HELM_RELEASE, KUSTOMIZATION, remote_destination
from reconciler.model.keys import CSI_DRIVER, Key
from reconciler.model.manifest import FLUX_SOURCES, Json, Manifest, dict_at
from reconciler.model.storage import Claim
from reconciler.planner.claims.suspects import is_accessory, may_control
from reconciler.planner.previews.check import blind_spots, removals, safer
from reconciler.planner.previews.check.cascade import Cascade
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.check.stakes import Stake

# An object before a change, and after it.
Pair = tuple[Json, Json]

_RENDER = (
    "Pass the manifests that the deployer renders as well, or use --since if their source is in this "
    "repository."
)


def edits(scene: Scene, cascade: Cascade) -> Iterator[ObjectChange]:
    for manifest in scene.change.edited:
        key, change = manifest.key, blank(manifest.key, "changed", manifest)
        if key in cascade.gone:
            continue
        if key.type in DEPLOYERS:
            change = _deployer(scene, cascade, manifest)
        elif provided := gitops.provided_by(manifest):
            change = _input(scene, cascade, manifest, provided) if _differs(scene, manifest) else change
        elif may_control(key):
            change = _resource(scene, manifest)
        if change.claims or change.doubts or change.starts_empty:
            yield change
    for old in scene.change.removed:
        # Flux carries on without an optional ConfigMap or Secret, so removing one matters. If a source is
        # removed, Flux only stops.
        provided = gitops.provided_by(old)
        if provided and not provided.group and (change := _input(scene, cascade, old, provided)).doubts:
            yield replace(change, action="deleted")


def _pairs(scene: Scene, manifest: Manifest) -> list[Pair]:
    """Return the object before and after the change: first against the base, then against the cluster."""
    old, live = scene.change.former(manifest.key), scene.live(manifest.key)
    pairs = [(old.body, manifest.body)] if old else []
    # A caller who may not read the live values must not be able to confirm guesses at them.
    if live and not scene.veiled and (original := scene.originals.of(live)):
        pairs += [(original, each.result) for each in Applying(original, manifest, old).readings()]
    return pairs


def _is_new(scene: Scene, key: Key) -> bool:
    known = scene.change.former(key) or scene.live(key) or key in scene.named_owners
    return scene.change.base is not None and not known


def _no_base_hint(scene: Scene) -> str:
    return " If this object has not changed, pass --base to show that." if scene.change.base is None else ""


def _resource(scene: Scene, manifest: Manifest) -> ObjectChange:
    key, change = manifest.key, blank(manifest.key, "changed", manifest)
    pairs = [(operators.orders(key, old), operators.orders(key, new)) for old, new in _pairs(scene, manifest)]
    if _is_new(scene, key):
        return _taking_over(scene, change, manifest)
    if pairs and scene.change.former(key) and pairs[0][0] == pairs[0][1]:
        return change
    differing = [(old, new) for old, new in pairs if old != new]
    if pairs and not differing:
        return change
    paths = tuple(changed_paths(*differing[0])) if differing else ()
    change = replace(change, paths=paths, doubts=tuple(blind_spots.of_read(scene, manifest)))
    links = scene.stakes.links_from(key)
    resting = (Stake(claim, despite_retain=True) for claim, link in links if link.power == "wipes")
    why = (
        "These PVCs depend on the storage that this resource runs, and Fleetkeeper cannot predict what its "
        f"operator does.{_no_base_hint(scene)}"
    )
    change = scene.stakes.doubted(change, resting, why)
    change = _taking_over(scene, change, manifest)
    below = {claim.uid: claim for claim, link in links if link.power == "deletes"}.values()
    if differing and not _may_cost(scene, key, differing, list(below)):
        if tool := scene.force_on(manifest).on_refusal:
            why = (
                f"If the operator's webhook refuses this change, {tool} deletes the resource first, because "
                "it is set to force changes."
            )
            return scene.stakes.doubted(change, map(Stake, Cascade(scene).delete([key]).claims), why)
        return change
    undone = any(undoes_retain(key, each) for each in scene.versions(key))
    why = (
        "This resource's operator may delete PVCs after this change, in a way that Fleetkeeper cannot "
        "predict."
    )
    why += " The operator may also set their PVs back to Delete." * undone + _no_base_hint(scene)
    change = scene.stakes.doubted(change, (Stake(claim, undone) for claim in below), why)
    return blind_spots.of_owner(scene, change, key)


def _taking_over(scene: Scene, change: ObjectChange, manifest: Manifest) -> ObjectChange:
    """Return the change with a doubt if the resource starts to name, or match, a PVC that has data."""
    key, old = manifest.key, scene.current(manifest.key)
    if is_accessory(key):
        return change
    named = claims_in(manifest.body.get("spec"), key.namespace)
    if _is_new(scene, key):
        links = scene.stakes.links_from(key)
        named |= {(claim.namespace, claim.name) for claim, link in links if link.over == Key.of(claim)}
    else:
        named -= claims_in(old.get("spec"), key.namespace)
    claims = (scene.snapshot.claims[each] for each in sorted(named) if each in scene.snapshot.claims)
    why = (
        "This resource's operator may take over a PVC that has data, in a way that Fleetkeeper cannot "
        "predict."
    )
    return scene.stakes.doubted(change, map(Stake, claims), why)


def _may_cost(scene: Scene, key: Key, pairs: list[Pair], claims: list[Claim]) -> bool:
    snapshot = scene.snapshot
    # Such PVCs are deleted whenever their pod is replaced, which almost any change may cause.
    if any(
        owner.kind in ("Pod", "CloneSet") for claim in claims for owner in claim.metadata.owner_references
    ):
        return True
    sets = (each for claim in claims for each in snapshot.sets_by_prefix(claim.namespace, claim.name))
    fragile = any(each.deletes_claims_when_scaled for each in sets)
    # An operator gives up a shard by deleting its StatefulSet.
    fragile |= any(owner.kind == "StatefulSet" for each in claims for owner in each.metadata.owner_references)
    return any(operators.may_delete_claims(key, old, new, lost_when_shrunk=fragile) for old, new in pairs)


def _deployer(scene: Scene, cascade: Cascade, manifest: Manifest) -> ObjectChange:
    key, pairs = manifest.key, _pairs(scene, manifest)
    change = blank(key, "changed", manifest)
    if not pairs:
        # A new deployer may take over existing objects, as a HelmRelease takes over a release of its name.
        why = (
            f"This deployer may apply something other than what is in the cluster.{_no_base_hint(scene)} "
            f"{_RENDER}"
        )
        if _is_new(scene, key):
            return scene.stakes.doubted(change, _unseen(scene, key), why)
        return _with_unseen_content(scene, manifest, change, key, why)
    old, new = pairs[0]
    paths = tuple(changed_paths({"spec": old.get("spec")}, {"spec": new.get("spec")}))
    if not paths and scene.change.former(key):
        pairs = pairs[:1]
    change = replace(_departures(scene, cascade, manifest, old, new) or change, paths=paths)
    if remote_destination(old.get("spec")) != remote_destination(new.get("spec")):
        why = "This deployer gets another cluster as its destination, where the pods start with empty PVCs."
        change = _with_unseen_content(scene, manifest, change, key, why, trust_given=False)
    elif manifest.origin.unrendered:
        why = f"What this object deploys may change, and could not be rendered: {manifest.origin.unrendered}"
        change = _with_unseen_content(scene, manifest, change, key, why)
    elif any(gitops.changes_content(key, *pair, scene.current(key)) for pair in pairs):
        why = f"What this object deploys may change, and was not passed to the check. {_RENDER}"
        change = _with_unseen_content(scene, manifest, change, key, why)
    return change


def failed_upgrades(scene: Scene, cascade: Cascade, changed: Iterable[Key]) -> Iterator[ObjectChange]:
    """Yield the doubts about releases that Flux uninstalls if this upgrade fails.

    `changed` are the workloads and PVCs that differ from the live ones.
    """
    others = (each.key for each in (*scene.change.removed, *scene.change.edited))
    keys = {above for key in (*changed, *others) for above in scene.deployers_of(key)}
    for each in scene.change.edited:
        if each.key.type == HELM_RELEASE:
            pairs = _pairs(scene, each)[:1]
            keys |= {each.key for pair in pairs if gitops.changes_content(each.key, *pair, {})}
    for key in sorted(keys - cascade.gone - cascade.uninstalled):
        if key.type == HELM_RELEASE and any(map(gitops.uninstalls_on_failure, scene.versions(key)[-1:])):
            change = blank(key, "changed", scene.change.manifests.get(key))
            stakes = map(Stake, Cascade(scene).uninstall(key).claims)
            why = "If this upgrade fails, Flux uninstalls the release."
            if (change := scene.stakes.doubted(change, stakes, why)).doubts:
                yield replace(change, safer=safer.ROLL_BACK)


def _departures(
    scene: Scene, cascade: Cascade, manifest: Manifest, old: Json, new: Json
) -> ObjectChange | None:
    """Return what is lost with the objects that the deployer's new spec abandons, or None if none is."""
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
        warnings.append("The deployer prunes the objects that its new spec no longer covers.")
        if key.type == APPLICATION and left != entered and not all(map(scene.is_given, going)):
            warnings.append(
                "An object whose own manifest names its namespace stays. Pass those objects' manifests to "
                "the check as well."
            )
    else:
        return None
    change = removals.deletion(scene, manifest, "changed", collected)
    change = replace(change, warnings=(*warnings, *change.warnings))
    if key.type == HELM_RELEASE or remote_destination(old.get("spec")):
        change = blind_spots.of_deployer(scene, change, key)
    # A new release in the same namespace reuses a kept PVC only if the name is the same, which is unknown.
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


def _differs(scene: Scene, manifest: Manifest) -> bool:
    """Return whether a source, a ConfigMap or a Secret may now give other content."""
    key, old = manifest.key, scene.change.former(manifest.key)
    if key.group == FLUX_SOURCES:
        pairs = _pairs(scene, manifest)[: 1 if old else None]
        return not pairs or any(gitops.changes_content(key, *pair, {}) for pair in pairs)
    return old is None or (old.digest, old.body.get("spec")) != (manifest.digest, manifest.body.get("spec"))


def _input(scene: Scene, cascade: Cascade, manifest: Manifest, provided: Key) -> ObjectChange:
    key, change = manifest.key, blank(manifest.key, "changed", manifest)
    for deployer in scene.fed_by.get(provided, ()):
        # A deployer that is deleted, drops this input or could not be rendered is judged separately.
        given = scene.change.manifests.get(deployer)
        inputs = gitops.inputs_of(deployer, scene.versions(deployer)[-1])
        if deployer in cascade.gone or provided not in inputs or (given and given.origin.unrendered):
            continue
        why = (
            f"{deployer} renders its manifests from this object, so what it deploys may "
            f"change.{_no_base_hint(scene)} {_RENDER}"
        )
        change = _with_unseen_content(scene, manifest, change, deployer, why)
    if scene.snapshot.coverage.unlisted:
        for claim, links in scene.stakes.chains:
            for link in links:
                flux = link.key.type in (HELM_RELEASE, KUSTOMIZATION) and link.key.namespace == key.namespace
                if flux and not scene.versions(link.key):
                    why = (
                        f"{link.key} could not be read, and may render its manifests from this object. "
                        "Apply the role that `fleetkeeper rbac` prints again."
                    )
                    change = scene.stakes.doubted(change, [Stake(claim)], why)
    return replace(change, doubts=tuple(dict.fromkeys(change.doubts)))


def _unseen(scene: Scene, deployer: Key, *, trust_given: bool = True) -> Iterator[Stake]:
    """Yield the PVCs below those of the deployer's objects whose manifests the change does not include."""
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
