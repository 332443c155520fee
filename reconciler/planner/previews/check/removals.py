"""Judges the objects that a change deletes: those removed from the manifests, and those a tool recreates."""

from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers import gitops, operators, pruning
from reconciler.model import kinds
from reconciler.model.deployers import APPLICATION_SET, DEPLOYERS, HELM_RELEASE
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.manifest import Manifest
from reconciler.model.phrases import listed
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.suspects import may_control
from reconciler.planner.previews.check import blind_spots, safer
from reconciler.planner.previews.check.cascade import Cascade, Collected
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import Action, ObjectChange
from reconciler.planner.previews.check.stakes import Stake
from reconciler.planner.previews.losses import loss_of

_OWNERS = (kinds.CLAIM, kinds.POD, kinds.NAMESPACE, *kinds.WORKLOADS)
_MOST_NESTED_DEPLOYERS = 10


def removals(scene: Scene, cascade: Cascade) -> Iterator[ObjectChange]:
    """Yield the result for each object that has left the manifests.

    A deployer is judged before what it deploys, since it decides what becomes of that. Namespaces and CRDs
    come last, so that lost PVCs are reported under their workload.
    """
    removed = {each.key for each in scene.change.removed}

    def depth(key: Key, left: int = _MOST_NESTED_DEPLOYERS) -> int:
        above = [each for each in scene.deployers_of(key) if each in removed]
        return 1 + depth(above[0], left - 1) if above and left else 0

    def order(old: Manifest) -> tuple[bool, int]:
        return old.key.known_kind == kinds.NAMESPACE or old.key.type == DEFINITION, depth(old.key)

    for old in sorted(scene.change.removed, key=order):
        if old.key not in cascade.gone:
            change = _removal(scene, cascade, old, removed)
            known = old.key.known_kind in _OWNERS or old.key.type in DEPLOYERS
            if change.claims or change.doubts or change.removed_pods or (known and scene.live(old.key)):
                yield change
    yield from _handovers(scene, cascade)


def _removal(scene: Scene, cascade: Cascade, old: Manifest, removed: set[Key]) -> ObjectChange:
    key, live, above = old.key, scene.live(old.key), scene.deployers_of(old.key)
    # A removed ApplicationSet or HelmRelease that stays in the cluster keeps its spec, and so its objects.
    unchanged = [each for each in above if each in removed and each.type in (APPLICATION_SET, HELM_RELEASE)]
    fate = scene.pruning_by(each for each in above if each not in cascade.gone and each not in unchanged)
    kept = blank(key, "kept", old)
    if above and fate == "keeps":
        return replace(
            kept,
            summary=f"This object was removed from the manifests, but {above[0]} leaves it in the cluster.",
        )
    whole, tools = scene.whole(live) if live else old.body, scene.tools_of(key)
    generated = any(each.type == APPLICATION_SET for each in above)
    if not generated and pruning.survives_pruning(whole, tools):
        if live is None:
            why = (
                "A mark against pruning counts only on the live object, which was not read. Include this "
                "kind in what the check reads."
            )
            return scene.stakes.doubted(kept, scene.stakes.below(key), why)
        # Every object of the release is removed, so this may be an uninstall and not an upgrade.
        all_goes = not scene.change.manifests and len(removed) > 1
        if all_goes and tools == [pruning.HELM] and pruning.HELM not in pruning.heeded_by(old.body):
            why = (
                "Only the live object has Helm's keep mark. `helm uninstall` goes by the release's own "
                "manifest, so put the mark in the chart and upgrade first."
            )
            if (doubted := scene.stakes.doubted(kept, scene.stakes.below(key), why)).doubts:
                return doubted
        heeding = listed(tools or pruning.heeded_by(whole))
        return replace(
            kept,
            summary=f"This object was removed from the manifests, but {heeding} leaves it in the cluster.",
        )
    if fate == "unsure":
        return scene.stakes.doubted(
            blank(key, "deleted", old), scene.stakes.below(key), unsure_pruning(above[0])
        )
    change = deletion(scene, old, "deleted", cascade.delete([key]))
    change = replace(change, warnings=(*_warnings(scene, old), *change.warnings))
    if change.costly and not change.accepted:
        way = safer.for_removal(key, tools, live if isinstance(live, Workload) else None)
        return replace(change, safer=safer.FOR_GENERATED if generated else way)
    return change


