"""The steps that scale or pause a workload, evict its pods, or wait for its controller."""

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
    """Set `replicas` and, for a CloneSet, `podsToDelete`, in a single patch."""

    former: int
    replicas: int
    # The generation of the spec that the forecast was made for.
    generation: int
    pods_to_delete: tuple[Ref, ...] = ()

    needs = _PATCH

    def describe(self) -> str:
        naming = f", naming {listed(self.pods_to_delete)} for deletion" if self.pods_to_delete else ""
        return f"Scale {self.target} from {self.former} to {self.replicas}{naming}."

    def commands(self) -> list[str]:
        names = [pod.name for pod in self.pods_to_delete]
        strategy = {"scaleStrategy": {"podsToDelete": names}} if names else {}
        return [kubectl.patch(self.target, {"spec": {"replicas": self.replicas, **strategy}})]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        workload = snapshot.workloads[self.target.uid]
        # Present it as a spec that the controller has not seen, so that any pod counts as one that may go.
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
    # These three are predictions. The executor records what it observed beside them.
    removed_pods: tuple[Ref, ...]
    deleted_claims: tuple[Ref, ...]
    recreated_pods: tuple[Ref, ...] = ()
    # Those of the removed pods that wait in a preDelete hook. The step does not wait for the hook.
    held_pods: tuple[Ref, ...] = ()
    # Pods that may be removed or stay.
    uncertain_pods: tuple[Ref, ...] = ()
    # A rollout may keep this many pods above `replicas`.
    surge: int = 0
    # If a CloneSet's rollout follows, it is over once at most this many pods are on an old revision.
    old_pods: int | None = None

    def describe(self) -> str:
        return f"Wait for {self.target} to settle at {count(self.replicas, 'replica')}."


class AwaitUpdate(_Await, frozen=True, tag="await-update"):
    """Wait until at most `old_pods` of a CloneSet's pods are on a revision other than this one."""

    revision: str
    old_pods: int
    # Whether the updated pods must be ready, too.
    ready: bool = False
    # The PVCs that should survive the update. The step stops at the first sign that one will not.
    kept_claims: tuple[Ref, ...] = ()

    def describe(self) -> str:
        if self.ready:
            return f"Wait for the updated pods of {self.target} to be ready."
        return f"Wait for {self.target} to reach revision {self.revision}."


class SetHold(BaseStep, frozen=True, tag="set-hold"):
    """Pause a CloneSet and annotate the pause as Fleetkeeper's, or undo both."""

    held: bool
    # The expected update revision. The step stops if the template, and so the revision, has changed.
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
        # Pausing removes pods only by ending a surge.
        if self.held and workload.max_surge in (0, "0%"):
            return Disturbance()
        return Disturbance(changes=[replace(workload, paused=self.held)])


class PodWithClaims(msgspec.Struct, frozen=True):
    pod: Ref
    claims: tuple[Ref, ...]


class ReplacePods(BaseStep, frozen=True, tag="replace-pods"):
    """Evict a batch of a paused CloneSet's pods, and wait for their replacements.

    Each replacement must be available, on the new revision, and on the same PVCs.
    """

    revision: str
    pods: tuple[PodWithClaims, ...]
    # No pod is evicted while this many of the set's replicas are unavailable, unless it is one of them.
    max_unavailable: int

    needs = (Permission("create", kinds.POD, "roll out within disruption budgets", subresource="eviction"),)
    settles = True

    def describe(self) -> str:
        pods = listed([entry.pod for entry in self.pods])
        which = "it" if len(self.pods) == 1 else "each"
        return f"Evict {pods}, and wait for {which} to come back on the new revision with the same PVCs."

    def commands(self) -> list[str]:
        return [kubectl.evict(entry.pod) for entry in self.pods]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        # Only the pause keeps the controller from deleting these PVCs, and anyone may unpause the set.
        return Disturbance(removes=[ref for entry in self.pods for ref in (entry.pod, *entry.claims)])
