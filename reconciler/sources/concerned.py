"""Reads the part of a live cluster that is needed to check a change to manifests.

A change to workloads and PVCs needs their namespaces, the PVs, and the deployers (Argo CD or Flux objects)
that their labels and annotations name. A change to a deployer, an operator's resource, a CRD or a namespace
may affect a PVC anywhere, so then the whole cluster is read.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
from msgspec.structs import replace

from reconciler.controllers.bystanders import is_bystander
from reconciler.controllers.gitops import inputs_of, provided_by
from reconciler.controllers.pruning import force_on
from reconciler.model import deployers, kinds
from reconciler.model.decode import ListMeta, decode_page
from reconciler.model.keys import CSI_DRIVER, DEFINITION, STORAGE_CLASS, Key
from reconciler.model.kinds import Kind
from reconciler.model.manifest import COMPARED, ChangeSet, Json, Originals
from reconciler.model.meta import Object, group_of
from reconciler.model.pod import REVISION_LABEL, Pod
from reconciler.model.snapshot import ALL_NAMESPACES, SOME_NAMESPACES, Confines, Coverage, Snapshot, Unread
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.sources.connection import Connection, Query
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import ClusterError, Unreachable, ends_the_read
from reconciler.sources.listing import list_with
from reconciler.sources.survey import custom_kinds_served

LISTS_AT_ONCE = 3
# With more deployers of a kind than this to look up, the kind is listed.
MOST_BY_NAME = 5

_APPLICATIONS, _, _KUSTOMIZATIONS, _RELEASES = deployers.DEPLOYER_KINDS

# A kind, a namespace or "" for all, and a name or "" for all.
_List = tuple[Kind, str, str]


class _Page(msgspec.Struct):
    items: list[msgspec.Raw] | None


def read_concerned(connection: Connection, change: ChangeSet) -> tuple[Snapshot, Originals]:
    """Return a snapshot of what the change concerns, and the original JSON of the objects to compare.

    A kind counts as read if it was read wherever this change needs it, so the snapshot is valid only for this
    check. Raise ClusterError if the cluster cannot be reached, trusted or signed in to.
    """
    reader = _Reader(connection, change)
    try:
        reader.read()
    finally:
        reader.pool.shutdown(cancel_futures=True)
    return Snapshot(reader.objects.values(), reader.coverage()), reader.originals


def _reaches_far(change: ChangeSet) -> bool:
    for each in change.touched:
        key = each.key
        if key.type in (DEFINITION, CSI_DRIVER) or key.known_kind == kinds.NAMESPACE:
            old = change.former(key)
            if key in change.going or (old and old.body.get("spec") != each.body.get("spec")):
                return True
        elif key.is_custom and not is_bystander(key):
            return True
    return False


class _Reader:
    def __init__(self, connection: Connection, change: ChangeSet) -> None:
        self._connection, self._change = connection, change
        self._discovery = Discovery(connection)
        self.pool = ThreadPoolExecutor(LISTS_AT_ONCE)
        self.originals = Originals()
        self.objects: dict[str, Object] = {}
        self._asked: set[Kind] = set()
        self._failed: dict[Kind, str] = {}
        self._silent: list[str] = []
        self._everywhere = False
        self._named = {*change.manifests, *(change.base or ())}
        self._whole = {key.type for key in self._named} | {*deployers.DEPLOYERS, STORAGE_CLASS}
        self._whole |= {
            (kind.group, kind.name) for kind in (*COMPARED, kinds.REVISION) if kind != kinds.CLAIM
        }
        self._whole.discard(("", kinds.POD.name))
        self._versions = {(m.key.known_kind, m.key.namespace): m.api_version for m in change.compared}

    def read(self) -> None:
        change = self._change
        if _reaches_far(change) or self._feeds_a_deployer():
            self._read_everywhere()
        if not self._everywhere:
            # The PVs are listed first, because their pages must be fetched one after another.
            with_volumes = change.reads or any(key.known_kind == kinds.VOLUME for key in change.manifests)
            near = [
                (k, place, "") for place, needed in change.reads.items() for k in kinds.KNOWN if k in needed
            ]
            places = (key.name for key in self._named if key.known_kind == kinds.NAMESPACE)
            named = [(kinds.NAMESPACE, "", name) for name in places if name in change.reads]
            self._list([*[(kinds.VOLUME, "", "")] * bool(with_volumes), *near, *named])
            self._list(self._deployers_by_mark())
            if self._is_forced():
                # Under a force option any object may be deleted, together with what it owns.
                self._list((kind, place, "") for place in change.reads for kind in kinds.WORKLOADS)
        if any(self._grows(item) for item in self.objects.values() if isinstance(item, Claim)):
            self._list([(deployers.CLASS_KIND, "", "")])
            # Failing to read StorageClasses hides no data loss. The check reports it for each PVC that grows.
            self._failed.pop(deployers.CLASS_KIND, None)
        objects = list(self.objects.values())
        self._list((kinds.REVISION, place, "") for place in set(_mid_update(objects)) & change.reads.keys())
        # Nodes are needed to rank the pods of a CloneSet with spread constraints, and to locate local disks.
        sets = (item for item in objects if isinstance(item, Workload) and item.kind == "CloneSet")
        pinned = self._everywhere and any(isinstance(v, Volume) and v.spec.node_affinity for v in objects)
        if pinned or any(each.template.topology_spread_constraints for each in sets):
            self._list([(kinds.NODE, "", "")])

    def _bodies(self) -> list[tuple[Key, Json]]:
        """Return the manifests of the change, their live objects, and the deployers read so far."""
        keyed = ((Key.of(item), item) for item in self.objects.values() if not isinstance(item, Pod | Volume))
        wanted = ((key, item) for key, item in keyed if key in self._named or key.type in deployers.DEPLOYERS)
        live = [(key, self.originals.of(item) or {}) for key, item in wanted]
        return [*live, *((key, each.body) for key, each in self._change.manifests.items())]

    def _is_forced(self) -> bool:
        return any(force_on(body, {}, [(key, body)]).on_refusal for key, body in self._bodies())

    def _grows(self, claim: Claim) -> bool:
        given = self._change.manifests.get(Key.of(claim))
        return bool(given and isinstance(given.model, Claim) and given.model.requested > claim.requested)

    def _feeds_a_deployer(self) -> bool:
        """Return whether Flux renders from a source, a ConfigMap or a Secret that the change touches."""
        inputs = set(filter(None, map(provided_by, (*self._change.edited, *self._change.removed))))
        if not inputs:
            return False
        # A Flux source may be used from any namespace, but a ConfigMap or a Secret only from its own.
        places = {"" if key.group else key.namespace for key in inputs}
        places = {""} if "" in places or len(places) > MOST_BY_NAME else places
        self._list((kind, place, "") for kind in (_KUSTOMIZATIONS, _RELEASES) for place in sorted(places))
        fed = (each for each in self._bodies() if each[0].type in deployers.DEPLOYERS)
        return any(not inputs.isdisjoint(inputs_of(*each)) for each in fed)

    def _read_everywhere(self) -> None:
        self._list([(kinds.CLAIM, "", "")])
        if self._failed.pop(kinds.CLAIM, None):
            # The credentials cover only some namespaces. The check then reports what it could not see.
            return
        self._everywhere = True
        served, self._silent = custom_kinds_served(self._discovery, self._discovery.groups)
        types = ((each.kind, Key(each.kind.group, each.kind.name, "", "")) for each in served)
        custom = [kind for kind, key in types if key.is_custom and not is_bystander(key)]
        others = (kinds.VOLUME, *kinds.WORKLOADS, *custom, deployers.DRIVER_KIND, kinds.POD, kinds.NAMESPACE)
        self._list((kind, "", "") for kind in others)
        # Those lists came in the server's preferred version. List Kruise's kinds again in the manifests'.
        self._list(
            (kind, place, "") for kind, place in self._versions if kind and kind.group == "apps.kruise.io"
        )
        # Get CRDs by name, since a list of them all includes their schemas and runs to tens of megabytes.
        owners = (owner for item in self.objects.values() for owner in item.metadata.owner_references)
        in_use = {(group_of(owner.api_version), owner.kind) for owner in owners}
        in_use |= {Key.of(item).type for item in self.objects.values() if not isinstance(item, Pod)}
        names = {each.kind.key for each in served if (each.kind.group, each.kind.name) in in_use}
        names |= {each.key.name for each in self._change.touched if each.key.type == DEFINITION}
        self._list((deployers.DEFINITION_KIND, "", name) for name in sorted(names))

    def _deployers_by_mark(self) -> Iterator[_List]:
        """Yield the lists that fetch the deployers named on the change's live objects.

        The deployers' options say how those objects are applied and pruned.
        """
        names: dict[Kind, set[str]] = {kind: set() for kind in (_APPLICATIONS, _KUSTOMIZATIONS, _RELEASES)}
        for item in self.objects.values():
            if not isinstance(item, Pod | Volume) and (key := Key.of(item)) in self._named:
                marks = item.metadata.labels | item.metadata.annotations
                tracked = deployers.argo_mark(key, marks) or marks.get(deployers.INSTANCE_LABEL, "")
                names[_APPLICATIONS].add(tracked.rpartition("_")[2])
                for kind in (_KUSTOMIZATIONS, _RELEASES):
                    names[kind].add(marks.get(f"{kind.group}/name", ""))
        for kind, found in names.items():
            wanted = sorted(found - {""})
            yield from ((kind, "", name) for name in (wanted if len(wanted) <= MOST_BY_NAME else [""]))

    def _list(self, lists: Iterable[_List]) -> None:
        jobs = [partial(self._listed, *each) for each in lists]
        for found in self.pool.map(lambda job: job(), jobs):
            self.objects |= {item.metadata.uid: item for item in found}

    def _listed(self, kind: Kind, namespace: str, name: str) -> list[Object]:
        self._asked.add(kind)
        # Ask in the manifest's API version, so that the server converts the object as it will when applying.
        version = self._versions.get((kind, namespace), "").rpartition("/")[2]
        decode = self._keeping if (kind.group, kind.name) in self._whole else decode_page
        query: dict[str, Query] = {"fieldSelector": f"metadata.name={name}"} if name else {}
        try:
            served = self._discovery.find(replace(kind, versions=(version,)) if version else kind)
            if served is None:
                return []
            return list_with(decode, self._connection, kind, served.api_version, namespace, query).objects
        except ClusterError as error:
            if ends_the_read(error) or isinstance(error, Unreachable):
                raise
            self._failed[kind] = str(error).removesuffix(".")
            return []

    def _keeping(self, kind: Kind, api_version: str, body: bytes) -> tuple[list[Object], ListMeta]:
        objects, meta = decode_page(kind, api_version, body)
        for item, data in zip(objects, msgspec.json.decode(body, type=_Page).items or (), strict=True):
            self.originals.keep(item, data)
        return objects, meta

    def coverage(self) -> Coverage:
        def scope(kind: Kind) -> str:
            return SOME_NAMESPACES if kind.namespaced and not self._everywhere else ALL_NAMESPACES

        failed = {kind.key: reason for kind, reason in self._failed.items()}
        custom = {kind.key for kind in self._failed if kind not in kinds.KNOWN}
        return Coverage(
            read={kind.key: scope(kind) for kind in self._asked if kind.key not in failed},
            unread=tuple(Unread(*each) for each in sorted(failed.items())),
            unlisted=(*sorted(custom), *(f"*.{group}" for group in self._silent)),
            clock_skew=self._connection.clock_skew,
            confines=Confines(frozenset(self._change.reads), frozenset()),
        )


def _mid_update(objects: list[Object]) -> Iterator[str]:
    """Yield the namespaces whose ControllerRevisions are needed, because a set there may be mid-update."""
    sets = {each.uid: each for each in objects if isinstance(each, Workload) and each.status.update_revision}
    yield from (each.namespace for each in sets.values() if not each.caught_up)
    for pod in objects:
        if isinstance(pod, Pod) and (owner := pod.controller) and owner.uid in sets:
            revision = pod.metadata.labels.get(REVISION_LABEL, "-")
            if not sets[owner.uid].status.update_revision.endswith(revision):
                yield pod.namespace
