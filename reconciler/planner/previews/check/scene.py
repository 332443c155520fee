"""What every part of a check looks things up in."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import msgspec

from reconciler.controllers.pruning import Collector, Owners
from reconciler.model.custom import CustomResource
from reconciler.model.keys import Key
from reconciler.model.kinds import Kind
from reconciler.model.manifest import ChangeSet, Json, Manifest, Originals
from reconciler.model.meta import Object
from reconciler.model.namespace import Namespace
from reconciler.model.phrases import listed
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.previews.check.shapes import ACCEPT_ANNOTATION, Action, ObjectChange


@dataclass(frozen=True)
class Scene:
    snapshot: Snapshot
    originals: Originals
    change: ChangeSet
    now: datetime

    @cached_property
    def _live(self) -> dict[Key, Object]:
        models = (Workload, Claim, Namespace, CustomResource)
        return {Key.of(item): item for model in models for item in self.snapshot.all(model)}

    def live(self, key: Key) -> Object | None:
        pod = self.snapshot.pods.get((key.namespace, key.name)) if key[:2] == ("", "Pod") else None
        return pod or self._live.get(key)

    def whole(self, item: Object) -> Json:
        """Its manifest or, where that was not kept, its metadata."""
        return self.originals.of(item) or {"metadata": msgspec.to_builtins(item.metadata)}

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.snapshot, self.change.reads)

    @cached_property
    def collector(self) -> Collector:
        """One for all the deletions, which add up."""
        return Collector(self.owners)

    def unread(self, needed: Iterable[Kind], namespace: str) -> list[str]:
        return [f"{gap}." for gap in self.snapshot.gaps(needed, namespace)]

    def missing_from_file(self, workloads: Iterable[Workload], pods: Iterable[Pod]) -> list[str]:
        """A partial dump must not pass for a workload with nothing to lose."""
        snapshot = self.snapshot
        if not snapshot.coverage.from_file:
            return []
        doubts = [
            f"{each.ref} has {each.status.replicas:,} pods by its status, but the dump has {found:,}."
            for each in workloads
            if holds_data(each) and (found := self._count_pods(each)) < each.status.replicas
        ]
        started = (pod for pod in pods if pod.status.phase != "Pending")
        absent = [n for pod in started for n in pod.claim_names if (pod.namespace, n) not in snapshot.claims]
        return [*doubts, *([f"The dump lacks PVCs that its pods use: {listed(absent)}."] if absent else [])]

    def _count_pods(self, workload: Workload) -> int:
        owners = (workload, *self.snapshot.workloads_of(workload.uid))
        return sum(len(self.snapshot.pods_of(owner.uid)) for owner in owners)

    def why_absence_is_unsure(self, manifest: Manifest) -> list[str]:
        """For an object that was not found."""
        key, kind = manifest.key, manifest.key.known_kind
        if kind and (unread := self.unread([kind], key.namespace)):
            return unread
        coverage = self.snapshot.coverage
        if coverage.from_file and kind:
            used = key.kind == "PersistentVolumeClaim" and self.snapshot.pods_naming(key.namespace, key.name)
            if key in self.owners.uids or any(pod.status.phase != "Pending" for pod in used or ()):
                return ["The dump lacks it, though other objects in the dump belong to it or use it."]
            if kind.key in coverage.assumed_empty and coverage.unread:
                return [f"The dump contains no {kind.name} and is not whole: {coverage.unread[0]}."]
        if not manifest.namespace_guessed:
            return []
        if coverage.from_file:
            elsewhere = self._namespaces_by_name.get(key._replace(namespace=""))
            hint = f", though there is one in {listed(elsewhere)}" if elsewhere else ""
        else:
            hint = "" if self._guess_holds else ", nor is any other object that names none"
        return (
            [f"It names no namespace and is not in {key.namespace}{hint}. Give the namespace."]
            if hint
            else []
        )

    @cached_property
    def _namespaces_by_name(self) -> dict[Key, list[str]]:
        found: dict[Key, list[str]] = {}
        for key in self._live:
            found.setdefault(key._replace(namespace=""), []).append(key.namespace)
        return found

    @cached_property
    def _guess_holds(self) -> bool:
        named = (*self.change.compared, *self.change.removed)
        return any(each.namespace_guessed and self.live(each.key) for each in named)


def holds_data(workload: Workload) -> bool:
    return bool(workload.claim_specs) or any(v.ephemeral is not None for v in workload.template.volumes or ())


def blank(key: Key, action: Action, manifest: Manifest | None) -> ObjectChange:
    accepted = manifest is not None and str(manifest.annotations.get(ACCEPT_ANNOTATION)).lower() == "true"
    return ObjectChange(key.kind, key.namespace, key.name, action, accepted=accepted)
