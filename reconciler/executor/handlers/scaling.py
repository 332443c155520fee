"""Handlers for a scale-down: patch the replicas, and then watch what the controller does.

To "halt" a CloneSet's scale-down is to take the plan's pods out of podsToDelete again, and to set the
replicas to no fewer than the pods that are left.
"""

from datetime import timedelta

from msgspec import field
from msgspec.structs import replace

from reconciler import steps
from reconciler.controllers.forecast import is_condemned
from reconciler.controllers.reach import claims_at_risk
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.handlers.rollout import await_revision
from reconciler.executor.progress import Comparison, Memo
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.pod import SPECIFIED_DELETE_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.sources.errors import ClusterError

# A pod that is Terminating this long past its deadline is no longer waited for. It gets its own finding.
OVERDUE = timedelta(seconds=60)
HALT_KINDS = (kinds.CLAIM, kinds.CLONE_SET, kinds.REVISION, kinds.POD)


def halt_note(workload: Workload, replicas: int, named: list[Pod]) -> str:
    """Return a sentence on which of the named pods a halt saves. `workload` is as it was before the halt."""
    hooks = (workload.lifecycle.pre_delete, workload.lifecycle.in_place_update)
    revives = not any(hook and hook.mark_pod_not_ready for hook in hooks)
    doomed = sum(
        SPECIFIED_DELETE_LABEL in pod.metadata.labels or (pod.preparing_delete and not revives)
        for pod in named
    )
    text = f"{workload.ref} is halted at {count(replicas, 'replica')}"
    if not workload.caught_up:
        # Kruise deletes all the named pods in one pass, and updates its status only afterwards.
        return f"{text}, but its controller may have begun on the named pods, and replaces any that it takes."
    text += f", which spares {count(len(named) - doomed, 'named pod')}."
    return f"{text} Kruise will still replace {count(doomed, 'other')}." if doomed else text


class _Scaled(Memo):
    # Names that were in `podsToDelete` already.
    listed_before: list[str] = field(default_factory=list, name="listed before")
    # The sentence that describes the halt, and the replicas that it sets. Both are saved before its write.
    halt: str = ""
    halted_at: int | None = field(default=None, name="halted at")
    unsafe_to_halt: bool = field(default=False, name="not halted")


