"""Why a claim that nothing uses must still be left alone."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from reconciler.controllers.forecast import is_condemned
from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model.autoscaler import Autoscaler
from reconciler.model.claim_mentions import ClaimKey
from reconciler.model.custom import CustomResource
from reconciler.model.phrases import titled
from reconciler.model.pod import INSTANCE_ID_LABEL
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.claims.use import ClaimUse

PROTECTION_FINALIZER = "kubernetes.io/pvc-protection"


class ClaimProtection:
    def __init__(self, snapshot: Snapshot, use: ClaimUse) -> None:
        self._snapshot = snapshot
        self._use = use
        self._pod_names: dict[str, set[str]] = {}
        self._staying_pods: dict[str, int] = {}

    def reasons(self, claim: Claim) -> list[str]:
        volume = self._snapshot.volume_of(claim)
        return [
            *marks.keep_marks(claim),
            *volume_obstacles(volume),
            *(marks.tracking_marks(claim) or self._label_tracking(claim)),
            *self._owners(claim),
            *marks.operator_marks(claim),
            *marks.parking_marks(claim),
            *self._references.get((claim.namespace, claim.name), ()),
            *self._references.get(("", claim.name), ()),
            *self._wanted_by_set(claim),
            *self._binding(claim),
            *foreign_finalizers(claim),
        ]

    @cached_property
    def _references(self) -> dict[ClaimKey, list[str]]:
        references: dict[ClaimKey, list[str]] = defaultdict(list)
        for resource in self._snapshot.all(CustomResource):
            for key in resource.claims:
                references[key].append(f"{resource.ref} names it.")
            for key in resource.copying:
                references[key].append(f"{resource.ref} is still being made from it.")
        for claim in self._snapshot.all(Claim):
            for key in _clone_sources(claim):
                references[key].append(f"{claim.ref} is still being cloned from it.")
        return references

    @cached_property
    def _applications(self) -> set[str]:
        """Argo CD writes either `name` or `namespace_name` in its label."""
        return {
            name
            for resource in self._snapshot.all(CustomResource)
            if (resource.ref.group, resource.kind) == ("argoproj.io", "Application")
            for name in (resource.name, f"{resource.namespace}_{resource.name}")
        }

    @cached_property
    def _autoscalers(self) -> dict[tuple[str, str, str], list[Autoscaler]]:
        return grouped(
            self._snapshot.all(Autoscaler), lambda a: [(a.namespace, a.target.kind, a.target.name)]
        )

    def _label_tracking(self, claim: Claim) -> list[str]:
        """Argo CD may run in another cluster, so the label counts unless something else explains it."""
        labels = claim.metadata.labels
        instance = labels.get(marks.INSTANCE_LABEL)
        if not instance or INSTANCE_ID_LABEL in labels or self._use.sets_of(claim):
            return []
        # A set copies its selector onto its claims, and Helm annotates what it installs.
        explained = (
            ordinal_of(claim.name) is not None or "meta.helm.sh/release-name" in claim.metadata.annotations
        )
        if explained and instance not in self._applications:
            return []
        return [
            f"Argo CD may track it by the label {marks.INSTANCE_LABEL}={instance}, and would make it again, "
            "empty. Remove it in Git or, if nothing tracks it, remove the label."
        ]

    def _owners(self, claim: Claim) -> Iterator[str]:
        sets = {workload.uid for workload in self._use.sets_of(claim)}
        for owner in claim.metadata.owner_references:
            if owner.uid in sets:
                continue
            if present := self._snapshot.by_uid.get(owner.uid):
                yield f"It is owned by {titled(present)}, which may want it again."
            else:
                yield (
                    f"It is owned by {owner.kind} {owner.name}, which this read did not find. "
                    "If that is gone, the garbage collector removes the claim."
                )

    def _binding(self, claim: Claim) -> Iterator[str]:
        name = claim.spec.volume_name
        if not name and (claim.spec.data_source or claim.spec.data_source_ref):
            yield "It is waiting to be filled from its data source."
        if not name or claim.status.phase == "Lost" or self._snapshot.volume_of(claim):
            return
        # A file need not hold the volume. Its remedies give no plan.
        if name in self._snapshot.volumes or not self._snapshot.coverage.from_file:
            yield f"Its volume {name} was not found bound to it, so it cannot be retained."

    def _has_pod(self, workload: Workload, name: str) -> bool:
        if workload.uid not in self._pod_names:
            self._pod_names[workload.uid] = {
                pod.metadata.name for pod in self._snapshot.pods_of(workload.uid)
            }
        return name in self._pod_names[workload.uid]

    def _staying(self, clone_set: Workload) -> int:
        if clone_set.uid not in self._staying_pods:
            pods = self._snapshot.pods_of(clone_set.uid)
            self._staying_pods[clone_set.uid] = sum(p.active and not is_condemned(clone_set, p) for p in pods)
        return self._staying_pods[clone_set.uid]

    def _why_unsettled(self, workload: Workload) -> str:
        if workload.deleting:
            return "is being deleted"
        if not workload.replicas:
            return "is at zero replicas, so this may be the only copy of its data"
        if not workload.caught_up:
            return "has changes that its controller has not seen yet"
        if self._use.is_short(workload) or workload.status.replicas < workload.replicas:
            return "is short of pods"
        if workload.kind == "CloneSet" and self._staying(workload) < workload.replicas:
            return "is about to replace a pod, and the new one may take this claim"
        return ""

    def _wanted_by_set(self, claim: Claim) -> list[str]:
        """Why a set may yet want an unused claim of its own."""
        reasons = []
        ordinal = ordinal_of(claim.name)
        for workload in self._use.sets_of(claim):
            title = titled(workload)
            if unsettled := self._why_unsettled(workload):
                reasons.append(f"{title} {unsettled}.")
            if ordinal is not None and any(
                low <= ordinal <= high for low, high in workload.reserved_ordinals
            ):
                reasons.append(f"{title} reserves ordinal {ordinal}, and may take it up again.")
            reasons += [
                f"{titled(scaler)} may scale {title} to {scaler.max_replicas}, which would use it again."
                for scaler in self._autoscalers_of(workload)
                if (
                    wants(workload, claim.name, scaler.max_replicas)
                    if workload.kind == "StatefulSet"
                    else scaler.max_replicas > (workload.replicas or 0)
                )
            ]
            instance = claim.metadata.labels.get(INSTANCE_ID_LABEL)
            if instance and self._has_pod(workload, f"{workload.name}-{instance}"):
                reasons.append(f"It belongs to pod {workload.name}-{instance}, which still exists.")
        return reasons

    def _autoscalers_of(self, workload: Workload) -> list[Autoscaler]:
        # An operator's resource often stands between the autoscaler and the set.
        targets = [(workload.kind, workload.name)]
        targets += [(owner.kind, owner.name) for owner in workload.metadata.owner_references]
        return [a for target in targets for a in self._autoscalers.get((workload.namespace, *target), [])]


def volume_obstacles(volume: Volume | None) -> list[str]:
    """Why the claim of this volume must not be deleted."""
    if volume is None:
        return []
    doomed = [f"Volume {volume.name} is being deleted, so it cannot be kept in quarantine."]
    return marks.keep_marks(volume) + unretainable(volume) + (doomed if volume.deleting else [])


def foreign_finalizers(claim: Claim) -> list[str]:
    """Snapshot and clone controllers put one on their source, too."""
    return [
        f"The finalizer {name} shows that a controller still holds {claim.ref}."
        for name in claim.metadata.finalizers
        if name != PROTECTION_FINALIZER
    ]


def _clone_sources(claim: Claim) -> set[ClaimKey]:
    sources = set()
    annotations = claim.metadata.annotations
    # CDI copies through a pod, into a claim that is already bound.
    if "k8s.io/CloneRequest" in annotations and "k8s.io/CloneOf" not in annotations:
        namespace, _, name = annotations["k8s.io/CloneRequest"].rpartition("/")
        sources.add((namespace or claim.namespace, name))
    if claim.status.phase == "Pending":
        for source in (claim.spec.data_source, claim.spec.data_source_ref):
            if source and source.kind == "PersistentVolumeClaim":
                sources.add((source.namespace or claim.namespace, source.name))
    return sources
