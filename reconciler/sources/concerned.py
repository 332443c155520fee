"""The part of a live cluster that a change concerns: its namespaces, and the PVs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.decode import ListMeta, decode_page
from reconciler.model.kinds import Kind
from reconciler.model.manifest import COMPARED, ChangeSet, Originals
from reconciler.model.meta import Object
from reconciler.model.pod import REVISION_LABEL, Pod
from reconciler.model.snapshot import ALL_NAMESPACES, Coverage, Snapshot, Unread
from reconciler.model.workload import Workload
from reconciler.sources.connection import Connection, Query
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import ClusterError, Unreachable, ends_the_read
from reconciler.sources.listing import list_with

LISTS_AT_ONCE = 3


class _Page(msgspec.Struct):
    items: list[msgspec.Raw] | None


def read_concerned(connection: Connection, change: ChangeSet) -> tuple[Snapshot, Originals]:
    """A kind counts as read if it was wherever the change needs it. So the snapshot is for that check alone.

    Raises ClusterError if the cluster cannot be reached, trusted or signed in to.
    """
    reader = _Reader(connection, change)
    pool = ThreadPoolExecutor(LISTS_AT_ONCE)
    try:
        # The PVs come in pages that must be asked for in turn, so they start first.
        parts = [
            pool.submit(reader.cluster_wide),
            *(pool.submit(reader.within, each) for each in change.reads),
        ]
        objects = [item for part in parts for item in part.result()]
    finally:
        pool.shutdown(cancel_futures=True)
    # Nodes matter only to how a CloneSet with spread constraints ranks its pods.
    sets = (item for item in objects if isinstance(item, Workload) and item.kind == "CloneSet")
    if any(each.template.topology_spread_constraints for each in sets):
        objects += reader.listed(kinds.NODE)
    return Snapshot(objects, reader.coverage()), reader.originals


class _Reader:
    def __init__(self, connection: Connection, change: ChangeSet) -> None:
        self._connection, self._change = connection, change
        self._discovery = Discovery(connection)
        self.originals = Originals()
        self._asked: set[Kind] = set()
        self._failed: dict[Kind, str] = {}
        named = [*change.removed, *change.manifests.values()]
        self._whole = {each.key.known_kind for each in named} & {kinds.CLAIM, kinds.NAMESPACE}
        self._whole |= {*COMPARED, kinds.REVISION} - {kinds.CLAIM}
        self._versions = {(m.key.known_kind, m.key.namespace): m.api_version for m in change.compared}

    def cluster_wide(self) -> list[Object]:
        manifests = self._change.manifests
        wanted = self._change.reads or any(key.known_kind == kinds.VOLUME for key in manifests)
        return self.listed(kinds.VOLUME) if wanted else []

    def within(self, namespace: str) -> list[Object]:
        needed = self._change.reads[namespace]
        found = [item for kind in kinds.KNOWN if kind in needed for item in self.listed(kind, namespace)]
        if any(_mid_update(found)):
            found += self.listed(kinds.REVISION, namespace)
        key = ("", kinds.NAMESPACE.name, "", namespace)
        if kinds.DAEMON_SET in needed and (key in self._change.manifests or key in (self._change.base or ())):
            found += self.listed(kinds.NAMESPACE, fieldSelector=f"metadata.name={namespace}")
        return found

    def listed(self, kind: Kind, namespace: str = "", **query: Query) -> list[Object]:
        self._asked.add(kind)
        # In the manifest's own version, so that the server converts the live object as it will to apply it.
        version = self._versions.get((kind, namespace), "").rpartition("/")[2]
        decode = self._keeping if kind in self._whole else decode_page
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
        read = {kind.key: ALL_NAMESPACES for kind in self._asked if kind not in self._failed}
        unread = tuple(Unread(kind.key, reason) for kind, reason in self._failed.items())
        return Coverage(read, unread, clock_skew=self._connection.clock_skew)


def _mid_update(objects: list[Object]) -> Iterator[bool]:
    """Otherwise each set's own template is that of its pods, and no ControllerRevision is needed."""
    sets = {each.uid: each for each in objects if isinstance(each, Workload) and each.status.update_revision}
    yield from (not each.caught_up for each in sets.values())
    for pod in objects:
        if isinstance(pod, Pod) and (owner := pod.controller) and owner.uid in sets:
            revision = pod.metadata.labels.get(REVISION_LABEL, "-")
            yield not sets[owner.uid].status.update_revision.endswith(revision)