def _warnings(scene: Scene, old: Manifest) -> Iterator[str]:
    key, live = old.key, scene.live(old.key)
    if heeding := pruning.heeded_by(scene.whole(live) if live else {}):
        deploying = listed(scene.tools_of(key)) or "kubectl"
        yield f"Only {listed(heeding)} respects this object's keep mark, but {deploying} deploys the object."
    elif live and pruning.heeded_by(old.body):
        yield (
            "The manifest's keep mark is not on the live object, where the tools look. Deploy the mark first."
        )
    if isinstance(live, Claim) and (users := [pod.name for pod in scene.snapshot.pods_using(live)]):
        yield f"The PVC stays Terminating for as long as {listed(users)} uses it."


def is_kept(scene: Scene, key: Key) -> bool:
    """Return whether the live object has the mark that stops its tool from pruning it."""
    live = scene.live(key)
    return live is not None and pruning.survives_pruning(scene.whole(live), scene.tools_of(key))


def unsure_pruning(deployer: Key) -> str:
    return (
        f"{deployer} is set not to prune by itself. A sync by hand, or an Argo CD that ignores the setting, "
        "still deletes what has left its source. First give those objects the tool's annotation against "
        "pruning."
    )


def deletion(scene: Scene, manifest: Manifest, action: Action, collected: Collected) -> ObjectChange:
    """Return what is lost when these objects are deleted because of the manifest, and what else may be."""
    claims = sorted(collected.claims, key=Key.of)
    spared = [str(key) for key in collected.spared if scene.stakes.below(key) and key.type != DEFINITION]
    change = replace(
        blank(manifest.key, action, manifest),
        removed_pods=tuple(sorted(pod.name for pod in collected.pods)),
        claims=tuple(loss_of(scene.snapshot, claim) for claim in claims),
        warnings=(f"These objects stay, because they are marked to be kept: {listed(spared)}.",)
        if spared
        else (),
        doubts=tuple(dict.fromkeys(blind_spots.of_deletion(scene, manifest, collected))),
    )
    for key in collected.objects:
        if key.is_custom or key.known_kind is None or key.known_kind == kinds.NODE:
            change = _beyond_owners(scene, change, key, collected)
    if change.costly and not change.accepted:
        return replace(change, safer=safer.RETAIN_FIRST)
    return change


def _beyond_owners(scene: Scene, change: ObjectChange, key: Key, collected: Collected) -> ObjectChange:
    """Return the change with doubts on what a deleted object may destroy besides what it owns."""
    if key.known_kind is None and not key.group.count("."):
        return change
    stakes, links = scene.stakes, scene.stakes.links_from(key)
    subject = "This object" if str(key) == change.title else f"{key} is deleted too, and"
    resting = (Stake(claim, despite_retain=True) for claim, link in links if link.bond == "stores")
    change = stakes.doubted(change, resting, f"{subject} is part of the storage that these PVCs depend on.")
    if key.type in DEPLOYERS:
        fate = gitops.on_deletion(key, scene.current(key))
        if fate == "unsure":
            why = (
                f"{key} has the option Delete=false. Older releases of Argo CD ignore that option there. "
                "Put the option on each deployed object."
            )
            change = stakes.doubted(change, stakes.below(key), why)
        inert = fate == "keeps" and key.type != APPLICATION_SET
        return change if inert else blind_spots.of_deployer(scene, change, key)
    if may_control(key) and not operators.takes_only_what_it_owns(key, scene.current(key)):
        told = {claim.uid for claim, link in links if link.bond == "stores"}
        others = (each for each in stakes.below(key) if each.claim.uid not in told)
        left = (each for each in others if each.despite_retain or Key.of(each.claim) not in collected.objects)
        why = (
            f"{subject} has an operator that may delete PVCs which it does not own, in a way that "
            "Fleetkeeper cannot predict."
        )
        change = stakes.doubted(change, left, why)
    return blind_spots.of_owner(scene, change, key) if may_control(key) else change


def _handovers(scene: Scene, cascade: Cascade) -> Iterator[ObjectChange]:
    for old in scene.change.moved:
        key, former = old.key, old.origin.parent
        if former is None or key in cascade.gone or former in cascade.gone:
            continue
        if scene.pruning_by([former]) != "keeps" and not is_kept(scene, key):
            why = (
                f"This object moves out of {former}, which deletes it unless the new deployer has taken it "
                "over by then. First give the object the tool's annotation against pruning, in a separate "
                "commit."
            )
            change = blank(key, "changed", scene.change.manifests[key])
            if (change := scene.stakes.doubted(change, scene.stakes.below(key), why)).doubts:
                yield change
