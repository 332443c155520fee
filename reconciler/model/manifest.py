"""Whole manifests, for the length of one check. They hold environment values, so no Snapshot has them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from reconciler.model import kinds
from reconciler.model.autoscaler import KEDA_PAUSED_REPLICAS, Autoscaler
from reconciler.model.claim_mentions import at
from reconciler.model.keys import Key
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, group_of
from reconciler.model.workload import Workload

Json = dict[str, Any]

# The kinds whose manifests are merged with the live object.
COMPARED = (*kinds.SCALABLE, kinds.DAEMON_SET, kinds.CLAIM)


@dataclass(frozen=True)
class Manifest:
    key: Key
    api_version: str
    body: Json = field(repr=False)
    # As the model has it, for the kinds that a check looks into.
    model: Object | None = None
    # Neither it nor the caller named its namespace.
    namespace_guessed: bool = False

    @property
    def annotations(self) -> Json:
        return dict_at(self.body, "metadata", "annotations")


class Ceiling(NamedTuple):
    """The most replicas that an autoscaler's manifest leaves a workload."""

    replicas: int
    autoscaler: Manifest


@dataclass(frozen=True)
class ChangeSet:
    manifests: dict[Key, Manifest]
    # None where no base was given.
    base: dict[Key, Manifest] | None = None

    @cached_property
    def removed(self) -> list[Manifest]:
        return [old for key, old in sorted((self.base or {}).items()) if key not in self.manifests]

    @cached_property
    def compared(self) -> list[Manifest]:
        return [each for key, each in sorted(self.manifests.items()) if key.known_kind in COMPARED]

    @cached_property
    def opaque(self) -> list[Manifest]:
        """The custom resources that may have changed."""
        custom = (each for key, each in sorted(self.manifests.items()) if key.is_custom and key.namespace)
        return [each for each in custom if not (old := self.former(each.key)) or old.body != each.body]

    @cached_property
    def ceilings(self) -> dict[Key, Ceiling]:
        found = {}
        for each in self.manifests.values():
            if isinstance(scaler := each.model, Autoscaler):
                fixed = scaler.metadata.annotations.get(KEDA_PAUSED_REPLICAS, "") if scaler.is_keda else ""
                size = int(fixed) if fixed.isdecimal() and len(fixed) < 10 else scaler.max_replicas
                group = group_of(scaler.target.api_version or "apps/v1")
                key = Key(group, scaler.target.kind, each.key.namespace, scaler.target.name)
                if key.known_kind in kinds.SCALABLE:
                    found[key] = Ceiling(size, each)
        return found

    def former(self, key: Key) -> Manifest | None:
        return (self.base or {}).get(key)

    @cached_property
    def reads(self) -> dict[str, set[Kind]]:
        """The namespaces concerned, and what a check must read in each."""
        needed: dict[str, set[Kind]] = defaultdict(lambda: {kinds.CLAIM, kinds.POD})
        for key in (*(each.key for each in self.compared), *self.ceilings):
            needed[key.namespace].update(_with_replica_sets(key.known_kind))
        for each in (*self.removed, *self.opaque, *filter(may_be_recreated, self.manifests.values())):
            if namespace := each.key.name if each.key.known_kind == kinds.NAMESPACE else each.key.namespace:
                needed[namespace].update(kinds.WORKLOADS)
        return dict(needed)


def _with_replica_sets(kind: Kind | None) -> Iterator[Kind]:
    if kind:
        yield kind
    if kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET):
        yield kinds.REPLICA_SET


def listed_in(annotations: Json, name: str) -> set[str]:
    return {word.strip() for word in str(annotations.get(name) or "").split(",")} - {""}


ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
FLUX_FORCE = "kustomize.toolkit.fluxcd.io/force"


def may_be_recreated(manifest: Manifest) -> bool:
    """It bears a mark under which its tool deletes it and makes it again."""
    marks = manifest.annotations.keys() | dict_at(manifest.body, "metadata", "labels").keys()
    forced = "Force=true" in listed_in(manifest.annotations, ARGO_OPTIONS)
    marked = forced or not marks.isdisjoint((HELM_HOOK, ARGO_HOOK, FLUX_FORCE))
    return marked and manifest.key.known_kind in (*COMPARED, kinds.NAMESPACE)


class Originals:
    """The JSON that some objects of a snapshot were decoded from. It is parsed only when asked for."""

    def __init__(self) -> None:
        self._data: dict[tuple[str, str, str], bytes | msgspec.Raw] = {}

    def keep(self, item: Object, data: bytes | msgspec.Raw) -> None:
        self._data[self._key(item)] = data

    def of(self, item: Object) -> Json | None:
        data = self._data.get(self._key(item))
        return None if data is None else msgspec.json.decode(data, type=Json)

    @staticmethod
    def _key(item: Object) -> tuple[str, str, str]:
        """A dump may hold an object twice."""
        version = item.api_version if isinstance(item, Workload) else ""
        return item.uid, item.metadata.resource_version, version


def dict_at(value: Any, *path: str) -> Json:
    found = at(value, *path)
    return found if isinstance(found, dict) else {}
