"""Models PodDisruptionBudgets, which limit evictions, and Kruise's PodUnavailableBudgets.

A PodUnavailableBudget can limit deletions too.
"""

from reconciler.model.meta import Meta, Object, Ref, Selector, Wire
from reconciler.model.pod import Pod
from reconciler.model.workload import IntOrPercent, Target, Workload

DISRUPTION = "PodDisruptionBudget"
UNAVAILABLE = "PodUnavailableBudget"
_OPERATIONS_ANNOTATION = "kruise.io/pub-protect-operations"


class Budget(Object, frozen=True):
    api_version: str
    kind: str
    selector: Selector | None = None
    target: Target | None = None
    min_available: IntOrPercent | None = None
    max_unavailable: IntOrPercent | None = None
    # How many more pods may be disrupted now, according to its status.
    allowed: int = 0
    binds_deletes: bool = False
    binds_evictions: bool = True
    # Whether it refuses even the eviction of a pod that is not ready.
    guards_unready: bool = False

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, self.kind)

    def covers(self, workload: Workload | None, pod: Pod) -> bool:
        if self.namespace != pod.namespace:
            return False
        if self.target is not None:
            return workload is not None and self.target.names(workload)
        return self.selector is not None and self.selector.matches(pod.metadata.labels)


class _Spec(Wire, frozen=True):
    selector: Selector | None = None
    target_ref: Target | None = None
    min_available: IntOrPercent | None = None
    max_unavailable: IntOrPercent | None = None
    protect_operations: tuple[str, ...] | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Wire, frozen=True):
    disruptions_allowed: int = 0
    unavailable_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class DisruptionBudgetWire(Wire, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def normalised(self, api_version: str) -> Budget:
        met = self.status.current_healthy >= self.status.desired_healthy > 0
        lenient = self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        return Budget(
            self.metadata,
            api_version,
            DISRUPTION,
            selector=self.spec.selector,
            min_available=self.spec.min_available,
            max_unavailable=self.spec.max_unavailable,
            allowed=self.status.disruptions_allowed,
            guards_unready=not (met or lenient or self.status.disruptions_allowed),
        )


class UnavailableBudgetWire(DisruptionBudgetWire, frozen=True):
    def normalised(self, api_version: str) -> Budget:
        listed = self.metadata.annotations.get(_OPERATIONS_ANNOTATION)
        operations = self.spec.protect_operations or (listed or "DELETE,EVICT").replace(" ", "").split(",")
        return Budget(
            self.metadata,
            api_version,
            UNAVAILABLE,
            # Unlike a PodDisruptionBudget's, an empty selector here selects nothing.
            selector=None if self.spec.selector == Selector() else self.spec.selector,
            target=self.spec.target_ref,
            min_available=self.spec.min_available,
            max_unavailable=self.spec.max_unavailable,
            allowed=self.status.unavailable_allowed,
            binds_deletes="DELETE" in operations,
            binds_evictions="EVICT" in operations,
        )