class SetReplicas(Handler[steps.SetReplicas]):
    memo = Remembers(_Scaled)

    @property
    def rechecks(self) -> bool:
        # Retaining the PVs takes time, during which the controller's choice of pods may have changed.
        return True

    def observe(self) -> str | None:
        workload = self.require(self.step.target, Workload).object
        if workload.replicas != self.step.replicas:
            return None
        # The controller drops a name from the list once its pod has gone.
        unlisted = {pod.uid for pod in self.step.pods_to_delete if pod.name not in workload.pods_to_delete}
        if unlisted and any(pod.uid in unlisted for pod in self._active_pods()):
            return None
        return f"The workload is set to {count(self.step.replicas, 'replica')}."

    def act(self) -> None:
        self.require_doomed_unmarked()
        live = self.require(self.step.target, Workload)
        if live.object.metadata.generation != self.step.generation or live.object.deleting:
            raise Blocked(f"{self.step.target} has been changed since the plan was made.")
        named = [pod.name for pod in self.step.pods_to_delete]
        self.memo.listed_before = list(live.object.pods_to_delete)
        self._patch(live, self.step.replicas, [*live.object.pods_to_delete, *named] if named else None)

    def put_back(self) -> str | None:
        """Halt the scale-down if that is safe (safety rule 8).

        The replicas are raised in the same patch. If the names were only taken out of podsToDelete, the
        controller would choose other pods to delete.
        """
        live = self.client.get(self.step.target, Workload) if self.record.wrote else None
        if live is None:
            return None
        added = {pod.name for pod in self.step.pods_to_delete}.difference(self.memo.listed_before)
        ours = added.intersection(live.object.pods_to_delete)
        if not ours:
            return self.memo.halt if self._halted_already(live.object, added) else None
        snapshot = self.context.read(self.step.target.namespace, HALT_KINDS)
        active = [pod for pod in snapshot.pods_of(self.step.target.uid) if pod.active]
        spared = ours & {pod.name for pod in active}
        size = live.object.replicas or 0
        replicas = max(len(active), size)
        # If someone else has changed the replicas since, leave them alone (safety rule 11).
        if not spared or (size != self.step.replicas and size != replicas):
            return None
        names = [name for name in live.object.pods_to_delete if name not in ours]
        seen = replace(live.object.status, observed_generation=live.object.metadata.generation)
        going_on = replace(live.object, status=seen)
        halted = replace(going_on, replicas=replicas, pods_to_delete=tuple(names))
        at_risk = claims_at_risk(snapshot, halted)
        if self._halt_endangers(snapshot, going_on, at_risk):
            self.memo.unsafe_to_halt = True
            return None
        named, risked = [pod for pod in active if pod.name in spared], {claim.name for claim in at_risk}
        note = halt_note(live.object, replicas, named)
        if due := sum(not is_condemned(halted, p) and not risked.isdisjoint(p.claim_names) for p in named):
            note += f" Its rollout may still recreate {count(due, 'named pod')}, on empty PVCs."
        self.memo.halt, self.memo.halted_at = note, replicas
        self._patch(live, replicas, names)
        return note

    def left_behind(self) -> str | None:
        if not self.record.wrote or self.record.state == "put-back":
            return None
        target = self.step.target
        try:
            live = self.client.get(target, Workload)
        except ClusterError:
            named = ", and still deletes any pod named in podsToDelete" if self.step.pods_to_delete else ""
            return f"{target} may be set to {self.step.replicas} replicas. Its controller carries on{named}."
        if live is None:
            return None
        size = count(live.object.replicas or 0, "replica")
        if self.memo.unsafe_to_halt:
            return (
                f"{target} keeps scaling down to {size}. If it were stopped halfway, "
                "its partition would make it recreate pods whose PVs are not retained."
            )
        named = ", and still deletes any pod named in podsToDelete" if live.object.pods_to_delete else ""
        return f"{target} is set to {size}. Its controller carries on{named}."

    def _halted_already(self, workload: Workload, added: set[str]) -> bool:
        """Return whether the halt has been written already, as after a lost reply.

        The caller has found none of the plan's pods in podsToDelete. The controller removes a name only when
        its pod is gone, so a named pod that still exists shows that the halt removed it.
        """
        if not self.memo.halt or workload.replicas != self.memo.halted_at:
            return False
        return any(pod.name in added for pod in self._active_pods())

    def _halt_endangers(self, snapshot: Snapshot, going_on: Workload, at_risk: list[Claim]) -> bool:
        """Return whether halting would endanger an otherwise safe PVC whose PV is not retained.

        A partition in percent changes with the replicas, so stopping halfway may start a rollout.
        """
        no_worse = {claim.uid for claim in claims_at_risk(snapshot, going_on)}
        no_worse |= self.context.plan.retained_claims
        return any(c.spec.volume_name and c.uid not in no_worse for c in at_risk)

    def _active_pods(self) -> list[Pod]:
        target = self.step.target
        return [pod for pod in self.pods_in(target.namespace) if pod.active and pod.owned_by(target.uid)]

    def _patch(self, live: Live[Workload], replicas: int, names: list[str] | None) -> None:
        strategy = {} if names is None else {"scaleStrategy": {"podsToDelete": list(dict.fromkeys(names))}}
        self.client.patch(live, {"spec": {"replicas": replicas, **strategy}})


class _Before(Memo):
    # UIDs of the workload and its ReplicaSets.
    owners: list[str] = []
    # The names of the pods, and of the PVCs, by UID.
    pods: dict[str, str] = {}
    claims: dict[str, str] = {}
    # The names of the pods whose fate depends on a tie, and of their PVCs.
    uncertain_pods: list[str] = field(default_factory=list, name="uncertain pods")
    uncertain_claims: list[str] = field(default_factory=list, name="uncertain claims")


def _compare(
    subject: str, names: dict[str, str], predicted: set[str], observed: set[str], uncertain: list[str]
) -> Comparison:
    return Comparison(
        subject,
        sorted(names[uid] for uid in predicted if uid in names),
        sorted(names[uid] for uid in observed),
        uncertain,
    )


