"""The steps that delete a pod or a PodGroup, or wait for a pod's replacement."""

from typing import Literal

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.snapshot import Snapshot
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance


class DeletePod(BaseStep, frozen=True, tag="delete-pod"):
    """Delete a pod, provided that it is still in the state that made this safe."""

    because: Literal["finished", "unscheduled", "node-lost"]

    needs = (Permission("delete", kinds.POD, "remove stuck and finished pods"),)

    def describe(self) -> str:
        return f"Force-delete {self.target}." if self.because == "node-lost" else f"Delete {self.target}."

    def commands(self) -> list[str]:
        force = ("--force", "--grace-period=0") if self.because == "node-lost" else ()
        return [kubectl.command("delete", self.target, *force)]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(removes=[self.target])


class AwaitReplacement(BaseStep, frozen=True, tag="await-replacement"):
    """Wait for the target workload to make a pod in place of this one."""

    pod: Ref
    # If set, the replacement must be Ready, and this PVC gone.
    ready_without: Ref | None = None
    # How many of a CloneSet's new pods the plan's earlier steps have counted. A new pod does not replace any
    # particular old one, so they can only be counted.
    after: int = 0

    def describe(self) -> str:
        state = " with a Ready pod on a new PVC" if self.ready_without else ""
        return f"Wait for {self.target} to replace {self.pod.name}{state}."

    def commands(self) -> list[str]:
        return [kubectl.command("get", self.target, "--watch")]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(unblocks=[self.target])


class DeletePodGroup(BaseStep, frozen=True, tag="delete-podgroup"):
    """Delete a PodGroup but nothing that it owns, then list the pods and recreate it if one has joined."""

    needs = (
        *(Permission("delete", kind, "remove leaked PodGroups") for kind in kinds.POD_GROUPS),
        *(Permission("create", kind, "remake a PodGroup that a pod joined") for kind in kinds.POD_GROUPS),
    )

    def describe(self) -> str:
        return f"Delete {self.target}, and recreate it if a pod joins meanwhile."

    def commands(self) -> list[str]:
        return [kubectl.command("delete", self.target, "--cascade=orphan")]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        """Return the namespace's unscheduled pods, which the freed quota may allow to start."""
        waiting = (pod for pod in snapshot.pods_on("") if pod.namespace == self.target.namespace)
        return Disturbance(unblocks=[pod.ref for pod in waiting if pod.active])
