"""The objects that a change deletes, and the custom resources whose operators might delete PVCs."""

from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers import pruning
from reconciler.controllers.pruning import Collector
from reconciler.controllers.statefulset import template_claims
from reconciler.model import kinds
from reconciler.model.keys import Key
from reconciler.model.manifest import Manifest
from reconciler.model.phrases import count, listed
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.previews.check import safer
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import Action, ObjectChange
from reconciler.planner.previews.losses import loss_of

_NEEDED = (kinds.CLAIM, kinds.POD, *kinds.WORKLOADS)
_OWNERS = (kinds.CLAIM, kinds.POD, kinds.NAMESPACE, *kinds.WORKLOADS)


def removals(scene: Scene) -> Iterator[ObjectChange]:
    """Namespaces come last, so that a workload answers for its own PVCs."""
    for old in sorted(scene.change.removed, key=lambda each: each.key.known_kind == kinds.NAMESPACE):
        key, live = old.key, scene.live(old.key)
        whole = scene.whole(live) if live and not key.is_custom else old.body
        if pruning.is_kept(whole):
            if live:
                tools = listed(pruning.tools_of(whole) or pruning.heeded_by(whole))
                yield replace(
                    blank(key, "kept", old), summary=f"It has left the manifests, but {tools} leaves it."
                )
        elif key.kind == "CustomResourceDefinition":
            doubt = (
                "Deleting it deletes every object of its kind, in any namespace, with the PVCs that they own."
            )
            yield replace(blank(key, "deleted", old), doubts=(doubt,))
        elif key.namespace or key.known_kind == kinds.NAMESPACE:
            change = deletion(scene, old, "deleted")
            if (live and key.known_kind in _OWNERS) or change.claims or change.doubts or change.removed_pods:
                yield change


def deletion(scene: Scene, manifest: Manifest, action: Action) -> ObjectChange:
    key, live = manifest.key, scene.live(manifest.key)
    whole = scene.whole(live) if live else manifest.body
    collected = scene.collector.delete(key, live)
    doubts = scene.unread(_NEEDED, key.namespace or key.name)
    doubts += scene.missing_from_file(collected.workloads, collected.pods)
    unseen = kinds.CLAIM.key in scene.snapshot.coverage.assumed_empty
    if unseen and key.known_kind in (kinds.CLAIM, kinds.NAMESPACE):
        doubts.append("The dump contains no PVC at all, so it may have been saved without them.")
    if live is None and key.known_kind in (kinds.CLAIM, *kinds.WORKLOADS):
        doubts += scene.why_absence_is_unsure(manifest)
    elif key.is_custom:
        doubts += _beyond_reach(scene, manifest, {claim.uid for claim in collected.claims})
    warnings = []
    if heeding := pruning.heeded_by(whole):
        warnings.append(
            f"Only {listed(heeding)} heeds its keep mark, and {listed(pruning.tools_of(whole))} deploys it."
        )
    elif live and pruning.heeded_by(manifest.body):
        warnings.append(
            "Its keep mark is not on the live object, where the tools look. Deploy the mark first."
        )
    if isinstance(live, Claim) and (users := [pod.name for pod in scene.snapshot.pods_using(live)]):
        warnings.append(f"It stays Terminating for as long as {listed(users)} uses it.")
    change = replace(
        blank(key, action, manifest),
        removed_pods=tuple(sorted(pod.name for pod in collected.pods)),
        claims=tuple(loss_of(scene.snapshot, c) for c in sorted(collected.claims, key=lambda c: c.name)),
        warnings=tuple(warnings) if action == "deleted" else (),
        doubts=tuple(dict.fromkeys(doubts)),
    )
    if not change.costly or change.accepted:
        return change
    way = safer.for_removal(whole, live if isinstance(live, Workload) else None)
    return replace(change, safer=way if action == "deleted" else safer.RETAIN_FIRST)


def _beyond_reach(scene: Scene, manifest: Manifest, settled: set[str]) -> list[str]:
    """An operator may own PVCs through objects of its own, which are not read."""
    key, snapshot = manifest.key, scene.snapshot
    named = scene.change.manifests.keys() | (scene.change.base or {}).keys()
    between = [
        owner
        for owner in scene.owners.uids
        if (owner.namespace, _domain(owner.group)) == (key.namespace, _domain(key.group))
        and owner.is_custom
        and owner not in named
    ]
    claims = [c for owner in between for c in _exposed(scene, owner) if c.uid not in settled]
    if costly := [claim.name for claim in claims if loss_of(snapshot, claim).costs_data]:
        return [f"Other objects of its operator own {listed(costly)}, and it may own those objects."]
    return scene.why_absence_is_unsure(manifest) if key not in scene.owners.uids else []


def _domain(group: str) -> list[str]:
    return group.split(".")[-2:]


def _exposed(scene: Scene, key: Key) -> list[Claim]:
    """The PVCs that would go with it, or with a scale-down of what it owns."""
    collected = Collector(scene.owners).delete(key, None)
    scaled = [
        claim
        for workload in collected.workloads
        if workload.deletes_claims_when_scaled
        for pod in scene.snapshot.pods_of(workload.uid)
        for claim in template_claims(scene.snapshot, workload, pod)
    ]
    return list({claim.uid: claim for claim in (*collected.claims, *scaled)}.values())


def opaque_changes(scene: Scene) -> Iterator[ObjectChange]:
    for manifest in scene.change.opaque:
        key = manifest.key
        exposed = _exposed(scene, key)
        doubts = scene.unread(_NEEDED, key.namespace)
        if costly := sum(loss_of(scene.snapshot, claim).costs_data for claim in exposed):
            hint = " If it has not changed, --base shows that." if scene.change.base is None else ""
            doubts.append(
                f"It owns {count(costly, 'PVC')} with data, and its operator is not modelled.{hint}"
            )
        elif scene.change.former(key):
            doubts += _beyond_reach(scene, manifest, set())
        elif key not in scene.owners.uids:
            doubts += scene.why_absence_is_unsure(manifest)
        if doubts:
            yield replace(blank(key, "changed", manifest), doubts=tuple(doubts))
