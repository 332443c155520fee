"""Decodes the built-in workload kinds other than StatefulSet."""

import msgspec

from reconciler.model.meta import Condition, Selector, Wire
from reconciler.model.wire.parts import ManagedMeta, ReplicatedSpec, Template, WorkloadWire
from reconciler.model.workload import IntOrPercent, Workload, WorkloadStatus


class _Rolling(Wire, frozen=True):
    max_surge: IntOrPercent = "25%"
    max_unavailable: IntOrPercent = "25%"


class _Strategy(Wire, frozen=True):
    type: str = ""
    rolling_update: _Rolling | None = None


class _DeploymentSpec(ReplicatedSpec, frozen=True):
    paused: bool = False
    strategy: _Strategy = _Strategy()


class DeploymentWire(WorkloadWire, frozen=True):
    spec: _DeploymentSpec = _DeploymentSpec()

    def normalised(self, api_version: str) -> Workload:
        recreates = self.spec.strategy.type == "Recreate"
        rolling = _Rolling(0, 0) if recreates else self.spec.strategy.rolling_update or _Rolling()
        return self.replicated(
            api_version,
            "Deployment",
            self.spec,
            update_policy="Recreate" if recreates else "RollingUpdate",
            paused=self.spec.paused,
            max_surge=rolling.max_surge,
            max_unavailable=rolling.max_unavailable,
        )


class ReplicaSetWire(WorkloadWire, frozen=True):
    spec: ReplicatedSpec = ReplicatedSpec()

    def normalised(self, api_version: str) -> Workload:
        return self.replicated(api_version, "ReplicaSet", self.spec)


class _ControllerSpec(Wire, frozen=True):
    replicas: int | None = None
    selector: dict[str, str] | None = None
    template: Template = Template()


class ReplicationControllerWire(WorkloadWire, frozen=True):
    spec: _ControllerSpec = _ControllerSpec()

    def normalised(self, api_version: str) -> Workload:
        selector = Selector(self.spec.selector) if self.spec.selector else None
        spec = ReplicatedSpec(self.spec.replicas, selector, self.spec.template)
        return self.replicated(api_version, "ReplicationController", spec)


class _DaemonSetStatus(Wire, frozen=True):
    observed_generation: int = 0
    desired_number_scheduled: int = 0
    number_ready: int = 0
    updated_number_scheduled: int = 0


class DaemonSetWire(Wire, frozen=True):
    metadata: ManagedMeta
    spec: ReplicatedSpec = ReplicatedSpec()
    status: _DaemonSetStatus = _DaemonSetStatus()

    def normalised(self, api_version: str) -> Workload:
        status = WorkloadStatus(*msgspec.structs.astuple(self.status))
        return WorkloadWire(self.metadata, status).replicated(
            api_version, "DaemonSet", self.spec, replicas=None
        )


class _JobStatus(Wire, frozen=True):
    ready: int | None = None
    conditions: tuple[Condition, ...] | None = None


class _JobSpec(ReplicatedSpec, frozen=True):
    ttl_seconds_after_finished: int | None = None


class JobWire(Wire, frozen=True):
    metadata: ManagedMeta
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()

    def normalised(self, api_version: str) -> Workload:
        ended = (
            c.type in ("Complete", "Failed") and c.status == "True" for c in self.status.conditions or ()
        )
        scheduled = any(owner.kind == "CronJob" for owner in self.metadata.owner_references)
        expires = scheduled or self.spec.ttl_seconds_after_finished is not None
        status = WorkloadStatus(ready_replicas=self.status.ready or 0)
        return WorkloadWire(self.metadata, status).replicated(
            api_version, "Job", self.spec, replicas=None, finished=any(ended), expires=expires
        )


class _JobTemplate(Wire, frozen=True):
    spec: ReplicatedSpec = ReplicatedSpec()


class _CronJobSpec(Wire, frozen=True):
    job_template: _JobTemplate = _JobTemplate()


class CronJobWire(WorkloadWire, frozen=True):
    spec: _CronJobSpec = _CronJobSpec()

    def normalised(self, api_version: str) -> Workload:
        return self.replicated(api_version, "CronJob", self.spec.job_template.spec, replicas=None)
