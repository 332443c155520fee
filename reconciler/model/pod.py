"""Models pods. Of containers, only names and restarts are decoded, since the rest has environment values."""

from datetime import datetime

from reconciler.model.meta import Condition, Object, Ref, Wire

INSTANCE_ID_LABEL = "apps.kruise.io/cloneset-instance-id"
LIFECYCLE_LABEL = "lifecycle.apps.kruise.io/state"
REVISION_LABEL = "controller-revision-hash"
SPECIFIED_DELETE_LABEL = "apps.kruise.io/specified-delete"


class ClaimSource(Wire, frozen=True):
    claim_name: str = ""


class Present(Wire, frozen=True):
    """A field whose presence is all that matters."""


class PodVolume(Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class SpreadConstraint(Wire, frozen=True):
    topology_key: str = ""


class InitContainer(Wire, frozen=True):
    name: str = ""
    restart_policy: str = ""


class PodSpec(Wire, frozen=True):
    node_name: str = ""
    volumes: tuple[PodVolume, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    init_containers: tuple[InitContainer, ...] = ()

    @property
    def named_claims(self) -> tuple[str, ...]:
        return tuple(
            v.persistent_volume_claim.claim_name for v in self.volumes or () if v.persistent_volume_claim
        )


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    restart_count: int = 0


class PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ref(self) -> Ref:
        return self.ref_as("v1", "Pod")

    @property
    def claim_names(self) -> tuple[str, ...]:
        """Return the names of the pod's PVCs, including those created for its ephemeral volumes."""
        named, ephemeral = [], []
        for volume in self.spec.volumes or ():
            if volume.persistent_volume_claim:
                named.append(volume.persistent_volume_claim.claim_name)
            if volume.ephemeral is not None:
                ephemeral.append(f"{self.name}-{volume.name}")
        return tuple(named + ephemeral)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        """Return whether a controller counts the pod as a replica: it is neither finished nor terminating."""
        return not self.finished and not self.deleting

    @property
    def ready(self) -> bool:
        condition = self.condition("Ready")
        return condition is not None and condition.status == "True"

    def seconds_unchanged(self, now: datetime) -> float:
        """Return the seconds since the pod's creation, deletion or last change of readiness."""
        ready = self.condition("Ready")
        times = (self.metadata.deletion_timestamp, ready.last_transition_time if ready else None)
        return min([self.age_seconds(now), *((now - time).total_seconds() for time in times if time)])

    def condition(self, name: str) -> Condition | None:
        for condition in self.status.conditions:
            if condition.type == name:
                return condition
        return None

    @property
    def preparing_delete(self) -> bool:
        """Return whether Kruise has chosen to delete the pod, and is waiting for a preDelete hook."""
        return self.metadata.labels.get(LIFECYCLE_LABEL) == "PreparingDelete"
