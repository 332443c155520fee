"""One shape for every kind that makes pods, whichever API version it was read in."""

from reconciler.model.meta import Object, Ref, Selector, Wire, group_of
from reconciler.model.pod import PodSpec

# Set beside `paused` by Fleetkeeper, so that it knows its own pause from anyone else's.
HOLD_ANNOTATION = "fleetkeeper.io/hold"

IntOrPercent = int | str


class WorkloadStatus(Wire, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""


class Workload(Object, frozen=True):
    api_version: str
    kind: str
    # None for kinds that have no replica count: DaemonSet, Job, CronJob.
    replicas: int | None = None
    selector: Selector | None = None
    template: PodSpec = PodSpec()
    claim_templates: tuple[str, ...] = ()
    status: WorkloadStatus = WorkloadStatus()
    finished: bool = False
    paused: bool = False
    min_ready_seconds: int = 0
    reuses_claims: bool = False
    pods_to_delete: tuple[str, ...] = ()
    start_ordinal: int = 0
    # Inclusive ranges.
    reserved_ordinals: tuple[tuple[int, int], ...] = ()

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, self.kind)

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    @property
    def caught_up(self) -> bool:
        return self.status.observed_generation >= self.metadata.generation

    @property
    def held(self) -> bool:
        return self.paused and HOLD_ANNOTATION in self.metadata.annotations
