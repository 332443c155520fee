"""Finds what uses a PVC: pods, pod templates, and the StatefulSets and CloneSets that create PVCs."""

from itertools import chain, islice
from typing import NamedTuple

from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model import kinds
from reconciler.model.meta import Object
from reconciler.model.phrases import titled
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.runs import has_ended, is_finished_run

SET_KINDS = (kinds.CLONE_SET, kinds.ADVANCED_STATEFUL_SET, kinds.STATEFUL_SET)
# If any of these kinds was not read, a PVC that is in use could look unused.
USER_KINDS = (*kinds.WORKLOADS, kinds.POD)


class KeepReason(NamedTuple):
    """A reason to leave an unused PVC alone.

    A reason that is not firm is called a doubt. A plan that overrides doubts stores their exact text in its
    request, and compares it when it runs. Rewording a doubt therefore makes approved plans go stale.
    """

    reason: str
    # True for a keep mark, a real use, or anything that would make quarantine fail. A person cannot override
    # a firm reason.
    firm: bool = False


class ClaimUse:
    """Answers what uses a PVC. Its indexes are built on demand, so they cost nothing if all are mounted."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._short: dict[str, bool] = {}

    def sets_naming(self, namespace: str, claim_name: str) -> list[Workload]:
        """Return the sets whose PVC templates give this name.

        There can be two: template `a-b` of set `c` gives the same names as template `a` of set `b-c`.
        """
        candidates = self._snapshot.sets_by_prefix(namespace, claim_name)
        return [w for w in candidates if w.kind == "CloneSet" or ordinal_of(claim_name) is not None]

    def sets_of(self, claim: Claim) -> list[Workload]:
        """Return the sets that the PVC belongs to: a StatefulSet by name, and either kind as its owner."""
        named = [w for w in self.sets_naming(claim.namespace, claim.name) if w.kind == "StatefulSet"]
        owners = (self._snapshot.workloads.get(owner.uid) for owner in claim.metadata.owner_references)
        return named + [w for w in owners if w and w.kind in ("CloneSet", "StatefulSet") and w not in named]

    def wanting(self, namespace: str, claim_name: str) -> Workload | None:
        sets = self.sets_naming(namespace, claim_name)
        return next((w for w in sets if w.kind == "StatefulSet" and wants(w, claim_name)), None)

    def awaiting(self, namespace: str, claim_name: str) -> list[Workload]:
        """Return the workloads that would mount a PVC of this name, now or when they next make a pod."""
        naming = [
            each for each in self._snapshot.workloads_naming(namespace, claim_name) if not each.finished
        ]
        wanting = self.wanting(namespace, claim_name)
        return [*naming, wanting] if wanting else naming

    def finished_run(self, claim: Claim) -> Object | None:
        """Return the finished run that used this PVC as scratch space, or None.

        All of the PVC's owners must be finished runs, and every pod and workload that names it must have
        ended.
        """
        snapshot = self._snapshot
        owners = [snapshot.by_uid.get(owner.uid) for owner in claim.metadata.owner_references]
        over = (
            owners
            and all(is_finished_run(snapshot, owner) for owner in owners)
            and all(has_ended(snapshot, pod) for pod in snapshot.pods_using(claim))
            and all(each.finished for each in self._snapshot.workloads_naming(claim.namespace, claim.name))
            and not self.sets_of(claim)
        )
        return owners[0] if over else None

    def in_use(self, claim: Claim) -> bool:
        if pods := self._snapshot.pods_using(claim):
            return not (pods[0].finished and self.finished_run(claim))
        if self._snapshot.workloads_naming(claim.namespace, claim.name):
            return not self.finished_run(claim)
        return self.wanting(claim.namespace, claim.name) is not None

    def uses(self, claim: Claim) -> list[str]:
        """Return a sentence for each use of the PVC."""
        if not claim.deleting and not self.in_use(claim):
            return []
        uses = [
            f"Pod {pod.name} ({pod.status.phase}) "
            + (
                "names this PVC."
                if claim.name in pod.spec.named_claims
                else "has this PVC as an ephemeral volume."
            )
            for pod in self._snapshot.pods_using(claim)
        ]
        uses += [
            f"The pod template of {titled(workload)} names this PVC."
            for workload in self._snapshot.workloads_naming(claim.namespace, claim.name)
        ]
        if wanting := self.wanting(claim.namespace, claim.name):
            uses.append(f"{titled(wanting)} needs this PVC for ordinal {ordinal_of(claim.name)}.")
        return uses

    def is_short(self, workload: Workload) -> bool:
        """Return whether the workload lacks a pod, counting pods as its controller does."""
        if workload.uid not in self._short:
            replicas = workload.replicas or 0
            active = [pod for pod in self._snapshot.pods_of(workload.uid) if pod.active]
            if workload.excludes_preparing_delete:
                active = [pod for pod in active if not pod.preparing_delete]
            counted = len(active)
            if workload.kind == "StatefulSet" and counted:
                # Look at no more ordinals than there are pods, because a spec may ask for billions.
                wanted = islice(chain.from_iterable(workload.ordinal_ranges(replicas)), counted)
                counted = len(
                    {f"{workload.name}-{n}" for n in wanted} & {pod.metadata.name for pod in active}
                )
            self._short[workload.uid] = counted < replicas
        return self._short[workload.uid]
