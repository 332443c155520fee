"""Finds all that is deleted with an object: what it owns, contains, defines or deploys, recursively."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from reconciler.controllers import gitops, pruning
from reconciler.controllers.garbage import claims_going_with, is_gone
from reconciler.model import kinds
from reconciler.model.deployers import APPLICATION_SET, DEPLOYERS
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.meta import Object
from reconciler.model.pod import Pod
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.previews.check.scene import Scene


@dataclass
class Collected:
    # The deleted objects. The value is None for one that was not read.
    objects: dict[Key, Object | None] = field(default_factory=dict)
    # The objects that a deployer would have deleted if they had no keep mark.
    spared: list[Key] = field(default_factory=list)

    @property
    def pods(self) -> list[Pod]:
        return [item for item in self.objects.values() if isinstance(item, Pod)]

    @property
    def claims(self) -> list[Claim]:
        return [item for item in self.objects.values() if isinstance(item, Claim)]

    @property
    def workloads(self) -> list[Workload]:
        return [item for item in self.objects.values() if isinstance(item, Workload)]


class Cascade:
    """Tracks all deletions of one change.

    An object with several owners is deleted with the last of them, and no object is counted twice.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene, self._snapshot = scene, scene.snapshot
        self.gone: set[Key] = set()
        self.uninstalled: set[Key] = set()
        self._gone_uids: set[str] = set()

    def delete(self, keys: Iterable[Key]) -> Collected:
        collected = Collected()
        self._take(((key, self._scene.live(key)) for key in keys), collected)
        return collected

    def uninstall(self, deployer: Key) -> Collected:
        """Delete what the deployer deploys, and leave the deployer itself."""
        collected = Collected()
        self.uninstalled.add(deployer)
        self._take(list(self._members(deployer, collected)), collected)
        return collected

    def _take(self, roots: Iterable[tuple[Key, Object | None]], collected: Collected) -> None:
        waiting = list(roots)
        for key, item in waiting:
            if key not in self.gone:
                self.gone.add(key)
                collected.objects[key] = item
                waiting += self._below(key, item, collected)
        for claim in claims_going_with(self._snapshot, collected.pods):
            if (key := Key.of(claim)) not in self.gone:
                self.gone.add(key)
                collected.objects[key] = claim

    def _below(
        self, key: Key, item: Object | None, collected: Collected
    ) -> Iterator[tuple[Key, Object | None]]:
        scene, snapshot = self._scene, self._snapshot
        uids = {item.uid} if item else scene.named_owners.get(key, set())
        self._gone_uids |= uids
        for uid in sorted(uids):
            for each in (*snapshot.dependents(uid), *snapshot.claims_owned_by(uid)):
                if self._has_no_owner_left(each):
                    yield Key.of(each), each
        if key.known_kind == kinds.NAMESPACE:
            yield from ((Key.of(each), each) for each in snapshot.objects_in(key.name))
            yield from ((each, None) for each in scene.unread_keys if each.namespace == key.name)
        elif key.type == DEFINITION:
            known = (*scene.chains.objects, *scene.unread_keys)
            yield from ((each, scene.live(each)) for each in known if key.defines(each))
        elif key.type == APPLICATION_SET:
            yield from ((each, scene.live(each)) for each in scene.rendered_by.get(key, ()))
        elif key.type in DEPLOYERS and gitops.on_deletion(key, scene.current(key)) == "deletes":
            yield from self._members(key, collected)

    def _members(self, deployer: Key, collected: Collected) -> Iterator[tuple[Key, Object | None]]:
        declared = self._scene.rendered_by.get(deployer, ())
        unread = (key for key in declared if key.known_kind is None and self._scene.live(key) is None)
        for key in dict.fromkeys((*self._scene.chains.deployed.members_of(deployer), *unread)):
            live = self._scene.live(key)
            # A keep mark counts only on the live object, because that is where the tool looks.
            whole = self._scene.whole(live) if live else {}
            if pruning.survives_its_deployer(key, whole, self._scene.change.former(key), deployer):
                collected.spared.append(key)
            else:
                yield key, live

    def _has_no_owner_left(self, item: Object) -> bool:
        return all(
            owner.uid in self._gone_uids or is_gone(self._snapshot, item.namespace, owner)
            for owner in item.metadata.owner_references
        )
