"""Finds the Argo CD Application, Kustomization, HelmRelease or Helm release that deploys an object."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from reconciler.model import deployers
from reconciler.model.custom import CustomResource
from reconciler.model.deployers import APPLICATION, HELM_RELEASE, KUSTOMIZATION
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.meta import Object
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim


class Deployed:
    def __init__(self, snapshot: Snapshot, objects: Mapping[Key, Object]) -> None:
        self._snapshot, self._objects = snapshot, objects
        self._deployers = {
            key: item
            for key, item in objects.items()
            if isinstance(item, CustomResource) and (key.type in deployers.DEPLOYERS or item.inventory)
        }
        self.listed_by: dict[Key, list[Key]] = defaultdict(list)
        for key, deployer in self._deployers.items():
            # The inventory of another cluster may have the same names as this one.
            for member in () if deployer.remote else deployer.inventory:
                self.listed_by[member].append(key)

    def by(self, key: Key, item: Object | None) -> list[Key]:
        """Return the object's deployers. One that is known only from a label or annotation may be unread."""
        marked = list(self._marked(key, item)) if item else []
        # A deployer leaves an object alone once another deployer of the same tool has marked it.
        taken = {each.type for each in marked}
        listed = (each for each in self.listed_by.get(key, ()) if each.type not in taken)
        return list(dict.fromkeys((*listed, *marked)))

    def members_of(self, deployer: Key) -> list[Key]:
        """Return the objects in the deployer's inventory, and the objects read that have its mark."""
        return self._members.get(deployer, [])

    @cached_property
    def _members(self) -> dict[Key, list[Key]]:
        members = defaultdict(list)
        for key in sorted({*self._objects, *self.listed_by}):
            for deployer in self.by(key, self._objects.get(key)):
                members[deployer].append(key)
        return members

    def _marked(self, key: Key, item: Object) -> Iterator[Key]:
        marks = self._own_marks(item)
        if application := self._application(key, item, marks):
            yield application
        if kustomization := deployers.flux_mark(KUSTOMIZATION, marks):
            # Flux prunes only what its inventory lists. If the object is not listed, its labels are a copy.
            read = self._deployers.get(kustomization)
            if not (read and read.inventory) or key in read.inventory:
                yield kustomization
        release = deployers.helm_mark(key.namespace, marks)
        # Flux also labels the CRDs of a chart's crds/ folder, which are no part of the release.
        if (labelled := deployers.flux_mark(HELM_RELEASE, marks)) and (release or key.type != DEFINITION):
            yield labelled
        if release:
            yield release
            yield from self._installers.get(release, ())

    def _application(self, key: Key, item: Object, marks: dict[str, str]) -> Key | None:
        if name := deployers.argo_mark(key, marks):
            namespace, _, plain = name.rpartition("_")
            return self._applications.get(name, Key(*APPLICATION, namespace, plain))
        # Charts set this label too, so it counts only if the Application's inventory, if any, agrees.
        named = self._applications.get(marks.get(deployers.INSTANCE_LABEL, ""))
        if named is None or item.metadata.owner_references or deployers.ARGO_ID in marks:
            return None
        deployer = self._deployers[named]
        return named if not deployer.inventory or key in deployer.inventory else None

    def _own_marks(self, item: Object) -> dict[str, str]:
        """Return the object's labels and annotations, without those that it may have inherited."""
        marks = item.metadata.labels | item.metadata.annotations
        if isinstance(item, Claim) and self._snapshot.sets_by_prefix(item.namespace, item.name):
            # A set copies its selector onto its PVCs.
            marks.pop(deployers.INSTANCE_LABEL, None)
        for owner in item.metadata.owner_references:
            if maker := self._snapshot.by_uid.get(owner.uid):
                for name, _ in (maker.metadata.labels | maker.metadata.annotations).items() & marks.items():
                    del marks[name]
        return marks

    @cached_property
    def _applications(self) -> dict[str, Key]:
        """Return Argo CD's Applications by both forms that its marks use: `name` and `namespace_name`."""
        applications = (key for key in self._deployers if key.type == APPLICATION)
        return {name: key for key in applications for name in (key.name, f"{key.namespace}_{key.name}")}

    @cached_property
    def _installers(self) -> dict[Key, list[Key]]:
        found = defaultdict(list)
        for key, deployer in self._deployers.items():
            if deployer.release and not deployer.remote:
                found[deployer.release].append(key)
        return found
