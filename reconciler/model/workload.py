"""`Workload`, the single model for every kind that creates pods, in whichever API version it was read."""

from collections.abc import Iterator
from typing import Literal

from reconciler.model.meta import Object, Ref, Selector, Wire, group_of
from reconciler.model.pod import Pod, PodSpec

# Fleetkeeper sets this together with `paused`, to tell its own pause (a "hold") from anyone else's.
HOLD_ANNOTATION = "fleetkeeper.io/hold"
# Written only to wake a controller. Any change to a CloneSet ends its back-off, which can grow to minutes.
NUDGE_ANNOTATION = "fleetkeeper.io/nudged-by"

IntOrPercent = int | str
# How pods are updated to a new template. `RollingUpdate` and `Recreate` belong to the built-in kinds.
UpdatePolicy = Literal[
    "ReCreate", "InPlaceIfPossible", "InPlaceOnly", "OnDelete", "RollingUpdate", "Recreate"
]


class Target(Wire, frozen=True):
    """A workload as an autoscaler or a budget names it."""

    api_version: str = ""
    kind: str = ""
    name: str = ""

    def names(self, workload: "Workload") -> bool:
        return (
            self.kind == workload.kind
            and self.name == workload.name
            and (not self.api_version or group_of(self.api_version) == workload.group)
        )


class Hook(Wire, frozen=True):
    """A Kruise lifecycle hook. It holds a pod that bears any one of its marks."""

    labels_handler: dict[str, str] = {}
    finalizers_handler: tuple[str, ...] = ()
    mark_pod_not_ready: bool = False

    def holds(self, pod: Pod) -> bool:
        return any(name in pod.metadata.finalizers for name in self.finalizers_handler) or any(
            pod.metadata.labels.get(key, "") == value for key, value in self.labels_handler.items()
        )


class Lifecycle(Wire, frozen=True):
    pre_delete: Hook | None = None
    in_place_update: Hook | None = None


class OrderTerm(Wire, frozen=True):
    ordered_key: str = ""


class WeightTerm(Wire, frozen=True):
    weight: int = 0
    match_selector: Selector = Selector()


class UpdatePriority(Wire, frozen=True):
    order_priority: tuple[OrderTerm, ...] = ()
    weight_priority: tuple[WeightTerm, ...] = ()


class ClaimTemplate(Wire, frozen=True):
    name: str
    storage_class: str | None = None
    size: int = 0


class Managers(Wire, frozen=True):
    """The field managers of the fields that a plan may change."""

    replicas: tuple[str, ...] = ()
    paused: tuple[str, ...] = ()
    # The managers of a CloneSet's PVC reuse setting.
    reuse: tuple[str, ...] = ()
    # False when the manifest came without managedFields, as kubectl prints it by default.
    known: bool = False
    # For a CloneSet, the API version in which its manifest was applied. A read returns the newest version
    # regardless.
    manifest_version: str = ""


class WorkloadStatus(Wire, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""


class Workload(Object, frozen=True):
    api_version: str
    kind: str
    # None for kinds that have no replica count: DaemonSet, Job, CronJob.
    replicas: int | None = None
    selector: Selector | None = None
    template: PodSpec = PodSpec()
    # The PodGroups that its pod template names.
    pod_groups: tuple[str, ...] = ()
    claim_specs: tuple[ClaimTemplate, ...] = ()
    status: WorkloadStatus = WorkloadStatus()
    finished: bool = False
    # A Job that is deleted some time after it ends, by its TTL or its CronJob.
    expires: bool = False
    managers: Managers = Managers()

    update_policy: UpdatePolicy = "RollingUpdate"
    paused: bool = False
    partition: IntOrPercent = 0
    max_surge: IntOrPercent = 0
    # None if the workload has no rolling update that sets it.
    max_unavailable: IntOrPercent | None = None
    min_ready_seconds: int = 0
    lifecycle: Lifecycle = Lifecycle()

    # The fields from here on are for CloneSets.
    reuses_claims: bool = False
    # Sorted.
    pods_to_delete: tuple[str, ...] = ()
    # The set creates no pod while this many are unavailable.
    scale_max_unavailable: IntOrPercent | None = None
    excludes_preparing_delete: bool = False
    update_priority: UpdatePriority | None = None
    scatters_updates: bool = False

    # The fields from here on are for StatefulSets, built-in or Advanced.
    ordered: bool = False
    deletes_claims_when_scaled: bool = False
    start_ordinal: int = 0
    # Inclusive ranges, sorted.
    reserved_ordinals: tuple[tuple[int, int], ...] = ()

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, self.kind)

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    @property
    def claim_templates(self) -> tuple[str, ...]:
        return tuple(template.name for template in self.claim_specs)

    @property
    def claim_prefixes(self) -> set[str]:
        """Return the prefixes of its PVCs' names: what comes before the hyphen and the ordinal or ID."""
        return {f"{template.name}-{self.name}" for template in self.claim_specs}

    @property
    def caught_up(self) -> bool:
        return self.status.observed_generation >= self.metadata.generation

    @property
    def held(self) -> bool:
        return self.paused and HOLD_ANNOTATION in self.metadata.annotations

    @property
    def released_in_steps(self) -> bool:
        """Return whether Kruise Rollouts drives it, and so may change its pause and partition at any time."""
        return self.paused_by_rollouts or any("rollouts.kruise.io/" in key for key in self.metadata.labels)

    @property
    def paused_by_rollouts(self) -> bool:
        """Return whether a pause on it belongs to Kruise Rollouts.

        The label alone is not enough, since it does not show that a release is under way.
        """
        marked = any("rollouts.kruise.io/" in key for key in self.metadata.annotations)
        return marked or "kruise-rollout" in self.managers.paused

    def ordinal_ranges(self, replicas: int) -> Iterator[range]:
        """Yield the ordinals that a StatefulSet of this size runs, as ranges, since they may be very many."""
        first = self.start_ordinal
        for low, high in self.reserved_ordinals:
            taken = min(max(low - first, 0), replicas)
            yield range(first, first + taken)
            replicas -= taken
            first = max(first, high + 1)
        yield range(first, first + replicas)

    def wants_ordinal(self, ordinal: int, replicas: int) -> bool:
        return any(ordinal in wanted for wanted in self.ordinal_ranges(replicas))
