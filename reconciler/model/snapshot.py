"""The objects from one read of a cluster. A snapshot is immutable, and records what was read in full."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from copy import copy
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

import msgspec

from reconciler.model import kinds
from reconciler.model.custom import CustomResource, with_words_resolved
from reconciler.model.disks import Disks
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Owner
from reconciler.model.namespace import Namespace
from reconciler.model.node import Node
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.podgroup import PodGroup
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload

T = TypeVar("T", bound=Object)
K = TypeVar("K", bound=Hashable)

ALL_NAMESPACES = ""
# Stands for the namespaces in the read's `Confines`.
SOME_NAMESPACES = "(some)"


class Unread(msgspec.Struct, frozen=True):
    kind: str
    reason: str

    def __str__(self) -> str:
        return f"{self.kind} could not be read: {self.reason}"


class Skipped(msgspec.Struct, frozen=True, order=True):
    file: str
    # Why the file was skipped, worded to follow its name in a sentence.
    reason: str


class Confines(msgspec.Struct, frozen=True):
    """The limits of a read made for certain PVCs. It has only their PVs, so it cannot plan for others."""

    namespaces: frozenset[str]
    # The UIDs of those PVCs.
    claims: frozenset[str]


class Coverage(msgspec.Struct, frozen=True):
    """What a snapshot covers.

    A kind counts as read only if it is in `read`, so forgetting to record one withholds remedies.
    """

    # For each kind's key: the namespace that was read in full, or ALL_NAMESPACES.
    read: dict[str, str]
    unread: tuple[Unread, ...] = ()
    # A file may be incomplete. `assumed_empty` has the kinds that it lacks, which are taken to have no
    # objects.
    from_file: bool = False
    assumed_empty: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    # Custom kinds that are in no table. `unlisted` has those that cannot be listed, because it is forbidden
    # or their API group does not answer. `failed` has those whose list failed.
    unlisted: tuple[str, ...] = ()
    failed: tuple[Unread, ...] = ()
    # How far the API server's clock was ahead of ours. Zero for a file.
    clock_skew: timedelta = timedelta()
    # The kinds in `unread` and `failed` whose failure was temporary, so that another try may succeed.
    passing: tuple[Unread, ...] = ()
    confines: Confines | None = None


COMPLETE = Coverage({kind.key: ALL_NAMESPACES for kind in (*kinds.KNOWN, kinds.CUSTOM)})


def grouped(objects: Iterable[T], keys: Callable[[T], Iterable[K]]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in objects:
        for key in keys(item):
            groups[key].append(item)
    return dict(groups)


def sort_key(item: Object) -> str:
    """Return a key that sorts by namespace, name and UID.

    It is a string, which compares faster than a tuple.
    """
    meta = item.metadata
    return f"{meta.namespace}\0{meta.name}\0{meta.uid}"


def _resolved(objects: tuple[Object, ...]) -> tuple[Object, ...]:
    """Return the objects, with each custom resource's `words` matched against the names of the PVCs."""
    if not any(type(item) is CustomResource and item.words for item in objects):
        return objects
    claims = [item.metadata for item in objects if type(item) is Claim]
    keys = {hash(key): key for claim in claims for key in ((claim.namespace, claim.name), ("", claim.name))}
    return tuple(
        with_words_resolved(item, keys) if type(item) is CustomResource else item for item in objects
    )


