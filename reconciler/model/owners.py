"""Finds the team that owns an object: from its own labels, else its workload's, else its namespace's."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.model.meta import Meta, Object
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload

# A long real chain has four links: pod, ReplicaSet, Deployment and operator's resource. The limit stops
# loops.
_MOST_CONTROLLERS = 8


class Ownership(NamedTuple):
    """The owner that each source names.

    They are kept apart, since one source may be deleted before another.
    """

    by_object: str = ""
    by_workload: str = ""
    by_namespace: str = ""
    # The topmost workload's kind and name, such as `StatefulSet db`.
    workload: str = ""

    @property
    def owner(self) -> str:
        return self.by_object or self.by_workload or self.by_namespace


class Owners:
    def __init__(self, snapshot: Snapshot, keys: Sequence[str]) -> None:
        self._snapshot, self._keys = snapshot, keys
        self._chains: dict[str, tuple[str, str]] = {}

    def of(self, item: Object, known: Ownership) -> Ownership:
        """Return the object's ownership.

        `known`, from an earlier read, fills in for sources deleted since.
        """
        if isinstance(item, Volume):
            return self._of_volume(item, known)
        workload = self._workload_of(item)
        by_workload, title = self._chain(workload) if workload else (known.by_workload, known.workload)
        by_namespace = self._of_namespace(item.namespace, known)
        return Ownership(self._named(item.metadata), by_workload, by_namespace, title)

    def _of_volume(self, volume: Volume, known: Ownership) -> Ownership:
        if claim := self._snapshot.claim_of(volume):
            of_claim = self.of(claim, known)
            return of_claim._replace(by_object=own) if (own := self._named(volume.metadata)) else of_claim
        by_object = self._named(volume.metadata) or known.by_object
        if not by_object and (note := volume.retention):
            by_object = self._named(note.claim_metadata)
        by_namespace = self._of_namespace(volume.claim_namespace, known)
        return known._replace(by_object=by_object, by_namespace=by_namespace)

    def _of_namespace(self, name: str, known: Ownership) -> str:
        namespace = self._snapshot.namespaces.get(name)
        return self._named(namespace.metadata) if namespace else known.by_namespace

    def _named(self, meta: Meta) -> str:
        for key in self._keys:
            if name := meta.labels.get(key):
                return name
            if key in meta.annotations and (words := meta.annotations[key].split()):
                return " ".join(words)
        return ""

    def _controller(self, item: Object) -> Object | None:
        references = item.metadata.owner_references
        owner = item.controller or (references[0] if references else None)
        return self._snapshot.by_uid.get(owner.uid) if owner and owner.uid else None

    def _workload_of(self, item: Object) -> Object | None:
        if controller := self._controller(item):
            return controller
        if not isinstance(item, Claim):
            return item if isinstance(item, Workload) else None
        place = item.namespace, item.name
        if users := self._snapshot.workloads_naming(*place) or self._snapshot.sets_by_prefix(*place):
            return users[-1]
        pods = self._snapshot.pods_using(item)
        return next(filter(None, map(self._controller, pods)), None)

    def _chain(self, first: Object) -> tuple[str, str]:
        """Return the first team that the object or its controllers name, and the topmost one's title."""
        key = first.uid or str(first.ref)
        if key not in self._chains:
            chain = [first]
            while len(chain) < _MOST_CONTROLLERS and (above := self._controller(chain[-1])):
                chain.append(above)
            named = (self._named(each.metadata) for each in chain)
            self._chains[key] = next(filter(None, named), ""), f"{chain[-1].ref.kind} {chain[-1].name}"
        return self._chains[key]
