"""Gives every part of a check one place to look up the cluster's objects and the change's manifests."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import msgspec

from reconciler.controllers import gitops, pruning
from reconciler.model.custom import CustomResource, reduce_custom
from reconciler.model.deployers import APPLICATION, APPLICATION_SET, DEPLOYERS
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.kinds import Kind
from reconciler.model.manifest import ChangeSet, Json, Manifest, Originals, dict_at
from reconciler.model.meta import Object, group_of
from reconciler.model.phrases import listed
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.chain import Chains, Link
from reconciler.planner.previews.check.shapes import ACCEPT_ANNOTATION, Action, ObjectChange
from reconciler.planner.previews.check.stakes import Stakes


@dataclass(frozen=True)
class Scene:
    snapshot: Snapshot
    originals: Originals
    change: ChangeSet
    now: datetime
    # Whether the caller is forbidden to learn the values of live objects.
    veiled: bool = False

    @cached_property
    def chains(self) -> Chains:
        return Chains(self.snapshot, self._presumed)

    @cached_property
    def stakes(self) -> Stakes:
        return Stakes(self.snapshot, self.chains)

    @cached_property
    def _presumed(self) -> list[CustomResource]:
        """Return the manifests' custom resources and CRDs, which may exist unread or in another cluster."""
        declared = self.change.manifests | (self.change.base or {})
        return [_presumed(each) for key, each in declared.items() if key.is_custom or key.type == DEFINITION]

    def live(self, key: Key) -> Object | None:
        item = self.chains.find(key)
        return item if item and item.uid in self.snapshot.by_uid else None

    def whole(self, item: Object) -> Json:
        """Return the object's full manifest or, if that was not kept, only its metadata."""
        return self.originals.of(item) or {"metadata": msgspec.to_builtins(item.metadata)}

    def current(self, key: Key) -> Json:
        """Return an object as it is now: the live one, with the base for whatever of it was not read."""
        live, old = self.live(key), self.change.former(key) or self.change.manifests.get(key)
        return (old.body if old else {}) | (self.whole(live) if live else {})

    def versions(self, key: Key) -> list[Json]:
        """Return an object as it is and as it will be. A deployer may act on the change under either."""
        new = self.change.manifests.get(key)
        return [body for body in (self.current(key), new.body if new else {}) if "spec" in body]

    def pruning_by(self, deployers: Iterable[Key]) -> gitops.Fate:
        """Return the worst that any of the deployers may do to an object that leaves its source."""
        fates = {gitops.on_pruning(key, body) for key in deployers for body in self.versions(key) or [{}]}
        return "deletes" if "deletes" in fates else "unsure" if "unsure" in fates else "keeps"

    @cached_property
    def rendered_by(self) -> dict[Key | None, list[Key]]:
        """Return the base's objects by their deployer. Nothing else shows an unread object's deployer."""
        found = defaultdict(list)
        for key, old in sorted((self.change.base or {}).items()):
            found[old.origin.parent].append(key)
        return found

    def is_given(self, key: Key) -> bool:
        """Return whether the change shows what becomes of the object."""
        return key in self.change.manifests or self.change.former(key) is not None

    def is_followed(self, key: Key) -> bool:
        """Return whether the deployer is covered by a check of the cluster that it deploys to.

        That check knows only the base, so it does not count if someone has given the live deployer a
        finalizer.
        """
        given = self.change.former(key) or self.change.manifests.get(key)
        if given is None or not given.origin.followed:
            return False
        return gitops.on_deletion(key, self.current(key)) in ("keeps", gitops.on_deletion(key, given.body))

    def deployers_of(self, key: Key) -> list[Key]:
        old = self.change.former(key)
        found = [
            each for each, bond in self.chains.above(key) if bond == "deploys" or each.type == APPLICATION_SET
        ]
        found = found or ([old.origin.parent] if old and old.origin.parent else [])
        return [each for each in found if each.type in DEPLOYERS and each != key]

    def tools_of(self, key: Key) -> list[str]:
        live = self.live(key)
        return pruning.tools_of(self.whole(live) if live else {}, self.deployers_of(key))

    def force_on(self, manifest: Manifest) -> pruning.Force:
        key, live = manifest.key, self.live(manifest.key)
        above = [(each, body) for each in self.deployers_of(key) for body in self.versions(each)]
        return pruning.force_on(manifest.body, self.whole(live) if live else {}, above)

    @cached_property
    def fed_by(self) -> dict[Key, list[Key]]:
        """Return, for each source, ConfigMap and Secret, the Flux objects that render from it."""
        found = defaultdict(list)
        for key in sorted(key for key in self.chains.objects if key.type in DEPLOYERS):
            for each in {each for body in self.versions(key) for each in gitops.inputs_of(key, body)}:
                found[each].append(key)
        return found

    @cached_property
    def named_owners(self) -> dict[Key, set[str]]:
        """Return the owners that were not read, each with the UIDs that owner references give for it."""
        found, read = defaultdict(set), self.snapshot.by_uid
        for item in self.snapshot.objects:
            for owner in item.metadata.owner_references:
                if owner.uid not in read:
                    found[self.chains.owner_key(item, owner)].add(owner.uid)
        return dict(found)

    @cached_property
    def unread_keys(self) -> list[Key]:
        """Return the custom resources that were not read, though an owner, an inventory or Git names them."""
        known = {*self.named_owners, *self.chains.deployed.listed_by, *self.chains.objects}
        return sorted(key for key in known if key.is_custom and self.live(key) is None)

    @cached_property
    def open_ends(self) -> list[tuple[Claim, Link]]:
        """Return the PVCs' links to owners that were not read. Anything might control such an owner."""
        chains = self.chains
        return [
            (claim, link)
            for claim, links in self.stakes.chains
            for link in links
            if link.bond == "owns" and link.power == "deletes" and link.key.type not in DEPLOYERS
            if chains.find(link.key) is None and link.key not in chains.deployed.listed_by
        ]

    def unread(self, needed: Iterable[Kind], namespace: str) -> list[str]:
        return [f"{gap}." for gap in self.snapshot.gaps(needed, namespace)]

    def missing_from_file(self, workloads: Iterable[Workload], pods: Iterable[Pod]) -> list[str]:
        """Return doubts if a dump lacks pods or PVCs, so that it cannot pass for having nothing to lose."""
        snapshot = self.snapshot
        if not snapshot.coverage.from_file:
            return []
        doubts = [
            f"{each.ref} has {each.status.replicas:,} pods by its status, but the dump has {found:,}."
            for each in workloads
            if holds_data(each) and (found := self._count_pods(each)) < each.status.replicas
        ]
        started = (pod for pod in pods if pod.status.phase != "Pending")
        absent = [n for pod in started for n in pod.claim_names if (pod.namespace, n) not in snapshot.claims]
        return [
            *doubts,
            *([f"The dump lacks PVCs that this workload's pods use: {listed(absent)}."] if absent else []),
        ]

    def _count_pods(self, workload: Workload) -> int:
        owners = (workload, *self.snapshot.workloads_of(workload.uid))
        return sum(len(self.snapshot.pods_of(owner.uid)) for owner in owners)

    def why_absence_is_unsure(self, manifest: Manifest) -> list[str]:
        """Return the reasons why an object that was not found might exist all the same."""
        key, kind = manifest.key, manifest.key.known_kind
        if kind and (unread := self.unread([kind], key.namespace)):
            return unread
        coverage = self.snapshot.coverage
        if coverage.from_file and kind:
            used = key.kind == "PersistentVolumeClaim" and self.snapshot.pods_naming(key.namespace, key.name)
            if key in self.named_owners or any(pod.status.phase != "Pending" for pod in used or ()):
                return [
                    "The dump lacks this object, though other objects in the dump belong to it or use it."
                ]
            if kind.key in coverage.assumed_empty and coverage.unread:
                return [f"The dump contains no {kind.name} and is incomplete: {coverage.unread[0]}."]
        if not manifest.namespace_guessed:
            return []
        if coverage.from_file:
            elsewhere = self._namespaces_by_name.get(key._replace(namespace=""))
            hint = f", though there is one in {listed(elsewhere)}" if elsewhere else ""
        else:
            hint = (
                ""
                if self._guess_holds
                else ", and neither is any other object whose manifest has no namespace"
            )
        return (
            [
                f"The manifest names no namespace, and the object is not in {key.namespace}{hint}. Give the "
                "namespace."
            ]
            if hint
            else []
        )

    @cached_property
    def _namespaces_by_name(self) -> dict[Key, list[str]]:
        found: dict[Key, list[str]] = {}
        for key in filter(self.live, self.chains.objects):
            found.setdefault(key._replace(namespace=""), []).append(key.namespace)
        return found

    @cached_property
    def _guess_holds(self) -> bool:
        named = (*self.change.compared, *self.change.removed)
        return any(each.namespace_guessed and self.live(each.key) for each in named)


