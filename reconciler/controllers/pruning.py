"""An object that leaves Git: whether its tool deletes it, and what the garbage collector takes after it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from reconciler.controllers.apply.tools import HELM_MANAGERS, HELM_RELEASE, entries_of
from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.keys import Key
from reconciler.model.manifest import (
    ARGO_HOOK,
    ARGO_OPTIONS,
    FLUX_FORCE,
    HELM_HOOK,
    Json,
    Manifest,
    dict_at,
    listed_in,
)
from reconciler.model.meta import Object, Owner, group_of
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload

HELM, ARGO, FLUX = "Helm", "Argo CD", "Flux"
_FLUX = "kustomize.toolkit.fluxcd.io"
# The annotation that stops each tool from deleting an object.
KEEP_MARKS = {
    HELM: ("helm.sh/resource-policy", "keep"),
    # Helm's mark and `Delete=false` count only when the Application is deleted. `Prune=confirm` only waits.
    ARGO: (ARGO_OPTIONS, "Prune=false"),
    FLUX: (f"{_FLUX}/prune", "disabled"),
}
_FLUX_KEEPS = (KEEP_MARKS[FLUX], (f"{_FLUX}/reconcile", "disabled"), (f"{_FLUX}/ssa", "ignore"))


def _marks(item: Json) -> tuple[Json, Json]:
    return dict_at(item, "metadata", "labels"), dict_at(item, "metadata", "annotations")


def tools_of(live: Json) -> list[str]:
    """Those that show on it as its deployer."""
    labels, annotations = _marks(live)
    keys, managers = labels.keys() | annotations.keys(), [entry.manager for entry in entries_of(live)]
    signs = {
        HELM: HELM_RELEASE in keys or any(name in HELM_MANAGERS for name in managers),
        ARGO: not keys.isdisjoint(("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"))
        or any(name.startswith("argocd") for name in managers),
        FLUX: f"{_FLUX}/name" in keys or "kustomize-controller" in managers,
    }
    return [tool for tool, shows in signs.items() if shows]


def heeded_by(live: Json) -> list[str]:
    """The tools that would leave it. Each goes by the live object, and by its own mark alone."""
    annotations = dict_at(live, "metadata", "annotations")
    hooked = HELM_HOOK in annotations
    leaves = {
        HELM: hooked or annotations.get(KEEP_MARKS[HELM][0]) == KEEP_MARKS[HELM][1],
        ARGO: hooked
        or ARGO_HOOK in annotations
        or KEEP_MARKS[ARGO][1] in listed_in(annotations, ARGO_OPTIONS),
        FLUX: any(str(each.get(key)).lower() == word for key, word in _FLUX_KEEPS for each in _marks(live)),
    }
    return [tool for tool, does in leaves.items() if does]


def is_kept(live: Json) -> bool:
    heeding = heeded_by(live)
    return bool(heeding) and set(tools_of(live)) <= set(heeding)


def why_recreated(manifest: Manifest, live: Json, *, changed: bool, refused: bool) -> str:
    """Why its tool deletes it and makes it again. Empty if it does not."""
    labels, annotations = _marks(manifest.body)
    events, argo = listed_in(annotations, HELM_HOOK), ARGO in tools_of(live)
    # Argo CD cannot tell an install from an upgrade, and runs the hooks of both.
    at_each = {"pre-upgrade", "post-upgrade", *(("pre-install", "post-install") if argo else ())}
    if events & at_each:
        policies = listed_in(annotations, "helm.sh/hook-delete-policy")
        if not policies or "before-hook-creation" in policies:
            return "It is a Helm hook, which is deleted and made again at each upgrade."
    if listed_in(annotations, ARGO_HOOK) & {"PreSync", "Sync", "PostSync"}:
        return "It is an Argo CD hook, which is deleted and made again at each sync."
    options = listed_in(annotations, ARGO_OPTIONS)
    if "Force=true" in options and (refused or (changed and "Replace=true" in options)):
        return "Under Force=true, Argo CD deletes it and makes it again."
    if refused and any(str(each.get(FLUX_FORCE)).lower() == "enabled" for each in (labels, annotations)):
        return "As it is marked for force, Flux deletes it and makes it again."
    return ""


@dataclass
class Collected:
    pods: list[Pod] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    workloads: list[Workload] = field(default_factory=list)


class Owners:
    """The owner references of some namespaces, which also name owners of kinds that are not read."""

    def __init__(self, snapshot: Snapshot, namespaces: Iterable[str]) -> None:
        self.snapshot = snapshot
        self.uids: dict[Key, set[str]] = defaultdict(set)
        self.dependents: dict[str, list[Object]] = defaultdict(list)
        self.in_namespace: dict[str, list[Object]] = {namespace: [] for namespace in namespaces}
        for model in (Workload, CustomResource, Pod, Claim):
            for item in snapshot.all(model):
                if item.namespace in self.in_namespace:
                    self.in_namespace[item.namespace].append(item)
                    for owner in item.metadata.owner_references:
                        key = Key(group_of(owner.api_version), owner.kind, item.namespace, owner.name)
                        self.uids[key].add(owner.uid)
                        self.dependents[owner.uid].append(item)


class Collector:
    """Deletes one object after another. An object with several owners goes with the last of them."""

    def __init__(self, owners: Owners) -> None:
        self._owners, self._snapshot = owners, owners.snapshot
        self._gone: set[str] = set()

    def delete(self, key: Key, live: Object | None) -> Collected:
        if key.known_kind == kinds.NAMESPACE:
            roots = self._owners.in_namespace.get(key.name, [])
        else:
            roots = [live] if live else []
        taken = list(self._take(roots))
        waiting = [item.uid for item in taken] if live else list(self._owners.uids.get(key, ()))
        self._gone.update(waiting)
        while waiting:
            dependents = self._owners.dependents.get(waiting.pop(), [])
            orphans = (d for d in dependents if all(map(self._has_gone, d.metadata.owner_references)))
            for item in self._take(orphans):
                taken.append(item)
                waiting.append(item.uid)
        pods = [item for item in taken if isinstance(item, Pod)]
        taken += self._take(claims_going_with(self._snapshot, pods))
        claims = [item for item in taken if isinstance(item, Claim)]
        return Collected(pods, claims, [item for item in taken if isinstance(item, Workload)])

    def _take(self, items: Iterable[Object]) -> Iterator[Object]:
        for item in items:
            if item.uid not in self._gone:
                self._gone.add(item.uid)
                yield item

    def _has_gone(self, owner: Owner) -> bool:
        read = kinds.kind_of(owner.api_version, owner.kind) in (kinds.POD, *kinds.WORKLOADS)
        return owner.uid in self._gone or (read and owner.uid not in self._snapshot.by_uid)
