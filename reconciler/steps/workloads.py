"""Steps on workloads: scale, pause, evict, and wait for the controller."""

import msgspec
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.phrases import count, listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.wire.cloneset import pause_fields
from reconciler.model.workload import HOLD_ANNOTATION
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance

_PATCH = tuple(Permission("patch", kind, "scale, pause and unpause workloads") for kind in kinds.SCALABLE)


class SetReplicas(BaseStep, frozen=True, tag="set-replicas"):
    """One patch of `replicas` and, for a CloneSet, `podsToDelete`."""

    former: int
    replicas: int
    # The spec that the prediction was made for.
    generation: int
    pods_to_delete: tuple[Ref, ...] = ()

    needs = _PATCH

    def describe(self) -> str:
        naming = f", naming {listed(self.pods_to_delete)}" if self.pods_to_delete else ""
        return f"Scale {self.target} from {self.former} to {self.replicas}{naming}."

    def commands(self) -> list[str]:
        names = [pod.name for pod in self.pods_to_delete]
        strategy = {"scaleStrategy": {"podsToDelete": names}} if names else {}
        return [kubectl.patch(self.target, {"spec": {"replicas": self.replicas, **strategy}})]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        workload = snapshot.workloads[self.target.uid]
        # As a spec that its controller has yet to see, so that nothing is assumed of which pods go.
        unseen = replace(workload.status, observed_generation=workload.metadata.generation - 1)
        return Disturbance(changes=[replace(workload, replicas=self.replicas, status=unseen)])


class _Await(BaseStep, frozen=True):
    settles = True

    def commands(self) -> list[str]:
        return [kubectl.command("get", self.target, "--watch")]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class AwaitScale(_Await, frozen=True, tag="await-scale"):
    """Wait until the workload is down to size and nothing more will be deleted because of it."""

    replicas: int
    # Predicted. The executor records what it observed beside them.
    removed_pods: tuple[Ref, ...]
    deleted_claims: tuple[Ref, ...]
    recreated_pods: tuple[Ref, ...] = ()
    # Those of the removed pods that wait in a preDelete hook. The step does not wait for the hook.
    held_pods: tuple[Ref, ...] = ()
    # These may go or stay.
    uncertain_pods: tuple[Ref, ...] = ()
    # A rollout may keep this many pods above `replicas`.
    surge: int = 0
    # Where a CloneSet's rollout follows: it is over once at most this many pods are on an old revision.
    old_pods: int | None = None

    def describe(self) -> str:
        return f"Wait for {self.target} to settle at {count(self.replicas, 'replica')}."


class AwaitUpdate(_Await, frozen=True, tag="await-update"):
    """Wait until at most `old_pods` of a CloneSet's pods are off this revision."""

    revision: str
    old_pods: int
    # Whether the others must be ready, too.
    ready: bool = False
    # Predicted to outlive the update. The step stops at the first sign that one will not.
    kept_claims: tuple[Ref, ...] = ()

    def describe(self) -> str:
        if self.ready:
            return f"Wait for the updated pods of {self.target} to be ready."
        return f"Wait for {self.target} to reach revision {self.revision}."


class SetHold(BaseStep, frozen=True, tag="set-hold"):
    """Pause a CloneSet and mark the pause as Fleetkeeper's, or lift both."""

    held: bool
    # The step stops if the template has changed, and so this revision.
    revision: str

    needs = _PATCH

    def describe(self) -> str:
        return f"Pause the updates of {self.target}." if self.held else f"Unpause {self.target}."

    def commands(self) -> list[str]:
        mark = {"annotations": {HOLD_ANNOTATION: "kubectl" if self.held else None}}
        return [
            kubectl.patch(
                self.target, {"metadata": mark, "spec": pause_fields(self.target, paused=self.held)}
            )
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        workload = snapshot.workloads[self.target.uid]
        # All that a pause sets off is the end of a surge.
        if self.held and workload.max_surge in (0, "0%"):
            return Disturbance()
        return Disturbance(changes=[replace(workload, paused=self.held)])


class PodWithClaims(msgspec.Struct, frozen=True):
    pod: Ref
    claims: tuple[Ref, ...]


class ReplacePods(BaseStep, frozen=True, tag="replace-pods"):
    """Evict a batch of a paused CloneSet's pods, and wait until each is back, available, on the new
    revision and the same PVCs."""

    revision: str
    pods: tuple[PodWithClaims, ...]
    # No pod is evicted while this many of the set's replicas are unavailable, unless it is one of them.
    max_unavailable: int

    needs = (Permission("create", kinds.POD, "roll out within disruption budgets", subresource="eviction"),)
    settles = True

    def describe(self) -> str:
        pods = listed([entry.pod for entry in self.pods])
        return f"Evict {pods}, and wait for each to come back on the new revision with the same PVCs."

    def commands(self) -> list[str]:
        return [kubectl.evict(entry.pod) for entry in self.pods]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        # Only the pause stands between these PVCs and the controller, and anyone may lift it.
        return Disturbance(removes=[ref for entry in self.pods for ref in (entry.pod, *entry.claims)])