def _presumed(manifest: Manifest) -> CustomResource:
    """Return the manifest as a resource without labels or owners: only a live object's show its deployer."""
    key = manifest.key
    head = {"apiVersion": manifest.api_version, "kind": key.kind}
    metadata = {"name": key.name, "namespace": key.namespace, "uid": f"presumed {key.group} {key}"}
    resource = reduce_custom(head | {"metadata": metadata, "spec": manifest.body.get("spec")})
    return msgspec.structs.replace(resource, words=())


def placed_as_live(change: ChangeSet, snapshot: Snapshot) -> ChangeSet:
    """Return the change with its custom resources where the cluster has them.

    A manifest does not say whether its kind is cluster-wide, and `-n` names the namespace of the workloads,
    which is seldom that of Argo CD.
    """
    if not any(key.is_custom for key in (*change.manifests, *(change.base or ()))):
        return change
    read = {Key.of(item) for item in snapshot.all(CustomResource)}
    owners = (o for item in snapshot.objects if not item.namespace for o in item.metadata.owner_references)
    cluster_wide = {key.type for key in read if not key.namespace}
    cluster_wide |= {(group_of(owner.api_version), owner.kind) for owner in owners}
    homes = {(key.type, key.name): key for key in sorted(read) if key.type in (APPLICATION, APPLICATION_SET)}

    def placed(each: Manifest) -> Manifest:
        key = each.key
        if key.type in cluster_wide:
            key = key._replace(namespace="")
        elif key not in read and not dict_at(each.body, "metadata").get("namespace"):
            key = homes.get((key.type, key.name), key)
        return each if key == each.key else replace(each, key=key, namespace_guessed=False)

    def all_placed(manifests: dict[Key, Manifest]) -> dict[Key, Manifest]:
        return {each.key: each for each in map(placed, manifests.values())}

    return ChangeSet(all_placed(change.manifests), None if change.base is None else all_placed(change.base))


def holds_data(workload: Workload) -> bool:
    return bool(workload.claim_specs) or any(v.ephemeral is not None for v in workload.template.volumes or ())


def blank(key: Key, action: Action, manifest: Manifest | None) -> ObjectChange:
    accepted = manifest is not None and str(manifest.annotations.get(ACCEPT_ANNOTATION)).lower() == "true"
    return ObjectChange(key.kind, key.namespace, key.name, action, accepted=accepted)
