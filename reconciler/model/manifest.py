"""Whole manifests, for the length of one check. They hold environment values, so no Snapshot has them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from reconciler.model import kinds
from reconciler.model.autoscaler import KEDA_PAUSED_REPLICAS, Autoscaler
from reconciler.model.claim_mentions import at, items
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, group_of
from reconciler.model.workload import Workload

Json = dict[str, Any]

# The kinds whose manifests are merged with the live object.
COMPARED = (*kinds.SCALABLE, kinds.DAEMON_SET, kinds.CLAIM)
RUNS = (kinds.JOB, kinds.CRON_JOB, kinds.POD)
_MAY_TAKE_CLAIMS = (*COMPARED, kinds.NAMESPACE)
_DELETES = re.compile(r"\bdelete\s[^;&|\n]{0,200}?(?<![-\w])(pvcs?|pv|persistentvolume\w*|ns|namespaces?)\b")


ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
FLUX_FORCE = "kustomize.toolkit.fluxcd.io/force"
FLUX_SOURCES = "source.toolkit.fluxcd.io"
# Holds an Origin as JSON, so that what the command renders can go through the API as plain manifests.
ORIGIN_ANNOTATION = "fleetkeeper.io/origin"


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of a manifest from rendering a repository."""

    # The deployer whose source gave it.
    parent: Key | None = None
    # For a deployer whose source has changed: why that source could not be rendered.
    unrendered: str = ""
    # For a deployer of another cluster: the check of that cluster has it too.
    followed: bool = False


@dataclass(frozen=True)
class Manifest:
    key: Key
    api_version: str
    body: Json = field(repr=False)
    # As the model has it, for the kinds that a check looks into.
    model: Object | None = None
    # Neither it nor the caller named its namespace.
    namespace_guessed: bool = False
    # Stands for the content of a kind whose body is not held, such as a Secret.
    digest: str = field(default="", repr=False)
    origin: Origin = field(default_factory=Origin)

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
    def edited(self) -> list[Manifest]:
        """The objects that are not `compared`, and that are new, differ from the base, or have no base."""

        def differs(new: Manifest) -> bool:
            old = self.former(new.key)
            same = old is not None and (old.body, old.digest) == (new.body, new.digest)
            return not same or bool(new.origin.unrendered)

        others = (each for key, each in sorted(self.manifests.items()) if key.known_kind not in COMPARED)
        return list(filter(differs, others))

    @cached_property
    def moved(self) -> list[Manifest]:
        """The objects, as the base has them, that pass from one deployer to another."""
        pairs = ((old, self.manifests.get(key)) for key, old in sorted((self.base or {}).items()))
        return [old for old, new in pairs if new and old.origin.parent not in (None, new.origin.parent)]

    @cached_property
    def touched(self) -> list[Manifest]:
        """The objects that may be deleted, or changed in a way that no comparison of workloads covers."""
        return [*self.removed, *self.edited, *self.moved, *filter(may_be_recreated, self.manifests.values())]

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
        moved = {each.key for each in self.moved}
        for each in self.touched:
            key = each.key
            going = key not in self.manifests or may_be_recreated(each) or key in moved
            namespace = key.name if key.known_kind == kinds.NAMESPACE else key.namespace
            if namespace and (going or key.is_custom or deletes_by_command(each)):
                needed[namespace].update(kinds.WORKLOADS)
        return dict(needed)


def _with_replica_sets(kind: Kind | None) -> Iterator[Kind]:
    if kind:
        yield kind
    if kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET):
        yield kinds.REPLICA_SET


def listed_in(annotations: Json, name: str) -> set[str]:
    return {word.strip() for word in str(annotations.get(name) or "").split(",")} - {""}


def may_be_recreated(manifest: Manifest) -> bool:
    """Return whether it bears a mark under which its tool deletes it, and could take a PVC with it."""
    key = manifest.key
    marks = manifest.annotations.keys() | dict_at(manifest.body, "metadata", "labels").keys()
    forced = "Force=true" in listed_in(manifest.annotations, ARGO_OPTIONS)
    marked = forced or not marks.isdisjoint((HELM_HOOK, ARGO_HOOK, FLUX_FORCE))
    return marked and (key.is_custom or key.type == DEFINITION or key.known_kind in _MAY_TAKE_CLAIMS)


def deletes_by_command(manifest: Manifest) -> str:
    """Return the commands of a Job or a pod if they have kubectl delete PVCs, PVs or namespaces, else ""."""
    if manifest.key.known_kind not in RUNS:
        return ""
    spec = dict_at(manifest.body, "spec", "jobTemplate", "spec") or dict_at(manifest.body, "spec")
    pod = dict_at(spec, "template", "spec") or spec
    containers = (*items(pod.get("initContainers")), *items(pod.get("containers")))
    words = (word for each in containers for part in ("command", "args") for word in items(at(each, part)))
    text = " ".join(map(str, words))
    return text if _DELETES.search(text) else ""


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
