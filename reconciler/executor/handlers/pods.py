"""Handlers that delete or evict a pod, and that wait for its replacement."""

from collections.abc import Iterator
from contextlib import contextmanager

from reconciler import steps
from reconciler.executor.client import Client
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.handlers.volumes import retained_for
from reconciler.executor.progress import Memo
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.node import Node
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.sources.errors import Rejected


@contextmanager
def minding_budgets(whose: object = "the pods") -> Iterator[None]:
    """Turn a disruption budget's refusal of an eviction into a wait."""
    try:
        yield
    except Rejected as error:
        # A PodDisruptionBudget answers 429. Kruise's webhook answers 403 with no details, so only the
        # resource name in its message distinguishes its budget from a missing permission.
        if error.status == 429 or "podunavailablebudget" in str(error).lower():
            raise Waiting(f"A disruption budget blocks the eviction of {whose}.") from None
        raise


def evict(client: Client, pod: Live[Pod]) -> None:
    with minding_budgets(pod.object.ref):
        client.evict(pod)


class DeletePod(Handler[steps.DeletePod]):
    def observe(self) -> str | None:
        live = self.client.get(self.step.target, Pod)
        if live is None:
            return "The pod is gone."
        pod = live.object
        if self.step.because == "unscheduled" and pod.spec.node_name:
            # A StatefulSet creates the missing PVC of a Pending pod, which may then start by itself.
            return f"The pod has been scheduled on {pod.spec.node_name}, and is left alone."
        if pod.deleting and (self.record.accepted or self.step.because != "node-lost"):
            raise Waiting(f"The pod waits on finalizers: {', '.join(pod.metadata.finalizers) or 'none'}.")
        return None

    def act(self) -> None:
        live = self.client.get(self.step.target, Pod)
        if live is None:
            return
        match self.step.because:
            case "finished" if not live.object.finished:
                raise Blocked(f"{self.step.target} has not finished.")
            case "finished":
                self._require_retained(live.object)
                self.client.delete(live)
            case "unscheduled" if live.object.spec.node_name:
                return
            case "node-lost":
                self._require_lost(live.object.spec.node_name)
                self.client.delete(live, gracePeriodSeconds=0)
            case _:
                self.client.delete(live)

    def _require_retained(self, pod: Pod) -> None:
        """Raise Blocked unless the PVs that the plan retained for this pod are still retained.

        If a plan deletes several pods, it is rechecked only before the first. But it is deleting the last pod
        that lets the PVC go.
        """
        names = set(pod.claim_names)
        for step in self.context.plan.steps:
            if isinstance(step, steps.RetainVolume) and step.claim.name in names:
                volume = self.client.get(step.target, Volume)
                if volume is not None and not retained_for(volume.object, step.claim):
                    raise Blocked(f"{step.target} is no longer retained, so {pod.ref} is not deleted.")

    def _require_lost(self, node_name: str) -> None:
        node = self.client.named(Ref("Node", "", node_name, ""), Node)
        if node is not None and (node.object.ready or not node.object.out_of_service):
            raise Blocked(f"Node {node_name} is back, or no longer out of service: the pod may be running.")


class _Before(Memo):
    # UIDs of the workload's active pods.
    siblings: list[str] = []


class AwaitReplacement(Handler[steps.AwaitReplacement]):
    memo = Remembers(_Before)
    deadline_seconds = 1800
    interruptible = True

    def prepare(self, snapshot: Snapshot) -> None:
        self.memo.siblings = [p.uid for p in snapshot.pods_of(self.step.target.uid) if p.active]

    def observe(self) -> str | None:
        # An operator's resource is followed only through its pods. Getting it would need API discovery.
        if kinds.kind_of(self.step.target.api_version, self.step.target.kind):
            self.require(self.step.target, Workload)
        members = [p for p in self.pods_in(self.step.target.namespace) if p.owned_by(self.step.target.uid)]
        known = set(self.memo.siblings)
        if self.step.ready_without:
            # The waiting pod itself may start once its PVC has been recreated, so it counts as a replacement.
            known.discard(self.step.pod.uid)
        candidates = [pod for pod in members if pod.active and pod.uid not in known]
        if self.step.target.kind == "StatefulSet":
            candidates = [pod for pod in candidates if pod.name == self.step.pod.name]
        candidates = sorted(candidates, key=lambda pod: not pod.ready)[self.step.after :]
        for pod in candidates:
            if self.step.ready_without is None:
                return f"{pod.ref} has taken its place."
            if pod.ready and self.client.get(self.step.ready_without, Claim) is None:
                return f"{pod.ref} is Ready on a new PVC."
        if candidates:
            raise Waiting(
                f"The replacement, {candidates[0].ref}, is {candidates[0].status.phase}, not Ready."
            )
        if self.step.ready_without is None and (others := self._other_blockers(members)):
            return f"{others[0].ref} blocks the set too, so the replacement may come only once that is fixed."
        raise Waiting(f"{self.step.target} has not made a replacement yet.")

    def _other_blockers(self, members: list[Pod]) -> list[Pod]:
        """Return the set's other ended pods whose PVCs it would reuse, and whose names it therefore needs.

        Kruise abandons a round of pod creation at the first name that is taken. If this plan waited for the
        replacement, it would keep the set locked against the plans that free those names.
        """
        ended = [pod for pod in members if not pod.active and pod.uid != self.step.pod.uid]
        claims = self.client.list(kinds.CLAIM, Claim, self.step.target.namespace) if ended else []
        reused = {
            claim.name for claim in claims if claim.owned_by(self.step.target.uid) and not claim.deleting
        }
        return [pod for pod in ended if not reused.isdisjoint(pod.claim_names)]