class AwaitScale(Handler[steps.AwaitScale]):
    memo = Remembers(_Before)
    deadline_seconds = 1800
    interruptible = True

    def prepare(self, snapshot: Snapshot) -> None:
        uid = self.step.target.uid
        owners = [uid, *(w.uid for w in snapshot.workloads.values() if w.owned_by(uid))]
        pods = [pod for owner in owners for pod in snapshot.pods_of(owner) if pod.active]
        retained = self.context.plan.retained_claims
        claims = [claim for pod in pods for claim in snapshot.claims_of(pod)]
        claims += [claim for claim in snapshot.all(Claim) if claim.uid in retained]
        self.memo.owners = owners
        self.memo.pods = {pod.uid: pod.name for pod in pods}
        self.memo.claims = {claim.uid: claim.name for claim in claims if not claim.deleting}
        self.memo.claims |= {claim.uid: claim.name for claim in self.step.deleted_claims}
        unsure = {ref.uid for ref in self.step.uncertain_pods}
        self.memo.uncertain_pods = sorted(pod.name for pod in pods if pod.uid in unsure)
        self.memo.uncertain_claims = sorted(
            {name for pod in pods if pod.uid in unsure for name in pod.claim_names}
        )

    def observe(self) -> str | None:
        step = self.step
        workload = self.require(step.target, Workload).object
        if workload.replicas != step.replicas:
            raise Blocked(f"Someone has set {step.target} to {workload.replicas} replicas.")
        pods = {pod.uid: pod for pod in self.pods_in(step.target.namespace)}
        claims = {c.uid: c for c in self.client.list(kinds.CLAIM, Claim, step.target.namespace)}
        self.require_doomed_unmarked(claims.values())

        held = {ref.uid for ref in step.held_pods if ref.uid in pods and pods[ref.uid].preparing_delete}
        gone = {uid for uid in self.memo.pods if uid not in pods or pods[uid].deleting} | held
        lost = {uid for uid in self.memo.claims if uid not in claims or claims[uid].deleting}
        expected = {ref.uid for ref in (*step.removed_pods, *step.held_pods, *step.recreated_pods)}
        doomed = {ref.uid for ref in step.deleted_claims}
        self.context.progress.comparisons = [
            _compare("Pods removed or recreated", self.memo.pods, expected, gone, self.memo.uncertain_pods),
            _compare("PVCs deleted", self.memo.claims, doomed, lost, self.memo.uncertain_claims),
        ]

        expected &= self.memo.pods.keys()
        to_go = max(len(expected), len(self.memo.pods) - step.replicas - step.surge)
        if len(gone) < to_go:
            raise Waiting(f"{len(gone)} of {to_go} pods have gone.")
        # Until the controller has caught up, no PVC is out of danger, so no reclaim policy may be restored.
        if not workload.caught_up and any(isinstance(s, steps.ReturnPolicy) for s in self.context.plan.steps):
            raise Waiting(f"The controller has not caught up with {step.target}.")
        self._await_size(workload, [pod for pod in pods.values() if pod.active and not pod.preparing_delete])
        if step.old_pods is not None:
            await_revision(workload, (p for p in pods.values() if p.uid not in held), step.old_pods)
        leaving = [p for p in pods.values() if p.uid in gone and p.metadata.deletion_timestamp]
        if ending := [p for p in leaving if self.now < (p.metadata.deletion_timestamp or self.now) + OVERDUE]:
            raise Waiting(f"Waiting for {count(len(ending), 'pod')} to finish terminating.")
        # Do not wait for a PVC that a pod still uses. It goes when the pod does, and its PV is retained.
        in_use = {name for pod in pods.values() if pod.uid in self.memo.pods for name in pod.claim_names}
        if going := [ref for ref in step.deleted_claims if ref.uid in claims and ref.name not in in_use]:
            raise Waiting(f"Waiting for {count(len(going), 'PVC')} to go.")
        lingering = sorted(pods[uid].name for uid in gone if uid in pods)
        went = f"{count(len(gone) - len(lingering), 'pod')} and {count(len(lost - claims.keys()), 'PVC')}"
        still = f" Still terminating, or in a preDelete hook: {listed(lingering)}." if lingering else ""
        return f"{went} have gone.{still}"

    def _await_size(self, workload: Workload, active: list[Pod]) -> None:
        """Raise Waiting until the pods that must go are gone, and the workload is down to its size.

        A pod that went for another reason, such as an eviction, does not count in place of one that must go.
        """
        owners, removed = set(self.memo.owners), {ref.uid for ref in self.step.removed_pods}
        members = [pod for pod in active if pod.controller and pod.controller.uid in owners]
        for pod in members:
            if pod.uid in removed and (workload.kind == "StatefulSet" or is_condemned(workload, pod)):
                raise Waiting(f"{pod.ref} has yet to go.")
        if (surplus := len(members) - self.step.replicas - self.step.surge) > 0:
            raise Waiting(f"Waiting for {count(surplus, 'more pod')} to be removed.")
