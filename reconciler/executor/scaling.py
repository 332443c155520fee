"""Steps of a scale-down: the one patch, and watching what the controller makes of it."""

from datetime import timedelta

from reconciler.executor.client import Live
from reconciler.executor.handler import Handler
from reconciler.executor.progress import Comparison
from reconciler.executor.rollout import await_revision
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner import steps

# Past its deadline by this much, a Terminating pod is a finding of its own, not something to wait for.
OVERDUE = timedelta(seconds=60)


class SetReplicas(Handler[steps.SetReplicas]):
    @property
    def rechecks(self) -> bool:
        # Retaining the volumes takes time, in which the controller's choice may have changed.
        return True

    def observe(self) -> str | None:
        workload = self.require(self.step.target, Workload).object
        if workload.replicas != self.step.replicas:
            return None
        # The controller drops a name from the list once its pod has gone.
        unlisted = {pod.uid for pod in self.step.pods_to_delete if pod.name not in workload.pods_to_delete}
        if unlisted and any(pod.uid in unlisted for pod in self._active_pods()):
            return None
        return f"It wants {self.step.replicas} replicas."

    def act(self) -> None:
        live = self.require(self.step.target, Workload)
        if live.object.metadata.generation != self.step.generation or live.object.deleting:
            raise Blocked(f"{self.step.target} has been changed since the plan was made.")
        named = [pod.name for pod in self.step.pods_to_delete]
        self._patch(live, self.step.replicas, [*live.object.pods_to_delete, *named] if named else None)

    def put_back(self) -> str | None:
        """Safety rule 8. Taking the names away alone would let the controller pick its own victims."""
        live = self.client.get(self.step.target, Workload) if self.record.wrote else None
        if live is None or live.object.replicas != self.step.replicas:
            return None
        active = self._active_pods()
        ours = {pod.name for pod in self.step.pods_to_delete} & set(live.object.pods_to_delete)
        spared = ours & {pod.name for pod in active}
        if not spared:
            return None
        # Pods over the former count are a rollout's surge, which the controller goes on allowing.
        replicas = max(min(len(active), self.step.former), self.step.replicas)
        self._patch(live, replicas, [name for name in live.object.pods_to_delete if name not in ours])
        return f"{self.step.target} is halted at {replicas} replicas, which spares {len(spared)} named pods."

    def left_behind(self) -> str | None:
        if self.record.wrote and self.record.state != "put-back":
            return (
                f"{self.step.target} may be set to {self.step.replicas} replicas; its controller carries on."
            )
        return None

    def _active_pods(self) -> list[Pod]:
        target = self.step.target
        return [pod for pod in self.pods_in(target.namespace) if pod.active and pod.owned_by(target.uid)]

    def _patch(self, live: Live[Workload], replicas: int, names: list[str] | None) -> None:
        strategy = {} if names is None else {"scaleStrategy": {"podsToDelete": list(dict.fromkeys(names))}}
        self.client.patch(live, {"spec": {"replicas": replicas, **strategy}})


class AwaitScale(Handler[steps.AwaitScale]):
    deadline_seconds = 1800
    interruptible = True

    def prepare(self, snapshot: Snapshot) -> None:
        uid = self.step.target.uid
        owners = [uid, *(w.uid for w in snapshot.workloads.values() if w.owned_by(uid))]
        pods = [pod for owner in owners for pod in snapshot.pods_of(owner) if pod.active]
        claims = [claim for pod in pods for claim in snapshot.claims_of(pod) if not claim.deleting]
        self.memo["pods"] = {pod.uid: pod.name for pod in pods}
        self.memo["claims"] = {claim.uid: claim.name for claim in claims}
        self.memo["claims"] |= {claim.uid: claim.name for claim in self.step.deleted_claims}
        unsure = {ref.uid for ref in self.step.uncertain_pods}
        self.memo["uncertain pods"] = sorted(pod.name for pod in pods if pod.uid in unsure)
        self.memo["uncertain claims"] = sorted(
            {name for pod in pods if pod.uid in unsure for name in pod.claim_names}
        )

    def observe(self) -> str | None:
        step = self.step
        workload = self.require(step.target, Workload).object
        if workload.replicas != step.replicas:
            raise Blocked(f"Someone has set {step.target} to {workload.replicas} replicas.")
        pods = {pod.uid: pod for pod in self.pods_in(step.target.namespace)}
        claims = {c.uid: c for c in self.client.list(kinds.CLAIM, Claim, step.target.namespace)}

        held = {ref.uid for ref in step.held_pods if ref.uid in pods and pods[ref.uid].preparing_delete}
        gone = {uid for uid in self.memo["pods"] if uid not in pods or pods[uid].deleting} | held
        lost = {uid for uid in self.memo["claims"] if uid not in claims or claims[uid].deleting}
        expected = {ref.uid for ref in (*step.removed_pods, *step.held_pods, *step.recreated_pods)}
        self.context.progress.comparisons = [
            self._compare("Pods removed or recreated", "pods", expected, gone),
            self._compare("Claims deleted", "claims", {ref.uid for ref in step.deleted_claims}, lost),
        ]

        expected &= self.memo["pods"].keys()
        to_go = max(len(expected), len(self.memo["pods"]) - step.replicas - step.surge)
        if not workload.caught_up or len(gone) < to_go:
            raise Waiting(f"{len(gone)} of {to_go} pods have gone.")
        if step.old_pods is not None:
            await_revision(workload, (p for p in pods.values() if p.uid not in held), step.old_pods)
        leaving = [p for p in pods.values() if p.uid in gone and p.metadata.deletion_timestamp]
        if ending := [p for p in leaving if self.now < (p.metadata.deletion_timestamp or self.now) + OVERDUE]:
            raise Waiting(f"{len(ending)} pods are still terminating.")
        # A claim that a pod still holds goes when that pod does, and its volume is retained for it.
        in_use = {name for pod in pods.values() if pod.uid in self.memo["pods"] for name in pod.claim_names}
        if going := [ref for ref in step.deleted_claims if ref.uid in claims and ref.name not in in_use]:
            raise Waiting(f"{len(going)} claims have yet to go.")
        return f"{len(gone)} pods and {len(lost)} claims have gone."

    def _compare(self, subject: str, kind: str, predicted: set[str], observed: set[str]) -> Comparison:
        names: dict[str, str] = self.memo[kind]
        return Comparison(
            subject,
            sorted(names[uid] for uid in predicted if uid in names),
            sorted(names[uid] for uid in observed),
            self.memo[f"uncertain {kind}"],
        )
