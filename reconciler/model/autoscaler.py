"""Models HorizontalPodAutoscalers, of v1 or v2, and KEDA's ScaledObjects."""

from reconciler.model.meta import Meta, Object, Ref, Wire
from reconciler.model.workload import Target, Workload

# Either annotation makes KEDA stop scaling and delete its HPA. The second also sets the size.
KEDA_PAUSED = "autoscaling.keda.sh/paused"
KEDA_PAUSED_REPLICAS = "autoscaling.keda.sh/paused-replicas"


class Autoscaler(Object, frozen=True):
    api_version: str
    target: Target
    min_replicas: int
    max_replicas: int
    kind: str = "HorizontalPodAutoscaler"

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, self.kind)

    @property
    def is_keda(self) -> bool:
        return self.kind == "ScaledObject"

    @property
    def paused(self) -> bool:
        annotations = self.metadata.annotations
        return self.is_keda and (
            KEDA_PAUSED_REPLICAS in annotations
            or annotations.get(KEDA_PAUSED, "false").lower() not in ("false", "f", "0")
        )

    def scales(self, workload: Workload) -> bool:
        return self.namespace == workload.namespace and self.target.names(workload)


class _Spec(Wire, frozen=True):
    scale_target_ref: Target = Target()
    min_replicas: int = 1
    max_replicas: int = 0


class AutoscalerWire(Wire, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()

    def normalised(self, api_version: str) -> Autoscaler:
        spec = self.spec
        return Autoscaler(
            self.metadata, api_version, spec.scale_target_ref, spec.min_replicas, spec.max_replicas
        )


class _ScaledTarget(Target, frozen=True):
    kind: str = "Deployment"


class _ScaledSpec(Wire, frozen=True):
    scale_target_ref: _ScaledTarget = _ScaledTarget()
    min_replica_count: int = 0
    max_replica_count: int = 100
    idle_replica_count: int | None = None


class ScaledObjectWire(Wire, frozen=True):
    metadata: Meta
    spec: _ScaledSpec = _ScaledSpec()

    def normalised(self, api_version: str) -> Autoscaler:
        spec, named = self.spec, self.spec.scale_target_ref
        least = spec.min_replica_count if spec.idle_replica_count is None else spec.idle_replica_count
        target = Target(named.api_version, named.kind, named.name)
        return Autoscaler(self.metadata, api_version, target, least, spec.max_replica_count, "ScaledObject")