class Snapshot:
    """The objects of one read, with indexes to look them up by.

    In an index that is a dict or a set, an object's keys must depend on that object alone. `memo.py` relies
    on this to tell which lookups a change affects.
    """

    # The UIDs of the PVs whose disks also contain another cluster's data. Only a Fleetkeeper server knows
    # these.
    shared_elsewhere: frozenset[str] = frozenset()

    def __init__(self, objects: Iterable[Object], coverage: Coverage) -> None:
        self.objects = _resolved(tuple(objects))
        self.coverage = coverage

    def with_shared_disks(self, volume_uids: frozenset[str]) -> "Snapshot":
        """Return the same snapshot, with these PVs marked as sharing their disks with another cluster."""
        if volume_uids == self.shared_elsewhere:
            return self
        wider = copy(self)
        wider.shared_elsewhere = volume_uids
        return wider

    def all(self, model: type[T]) -> list[T]:
        return self._by_type.get(model, [])  # type: ignore[return-value]

    def cluster_time(self, ours: datetime) -> datetime:
        """Return our time converted to the API server's clock. Objects' ages are counted from this."""
        return ours + self.coverage.clock_skew

    def gaps(self, needed: Iterable[Kind], namespace: str = ALL_NAMESPACES) -> list[Unread]:
        """Return each of these kinds that was not read in full for the namespace, with the reason."""
        reasons = {unread.kind: unread for unread in self.coverage.unread}
        confines = self.coverage.confines
        some = SOME_NAMESPACES if confines and namespace in confines.namespaces else namespace
        return [
            reasons.get(kind.key) or Unread(kind.key, "outside the scope of this read")
            for kind in needed
            if self.coverage.read.get(kind.key) not in (ALL_NAMESPACES, namespace, some)
        ]

    @cached_property
    def _by_type(self) -> dict[type, list[Object]]:
        index: dict[type, list[Object]] = defaultdict(list)
        for item in self.objects:
            index[type(item)].append(item)
        # A fixed order, so that no result depends on the order of the source.
        for items in index.values():
            items.sort(key=sort_key)
        return index

    @cached_property
    def by_uid(self) -> dict[str, Object]:
        return {item.metadata.uid: item for item in self.objects}

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.all(Node)}

    @cached_property
    def namespaces(self) -> dict[str, Namespace]:
        return {namespace.name: namespace for namespace in self.all(Namespace)}

    @cached_property
    def volumes(self) -> dict[str, Volume]:
        return {volume.name: volume for volume in self.all(Volume)}

    @cached_property
    def claims(self) -> dict[tuple[str, str], Claim]:
        return {(claim.namespace, claim.name): claim for claim in self.all(Claim)}

    @cached_property
    def pods(self) -> dict[tuple[str, str], Pod]:
        return {(pod.metadata.namespace, pod.metadata.name): pod for pod in self.all(Pod)}

    @cached_property
    def pod_groups(self) -> dict[tuple[str, str, str], PodGroup]:
        return {group.key: group for group in self.all(PodGroup)}

    @cached_property
    def workloads(self) -> dict[str, Workload]:
        return {workload.uid: workload for workload in self.all(Workload)}

    @cached_property
    def deleting_namespaces(self) -> set[str]:
        return {namespace.name for namespace in self.all(Namespace) if namespace.deleting}

    @cached_property
    def _pods_by_claim(self) -> dict[tuple[str, str], list[Pod]]:
        # Written out for speed: every scan builds this over all pods, and most of them have no PVC.
        index: dict[tuple[str, str], list[Pod]] = {}
        for pod in self.all(Pod):
            for volume in pod.spec.volumes or ():
                if source := volume.persistent_volume_claim:
                    name = source.claim_name
                elif volume.ephemeral is not None:
                    name = f"{pod.metadata.name}-{volume.name}"
                else:
                    continue
                pods = index.setdefault((pod.metadata.namespace, name), [])
                if not pods or pods[-1] is not pod:
                    pods.append(pod)
        return index

    @cached_property
    def _pods_by_node(self) -> dict[str, list[Pod]]:
        return grouped(self.all(Pod), lambda pod: (pod.spec.node_name,))

    @cached_property
    def _pods_by_controller(self) -> dict[str, list[Pod]]:
        index: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.all(Pod):
            for owner in pod.metadata.owner_references:
                if owner.controller:
                    index[owner.uid].append(pod)
                    break
        return index

    @cached_property
    def _workloads_by_controller(self) -> dict[str, list[Workload]]:
        return grouped(self.all(Workload), lambda item: (owner.uid,) if (owner := item.controller) else ())

    @cached_property
    def _dependents_by_owner(self) -> dict[str, list[Object]]:
        items = (item for item in self._in_order if type(item) is not Claim)
        return grouped(items, lambda item: [owner.uid for owner in item.metadata.owner_references])

    @cached_property
    def _in_order(self) -> list[Object]:
        return [item for model in sorted(self._by_type, key=str) for item in self._by_type[model]]

    @cached_property
    def _by_namespace(self) -> dict[str, list[Object]]:
        return grouped(self._in_order, lambda item: (item.metadata.namespace,))

    @cached_property
    def _claims_by_owner(self) -> dict[str, list[Claim]]:
        return grouped(self.all(Claim), lambda claim: {o.uid for o in claim.metadata.owner_references})

    @cached_property
    def _claims_by_instance(self) -> dict[tuple[str, str], list[Claim]]:
        labelled = (claim for claim in self.all(Claim) if claim.metadata.labels.get(INSTANCE_ID_LABEL))
        return grouped(labelled, lambda claim: [(claim.namespace, claim.metadata.labels[INSTANCE_ID_LABEL])])

    @cached_property
    def _claims_by_volume_name(self) -> dict[str, list[Claim]]:
        return grouped(self.all(Claim), lambda claim: (claim.spec.volume_name,))

    @cached_property
    def _claims_by_namespace(self) -> dict[str, list[Claim]]:
        return grouped(self.all(Claim), lambda claim: (claim.namespace,))

    @cached_property
    def _volume_snapshots(self) -> dict[tuple[str, str], list[CustomResource]]:
        taken = (each for each in self.all(CustomResource) if each.snapshot_of)
        return grouped(taken, lambda each: [(each.namespace, each.snapshot_of)])

    @cached_property
    def _sets_by_prefix(self) -> dict[tuple[str, str], list[Workload]]:
        sets = (each for each in self.all(Workload) if each.claim_specs)
        return grouped(sets, lambda each: [(each.namespace, prefix) for prefix in each.claim_prefixes])

    @cached_property
    def _workloads_by_claim(self) -> dict[tuple[str, str], list[Workload]]:
        return grouped(
            self.all(Workload), lambda w: {(w.namespace, name) for name in w.template.named_claims}
        )

    @cached_property
    def _disks(self) -> Disks:
        return Disks(self.all(Volume), self.all(Node))

    def pods_using(self, claim: Claim) -> list[Pod]:
        return self._pods_by_claim.get((claim.metadata.namespace, claim.metadata.name), [])

    def pods_naming(self, namespace: str, claim_name: str) -> list[Pod]:
        """Return the pods that name this PVC, whether or not the PVC exists."""
        return self._pods_by_claim.get((namespace, claim_name), [])

    def pods_on(self, node_name: str) -> list[Pod]:
        return self._pods_by_node.get(node_name, [])

    def pods_of(self, controller_uid: str) -> list[Pod]:
        return self._pods_by_controller.get(controller_uid, [])

    def workloads_of(self, controller_uid: str) -> list[Workload]:
        return self._workloads_by_controller.get(controller_uid, [])

    def workloads_naming(self, namespace: str, claim_name: str) -> list[Workload]:
        """Return the workloads whose pod template names this PVC, whether or not the PVC exists."""
        return self._workloads_by_claim.get((namespace, claim_name), [])

    def dependents(self, owner_uid: str) -> list[Object]:
        """Return the objects other than PVCs that have this owner, as their controller or not."""
        return self._dependents_by_owner.get(owner_uid, [])

    def objects_in(self, namespace: str) -> list[Object]:
        return self._by_namespace.get(namespace, [])

    def absent_owners(self, namespace: str) -> list[tuple[Object, Owner]]:
        """Return (object, owner) for each owner reference in the namespace whose owner is gone or unread."""
        named = ((item, o) for item in self.objects_in(namespace) for o in item.metadata.owner_references)
        return [(item, owner) for item, owner in named if owner.uid not in self.by_uid]

    def claims_in(self, namespace: str) -> list[Claim]:
        return self._claims_by_namespace.get(namespace, [])

    def claims_owned_by(self, owner_uid: str) -> list[Claim]:
        return self._claims_by_owner.get(owner_uid, [])

    def claims_of_instance(self, namespace: str, instance_id: str) -> list[Claim]:
        return self._claims_by_instance.get((namespace, instance_id), [])

    def sets_by_prefix(self, namespace: str, claim_name: str) -> list[Workload]:
        """Return the workloads whose PVC templates match this name, up to its last hyphen."""
        return self._sets_by_prefix.get((namespace, claim_name.rpartition("-")[0]), [])

    def claims_of(self, pod: Pod) -> list[Claim]:
        return [claim for name in pod.claim_names if (claim := self.claims.get((pod.namespace, name)))]

    def volume_snapshots_of(self, namespace: str, claim_name: str) -> list[CustomResource]:
        return self._volume_snapshots.get((namespace, claim_name), [])

    def volume_of(self, claim: Claim) -> Volume | None:
        volume = self.volumes.get(claim.spec.volume_name)
        return volume if volume and volume.bound_to(claim.uid) and not volume.object_deleted else None

    def volume_behind(self, uid: str) -> Volume | None:
        """Return the PV that has this UID, or the PV of the PVC that has it."""
        item = self.by_uid.get(uid)
        found = self.volume_of(item) if isinstance(item, Claim) else item
        return found if isinstance(found, Volume) else None

    def unbound_claims(self) -> list[Claim]:
        """Return the PVCs that have no PV in this read."""
        return [claim for claim in self.all(Claim) if self.volume_of(claim) is None]

    def others_on_disk(self, volume: Volume) -> list[Volume]:
        """Return the other PVs that lose data if this one is reclaimed."""
        return self._disks.lost_with(volume)

    def claims_asking_for(self, volume: Volume) -> list[Claim]:
        """Return the PVCs that name the PV, or that it is reserved for."""
        named = self._claims_by_volume_name.get(volume.name, [])
        reserved = self.claims.get((volume.claim_namespace, volume.reserved_for))
        return [*named, reserved] if reserved and not reserved.spec.volume_name else named

    def claim_of(self, volume: Volume) -> Claim | None:
        held = volume.spec.claim_ref
        claim = self.claims.get((held.namespace, held.name)) if held else None
        return claim if claim and volume.bound_to(claim.uid) and not volume.object_deleted else None

    def workload_of(self, item: Object) -> Workload | None:
        owner = item.controller
        return self.workloads.get(owner.uid) if owner else None
