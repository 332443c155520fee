"""HorizontalPodAutoscalers. The fields read here are the same in v1 and v2."""

from reconciler.model.meta import Meta, Object, Ref, Wire
from reconciler.model.workload import Target, Workload


class Autoscaler(Object, frozen=True):
    api_version: str
    target: Target
    min_replicas: int
    max_replicas: int

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, "HorizontalPodAutoscaler")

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
