"""Finds what a read or a dump lacks, where that could hide data which a change would destroy."""

from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers import gitops
from reconciler.controllers.application_sets import generated_by
from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.deployers import (
    APPLICATION,
    APPLICATION_SET,
    DEFINITION_KIND,
    DEPLOYERS,
    HELM_RELEASE,
    remote_destination,
)
from reconciler.model.keys import CSI_DRIVER, DEFINITION, Key
from reconciler.model.manifest import Manifest
from reconciler.model.phrases import listed
from reconciler.model.vendors import vendors_of
from reconciler.planner.claims.chain import Link
from reconciler.planner.claims.suspects import may_control
from reconciler.planner.previews.check.cascade import Collected
from reconciler.planner.previews.check.scene import Scene
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.check.stakes import Stake

_NEEDED = (kinds.CLAIM, kinds.POD, *kinds.WORKLOADS)
_HOLDERS = (kinds.CLAIM, *kinds.WORKLOADS)
_WIDEN = "Add CRDs and custom resources to the dump, or grant the role that `fleetkeeper rbac --crds` prints."


def of_read(scene: Scene, manifest: Manifest) -> Iterator[str]:
    """Yield why the PVCs below an object may not all be known."""
    key = manifest.key
    is_namespace = key.known_kind == kinds.NAMESPACE
    far = key.type in (*DEPLOYERS, DEFINITION, CSI_DRIVER) or (may_control(key) and not key.namespace)
    if far and scene.snapshot.gaps([kinds.CLAIM]):
        yield "This object may affect PVCs in any namespace, and these credentials cannot list them all."
    elif far or is_namespace or key.namespace:
        yield from scene.unread(_NEEDED, "" if far else key.namespace or key.name)
    unseen = kinds.CLAIM.key in scene.snapshot.coverage.assumed_empty
    if unseen and (is_namespace or key.known_kind == kinds.CLAIM):
        yield "The dump contains no PVC at all, so it may have been saved without them."
    elif unseen and (used := [name for pod in scene.snapshot.pods.values() for name in pod.claim_names]):
        yield from [f"The dump contains no PVC, though its pods use {listed(used)}."] * (
            far or may_control(key)
        )
    if scene.live(key) is None and (
        key.known_kind in _HOLDERS or ((may_control(key) or far) and key not in scene.named_owners)
    ):
        yield from scene.why_absence_is_unsure(manifest)


def of_deletion(scene: Scene, manifest: Manifest, collected: Collected) -> Iterator[str]:
    yield from of_read(scene, manifest)
    yield from scene.missing_from_file(collected.workloads, collected.pods)
    unread = (key for key, item in collected.objects.items() if item is None and key != manifest.key)
    if scene.snapshot.coverage.from_file and (absent := [str(k) for k in unread if k.known_kind in _HOLDERS]):
        yield f"The dump lacks objects that are deleted with this one: {listed(absent)}."


def of_owner(scene: Scene, change: ObjectChange, key: Key) -> ObjectChange:
    """Return the change with a doubt if this custom resource may own an unread owner of some PVCs."""
    ends = [(claim, link.key) for claim, link in scene.open_ends if key.namespace in ("", link.key.namespace)]
    why = (
        f"{listed(sorted({str(end) for _, end in ends}))} could not be read, and may belong to {key}. "
        f"{_WIDEN}"
    )
    return scene.stakes.doubted(change, (Stake(claim) for claim, _ in ends), why)


def of_deployer(scene: Scene, change: ObjectChange, key: Key) -> ObjectChange:
    """Return the change with a doubt if the deployer may deploy more than was seen.

    It may do so in another cluster, or through a kind that could not be read.
    """
    body, live = scene.current(key), scene.live(key)
    inventory = live.inventory if isinstance(live, CustomResource) else ()
    if remote_destination(body.get("spec")):
        harmless = inventory and not any(_may_hold_data(each) for each in inventory)
        if not (harmless or scene.is_followed(key) or scene.chains.deployed.members_of(key)):
            why = (
                f"{key} deploys to another cluster, and no object in this cluster is marked as deployed by "
                "it. Check that other cluster, or use --since to follow the deployer there."
            )
            return replace(change, doubts=(*change.doubts, why))
    elif inventory:
        return change
    why = f"Nothing lists what {key} deploys, and kinds that it may deploy could not be read. {_WIDEN}"
    return scene.stakes.doubted(change, _maybe_below(scene, key), why)


def _may_hold_data(key: Key) -> bool:
    holds = key.known_kind in (*_HOLDERS, kinds.NAMESPACE, kinds.VOLUME)
    return holds or key.type in (*DEPLOYERS, DEFINITION, CSI_DRIVER) or may_control(key)


def _maybe_below(scene: Scene, deployer: Key) -> Iterator[Stake]:
    """Yield the PVCs that may be below the deployer through an object that was not read."""
    place = gitops.target_namespace(deployer, scene.current(deployer))
    yield from (Stake(claim) for claim, link in scene.open_ends if link.key.namespace == place)
    if deployer.type == APPLICATION_SET:
        if generated_by(scene.current(deployer)) is None and deployer not in scene.rendered_by:
            yield from _below_unread_applications(scene)
        return
    coverage = scene.snapshot.coverage
    unlisted = coverage.unlisted
    has_definitions = any(key.type == DEFINITION and scene.live(key) for key in scene.chains.objects)
    lacks_definitions = not has_definitions if coverage.from_file else DEFINITION_KIND.key in unlisted
    # Argo CD and Kustomizations list all that they have deployed, CRDs included. A HelmRelease does not.
    lacks_definitions &= deployer.type == HELM_RELEASE
    its_vendors = vendors_of(f"{deployer.name}.{place}") & vendors_of(".".join(unlisted))
    for claim, links in scene.stakes.chains:
        if unlisted and claim.namespace == place and not _is_accounted_for(links):
            yield Stake(claim)
        for link in links:
            if link.key.type == CSI_DRIVER and its_vendors & vendors_of(link.key.name):
                yield Stake(claim, despite_retain=True)
            elif link.bond == "defines" and lacks_definitions and link.over.type not in DEPLOYERS:
                yield Stake(claim)


def _below_unread_applications(scene: Scene) -> Iterator[Stake]:
    for claim, links in scene.stakes.chains:
        if any(link.key.type == APPLICATION and scene.chains.find(link.key) is None for link in links):
            yield Stake(claim)


def _is_accounted_for(links: list[Link]) -> bool:
    """Return whether some tool deploys the PVC or what makes it, so that no unseen operator does."""
    return any(
        link.bond == "deploys"
        and link.power == "deletes"
        and link.over.namespace
        and link.over.type not in DEPLOYERS
        for link in links
    )
