"""Whole manifests, kept only during one check. They contain environment values, so no Snapshot has them.

A check predicts what applying a `ChangeSet` would destroy. Its "base" is the manifests as they were before
the change, if the user gave them.
"""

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
from reconciler.model.commands import may_destroy
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, group_of
from reconciler.model.workload import Workload

Json = dict[str, Any]

# The kinds whose manifests are merged with the live object.
COMPARED = (*kinds.SCALABLE, kinds.DAEMON_SET, kinds.CLAIM)
RUNS = (kinds.JOB, kinds.CRON_JOB, kinds.POD)
_MAY_TAKE_CLAIMS = (*COMPARED, kinds.NAMESPACE)
# The expiry labels and annotations of Kyverno and of kube-janitor.
_EXPIRY = re.compile(r"[\w.-]*(cleanup|janitor)[\w.-]*/(ttl|expires)")

ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
FLUX_FORCE = "kustomize.toolkit.fluxcd.io/force"
FLUX_SOURCES = "source.toolkit.fluxcd.io"
# Contains an Origin as JSON, so that manifests rendered by the command line can be sent to the API as they
# are.
ORIGIN_ANNOTATION = "fleetkeeper.io/origin"


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a manifest came from, as learnt by rendering a repository."""

    # The deployer whose source contains the manifest.
    parent: Key | None = None
    # For a deployer whose source has changed: why that source could not be rendered.
    unrendered: str = ""
    # For a deployer that deploys to another cluster: whether the check of that cluster covers it.
    followed: bool = False


@dataclass(frozen=True)
class Manifest:
    key: Key
    api_version: str
    body: Json = field(repr=False)
    # The decoded object, for the kinds that a check inspects.
    model: Object | None = None
    # True if neither the manifest nor the caller named its namespace.
    namespace_guessed: bool = False
    # A hash of the content, for a kind whose body is not kept, such as a Secret.
    digest: str = field(default="", repr=False)
    origin: Origin = field(default_factory=Origin)

    @property
    def annotations(self) -> Json:
        return dict_at(self.body, "metadata", "annotations")


class Ceiling(NamedTuple):
    """The most replicas that an autoscaler's manifest allows a workload."""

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
        """Return the objects that are not in `compared`, unless the base shows that they are unchanged."""

        def differs(new: Manifest) -> bool:
            old = self.former(new.key)
            same = old is not None and (old.body, old.digest) == (new.body, new.digest)
            return not same or bool(new.origin.unrendered)

        others = (each for key, each in sorted(self.manifests.items()) if key.known_kind not in COMPARED)
        return list(filter(differs, others))

    @cached_property
    def moved(self) -> list[Manifest]:
        """Return the base's version of each object that moves from one deployer to another."""
        pairs = ((old, self.manifests.get(key)) for key, old in sorted((self.base or {}).items()))
        return [old for old, new in pairs if new and old.origin.parent not in (None, new.origin.parent)]

    @cached_property
    def newly_marked(self) -> list[Manifest]:
        """Return the objects that have `deletion_marks` which they lack in the base."""

        def is_new(each: Manifest) -> bool:
            old = self.former(each.key)
            return bool(deletion_marks(each.body) - deletion_marks(old.body if old else {}))

        return [each for each in self.manifests.values() if _may_take_claims(each.key) and is_new(each)]

    @cached_property
    def destructive_runs(self) -> list[Manifest]:
        """Return the Jobs and pods whose commands delete something.

        A hook counts even if it is unchanged or is being removed, since it may still run.
        """
        hooks = filter(is_hook, (*self.manifests.values(), *self.removed))
        runs = {each.key: each for each in (*self.edited, *hooks) if each.key.known_kind in RUNS}
        return [each for each in runs.values() if may_destroy(each.body)]

    @cached_property
    def reshaped_runs(self) -> list[Manifest]:
        """Return the Jobs and pods that differ from the base in an immutable field."""
        runs = (each for each in self.edited if each.key.known_kind in (kinds.JOB, kinds.POD))
        pairs = ((self.former(each.key), each) for each in runs if not is_hook(each))
        return [new for old, new in pairs if old and _fixed_part(old) != _fixed_part(new)]

    @cached_property
    def going(self) -> dict[Key, Manifest]:
        """Return the objects that may be deleted, including those that would then be recreated."""
        recreated = filter(may_be_recreated, self.manifests.values())
        every = (*self.removed, *self.moved, *self.newly_marked, *self.reshaped_runs, *recreated)
        return {each.key: each for each in every}

    @cached_property
    def touched(self) -> list[Manifest]:
        """Return the objects that may be deleted, or changed in a way that `compared` does not cover."""
        return [*self.going.values(), *self.edited]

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
        """Return, for each namespace that the change concerns, the kinds that a check must read there."""
        needed: dict[str, set[Kind]] = defaultdict(lambda: {kinds.CLAIM, kinds.POD})
        for key in (*(each.key for each in self.compared), *self.ceilings):
            needed[key.namespace].update(_with_replica_sets(key.known_kind))
        for key, ceiling in self.ceilings.items():
            needed[key.namespace].update(filter(None, [ceiling.autoscaler.key.known_kind]))
        custom = (each.key for each in self.edited if each.key.is_custom)
        for key in (*self.going, *custom, *(each.key for each in self.destructive_runs)):
            namespace = key.name if key.known_kind == kinds.NAMESPACE else key.namespace
            if namespace:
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
    """Return whether a hook or force mark may make its tool delete the object, and a PVC with it."""
    marks = manifest.annotations.keys() | dict_at(manifest.body, "metadata", "labels").keys()
    forced = "Force=true" in listed_in(manifest.annotations, ARGO_OPTIONS)
    marked = forced or not marks.isdisjoint((HELM_HOOK, ARGO_HOOK, FLUX_FORCE))
    return marked and _may_take_claims(manifest.key)


def _may_take_claims(key: Key) -> bool:
    return key.is_custom or key.type == DEFINITION or key.known_kind in _MAY_TAKE_CLAIMS


def is_hook(manifest: Manifest) -> bool:
    return HELM_HOOK in manifest.annotations or ARGO_HOOK in manifest.annotations


def deletion_marks(body: Json) -> set[str]:
    """Return what could get the object deleted: expiry labels or annotations, and owners that may be gone."""
    marks = dict_at(body, "metadata", "labels") | dict_at(body, "metadata", "annotations")
    timers = {
        f"{name}={value}" for name, value in marks.items() if _EXPIRY.fullmatch(name) and value != "forever"
    }
    return timers | {str(at(owner, "uid")) for owner in items(at(body, "metadata", "ownerReferences"))}


def _fixed_part(run: Manifest) -> Json:
    """Return the immutable part of a Job's or a pod's spec."""
    spec = dict_at(run.body, "spec")
    if run.key.known_kind == kinds.JOB:
        return dict_at(spec, "template")
    return spec | {"containers": [dict_at(each) | {"image": ""} for each in items(spec.get("containers"))]}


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
        """Return the key to store an object's JSON under.

        The UID is not enough: a dump may contain it twice.
        """
        version = item.api_version if isinstance(item, Workload) else ""
        return item.uid, item.metadata.resource_version, version


def dict_at(value: Any, *path: str) -> Json:
    found = at(value, *path)
    return found if isinstance(found, dict) else {}
