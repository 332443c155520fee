"""Finds a PVC's chain: every object that can use the PVC, delete it or destroy its disk.

    PVC ─ pod ─ workload ─ operator's resource ─ Helm release ─ Application or Flux object ─ its parent
      ├─ namespace, and its owner      └─ the CRD of each custom kind on the way
      └─ PV ─ CSI driver, the storage system's resources, the node of a local disk

Each link rests on evidence that the cluster holds. A link may name an object that was not read, such as an
owner of a kind that the credentials may not list. What controls that object is then unknown.

For the PVC `data-db-0` of a chart that Argo CD deploys, the chain has these among its links:

| key                   | bond     | over                | power   |
|-----------------------|----------|---------------------|---------|
| Pod shop/db-0         | mounts   | the PVC             | uses    |
| StatefulSet shop/db   | makes    | the PVC             | deletes |
| Namespace shop        | contains | the PVC             | deletes |
| Application argocd/db | deploys  | StatefulSet shop/db | deletes |
| CSIDriver ebs.csi…    | stores   | the PVC             | wipes   |
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from reconciler.model import kinds
from reconciler.model.claim_mentions import ClaimKey
from reconciler.model.custom import CustomResource
from reconciler.model.deployers import RELEASE
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.meta import Object, Owner, group_of
from reconciler.model.namespace import Namespace
from reconciler.model.node import Node
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims.deployed import Deployed
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.suspects import Suspects, may_control

# How a link is tied to the object below it. `mounts`: a pod or pod template uses the PVC. `makes`: a set's
# PVC template gives its name. `names`: a custom resource has the PVC's name in a field. `labels`: the object
# below is labelled with, or named after, a custom resource.
Bond = Literal["mounts", "makes", "owns", "names", "labels", "deploys", "contains", "defines", "stores"]
# The most that a link can do: run pods on the PVC, delete the PVC, or destroy the disk whatever the PV's
# reclaim policy says.
Power = Literal["uses", "deletes", "wipes"]


class Link(NamedTuple):
    key: Key
    bond: Bond
    # The object below this one: the PVC, or the key of an earlier link.
    over: Key
    power: Power


class Chains:
    """Finds the chains in one snapshot. Reuse one instance for many PVCs, as they share most links."""

    def __init__(self, snapshot: Snapshot, presumed: Iterable[Object] = ()) -> None:
        """Index the snapshot, plus `presumed`: unread objects that are thought to exist, as those in Git."""
        self._snapshot = snapshot
        models = (Claim, Workload, CustomResource, Namespace, Volume, Node)
        read = (item for model in models for item in snapshot.all(model))
        self.objects: dict[Key, Object] = {Key.of(item): item for item in (*presumed, *read)}
        self.deployed = Deployed(snapshot, self.objects)
        self._above: dict[Key, list[tuple[Key, Bond]]] = {}

    def find(self, key: Key) -> Object | None:
        """Return the object of a link, or None if it was not read."""
        if key.type == ("", kinds.POD.name):
            return self._snapshot.pods.get((key.namespace, key.name))
        return self.objects.get(key)

    def of(self, claim: Claim) -> list[Link]:
        """Return the PVC's chain, nearest links first. The PVC may be a deleted one, rebuilt from a note."""
        start = Key.of(claim)
        links = [_link(key, bond, start, "deletes") for key, bond in dict.fromkeys(self._of_claim(claim))]
        seen = {(start, power) for power in ("uses", "deletes", "wipes")}
        for link in links:
            if (link.key, link.power) not in seen:
                seen.add((link.key, link.power))
                links += [_link(key, bond, link.key, link.power) for key, bond in self.above(link.key)]
        return links

    def above(self, key: Key) -> list[tuple[Key, Bond]]:
        """Return the objects that directly control this one, which is not the PVC, each with its bond."""
        if key not in self._above:
            self._above[key] = list(dict.fromkeys(self._of_object(key, self.find(key))))
        return self._above[key]

    def owner_key(self, item: Object, owner: Owner) -> Key:
        named = Key(group_of(owner.api_version), owner.kind, item.namespace, owner.name)
        cluster_wide = named._replace(namespace="")
        return cluster_wide if cluster_wide in self.objects else named

    def _of_claim(self, claim: Claim) -> Iterator[tuple[Key, Bond]]:
        snapshot, key, place = self._snapshot, Key.of(claim), (claim.namespace, claim.name)
        makers = snapshot.sets_by_prefix(*place)
        yield from ((Key.of(each), "makes") for each in makers)
        yield from self._of_object(key, claim, made=bool(makers))
        users = (*snapshot.pods_using(claim), *self._templates.get(place, ()))
        yield from ((Key.of(each), "mounts") for each in users)
        explained = makers or claim.metadata.owner_references or self.deployed.by(key, claim)
        for named in (place, ("", claim.name)):
            for resource in self._naming.get(named, ()):
                if named in resource.claims or not explained:
                    yield Key.of(resource), "names"
        if volume := snapshot.volume_of(claim):
            yield from ((each, "stores") for each in self._suspects.of_volume(volume))
            if snapshot.nodes and (placement := self._placements.of(volume)):
                yield from ((Key.of(node), "stores") for node in placement.nodes)

    def _of_object(self, key: Key, item: Object | None, made: bool = False) -> Iterator[tuple[Key, Bond]]:
        owners = [self.owner_key(item, owner) for owner in item.metadata.owner_references] if item else []
        yield from ((each, "owns") for each in owners)
        # An owned pod only inherits its template's labels, so they do not show that a tool deploys it.
        if not (owners and isinstance(item, Pod)):
            deployers = self.deployed.by(key, item)
            yield from ((each, "deploys") for each in deployers)
            if item and (key.is_custom or isinstance(item, Claim | Workload | Namespace | Pod)):
                # People often give all resources of an application one name, so a shared name alone is no
                # link.
                explained = made or key.is_custom or bool(owners or deployers)
                suspects = self._suspects.of_object(key, item, explained=explained)
                yield from ((each, "labels") for each in suspects if each not in owners)
        if key.type == RELEASE:
            yield from ((each, "labels") for each in self._suspects.of_release(key))
        if key.namespace:
            yield Key.of_namespace(key.namespace), "contains"
        if kinds.is_custom_group(key.group):
            yield self._definition_of(key), "defines"

    def _definition_of(self, key: Key) -> Key:
        known = (each for each in self._definitions if each.defines(key))
        return next(known, Key(*DEFINITION, "", f"{key.kind.lower()}s.{key.group}"))

    @cached_property
    def _keys(self) -> list[Key]:
        return sorted({*self.objects, *self.deployed.listed_by})

    @cached_property
    def _definitions(self) -> list[Key]:
        return [key for key in self._keys if key.type == DEFINITION]

    @cached_property
    def _suspects(self) -> Suspects:
        return Suspects(self._keys)

    @cached_property
    def _placements(self) -> Placements:
        return Placements(self._snapshot, Policy())

    @cached_property
    def _templates(self) -> dict[ClaimKey, list[Workload]]:
        return grouped(
            self._snapshot.all(Workload), lambda w: {(w.namespace, name) for name in w.template.named_claims}
        )

    @cached_property
    def _naming(self) -> dict[ClaimKey, list[CustomResource]]:
        resources = (
            item
            for key, item in self.objects.items()
            if isinstance(item, CustomResource) and (item.claims or item.mentions) and may_control(key)
        )
        return grouped(resources, lambda each: {*each.claims, *each.mentions})


def _link(key: Key, bond: Bond, over: Key, power_below: Power) -> Link:
    power = power_below
    if bond == "stores":
        power = "wipes"
    elif bond == "mounts":
        power = "uses"
    elif power == "uses" and may_control(key):
        # An operator whose pods mount a PVC may treat that PVC as its own, and delete it.
        power = "deletes"
    return Link(key, bond, over, power)
