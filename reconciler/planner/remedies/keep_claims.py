"""Plans the `keep-claims` rollout, which updates a CloneSet without losing its PVCs.

Kruise deletes a pod's PVCs only when it deletes that pod itself. So the plan pauses the set and evicts the
old pods. An evicted pod leaves its PVCs behind, and the set's next pod takes their instance id, and with it
the old pod's name and data.

For example, evicting web-a leaves data-web-a without a pod. Kruise creates a new web-a on the new revision,
which mounts data-web-a. Pods that are evicted together may swap ids. That is harmless, since every
replacement is on the new revision and its id decides which PVCs it mounts.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

from msgspec.structs import replace

from reconciler.controllers.cloneset.method import claim_templates_differ, revision_of
from reconciler.controllers.cloneset.order import priority
from reconciler.controllers.cloneset.pending import forecast_with
from reconciler.controllers.cloneset.spread import subset_of
from reconciler.controllers.criteria import deletion_cost
from reconciler.controllers.forecast import LEAVING, Member, is_hooked
from reconciler.controllers.garbage import claims_going_with
from reconciler.controllers.limits import cloneset_limits, scaled
from reconciler.model.budget import Budget
from reconciler.model.phrases import count, listed
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.effects import (
    deletions,
    local_disk_notes,
    removals_after,
    storage_sentence,
)
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.previews.impact import impact_of
from reconciler.steps import PodWithClaims, ReplacePods, SetHold, Step

HOLD_FIRST = (
    "While the rollout runs, each pod that it replaces makes a plan to keep the PVCs go stale. First pause "
    "the set, with Keep PVCs on updates on the workload's page. Then choose Keep PVCs on the set's finding."
)


def _in_order(members: list[Member]) -> list[Member]:
    """Return the pods in the order of eviction: unready pods first, then one subset at a time.

    Unready pods count against maxUnavailable for as long as they stay. WorkloadSpread subsets are ordered by
    deletion cost: where Kruise counts each revision's pods separately, new pods fill the first subset first,
    and Kruise gives that subset's old pods the lowest cost.
    """
    by_cost = sorted(members, key=lambda member: deletion_cost(member.pod))
    costs = {subset_of(member.pod): deletion_cost(member.pod) for member in by_cost}
    return sorted(members, key=lambda m: (m.ready, costs[subset := subset_of(m.pod)], subset))


class KeepClaims:
    def __init__(self, snapshot: Snapshot, policy: Policy, now: datetime, workload: Workload) -> None:
        self._snapshot, self._policy, self._now, self._workload = snapshot, policy, now, workload
        self._limits = cloneset_limits(replace(workload, paused=True), workload.replicas or 0)
        self._forecast = forecast_with(snapshot, workload, now, paused=True)
        # A pause does not save pods that are already marked for deletion. It also ends the surge, so surplus
        # pods are deleted too.
        self.condemned = self._forecast.having(*LEAVING, "blocked")
        old = [member for member in self._forecast.having("kept") if not member.updated]
        old.sort(key=lambda member: (priority(workload, member.pod), member.ready, member.name))
        self._evicted = _in_order(old[: max(len(old) - self._limits.partition, 0)])

    def obstacles(self) -> Iterator[str]:
        if not self._workload.reuses_claims:
            yield "PVC reuse is off, so Kruise deletes a pod's PVCs however the pod is removed."
            return
        if not self._evicted:
            yield "The controller has already chosen to delete every pod that is not yet updated."
        if self._limits.unavailable <= 0:
            yield (
                "maxUnavailable is zero, and a paused set has no surge, so no pod may be evicted. Raise "
                "maxUnavailable."
            )
        elif self._cannot_make_pods():
            yield "scaleStrategy.maxUnavailable is used up, so the set would not replace an evicted pod."
        elif stuck := self._pods_using_up_max_unavailable():
            yield (
                f"maxUnavailable is used up by {listed(stuck)}, so no ready pod may be evicted. Fix those "
                "pods first."
            )
        if any(member.fate == "blocked" or member.uncertain for member in self.condemned):
            yield (
                "The controller must first delete some pods, and is either blocked or could pick any of "
                "several. Pause the set, and wait until those pods are gone."
            )
        if spare := self._spare_claims():
            yield (
                f"The set has spare PVCs, which a replacement could mount instead of its own: "
                f"{listed(claim.name for claim in spare)}. Quarantine those PVCs, or wait for their pods."
            )
        if changed := [member.name for member in self._evicted if self._templates_changed(member)]:
            yield (
                f"The volumeClaimTemplates have changed. The PVCs of {listed(changed)} would not get that "
                "change."
            )
        if hooked := [member.name for member in self._evicted if is_hooked(self._workload, member.pod)]:
            yield f"An eviction would skip the preDelete hook of {listed(hooked)}."
        elif held := [member.name for member in self._evicted if member.pod.metadata.finalizers]:
            yield f"A finalizer may keep a pod Terminating once evicted: {listed(held)}."
        yield from list(self._unreachable_local_volumes()) or self._unready_nodes()

    def _cannot_make_pods(self) -> bool:
        limit, first = self._workload.scale_max_unavailable, set(self._evicted[: self._limits.unavailable])
        unready = sum(not member.ready and member not in first for member in self._forecast.having("kept"))
        return limit is not None and unready >= scaled(limit, self._limits.replicas, round_up=True)

    def _pods_using_up_max_unavailable(self) -> list[str]:
        """Return the long-unavailable pods that use up maxUnavailable, and that this plan would not evict."""
        pods, evicted = self._snapshot.pods_of(self._workload.uid), set(self._evicted)
        missing = max(self._limits.replicas - len(self._forecast.members), 0)
        unready = (m.pod for m in self._forecast.having("kept") if not m.ready and m not in evicted)
        stuck = [pod.name for pod in pods if pod.deleting and self._is_overdue(pod)][:missing]
        stuck += [pod.name for pod in unready if self._is_overdue(pod)]
        needs_room = any(member.available for member in evicted)
        return stuck if needs_room and len(stuck) >= self._limits.unavailable else []

    def _is_overdue(self, pod: Pod) -> bool:
        return pod.seconds_unchanged(self._now) >= self._policy.stuck_after_seconds

    def _unready_nodes(self) -> Iterator[str]:
        """Yield an obstacle if a pod's node is down and not fenced, since no kubelet would end that pod."""
        nodes = filter(None, (self._snapshot.nodes.get(m.pod.spec.node_name) for m in self._evicted))
        if down := sorted({node.name for node in nodes if not (node.ready or node.out_of_service)}):
            yield f"An evicted pod would stay Terminating, as its node is not Ready: {listed(down)}."

    def _claims(self, member: Member) -> list[Claim]:
        return self._forecast.deletes_with(member.pod)

    def _spare_claims(self) -> list[Claim]:
        taken = {member.pod.metadata.labels.get(INSTANCE_ID_LABEL) for member in self._forecast.members}
        return [
            claim
            for claim in self._snapshot.claims_owned_by(self._workload.uid)
            if not claim.deleting and claim.metadata.labels.get(INSTANCE_ID_LABEL) not in taken
        ]

    def _templates_changed(self, member: Member) -> bool:
        """Return whether the set's PVC templates no longer match this pod's PVCs.

        A change to the templates alone creates no new revision, so the PVCs themselves are compared too.
        """
        workload = self._workload
        digests = (member.revision, workload.status.update_revision)
        revisions = filter(None, (revision_of(self._snapshot, workload, digest) for digest in digests))
        if claim_templates_differ(revisions):
            return True
        templates = {f"{template.name}-{member.name}": template for template in workload.claim_specs}
        claims = {claim.name: claim for claim in self._claims(member)}
        return claims.keys() != templates.keys() or any(
            template.size > claims[name].size
            or template.storage_class not in (None, claims[name].spec.storage_class_name)
            for name, template in templates.items()
        )

    def _unreachable_local_volumes(self) -> Iterator[str]:
        placements = Placements(self._snapshot, self._policy)
        claims = (claim for member in self._evicted for claim in self._snapshot.claims_of(member.pod))
        places = filter(None, map(placements.of, filter(None, map(self._snapshot.volume_of, claims))))
        stranding = {
            place.node_name: "cordoned" if place.reachable else "not Ready, or gone"
            for place in places
            if not any(node.ready and not node.spec.unschedulable for node in place.nodes)
        }
        for state in sorted(set(stranding.values())):
            nodes = listed(sorted(name for name in stranding if stranding[name] == state))
            yield f"A replacement could not reach its local PV, whose node is {state}: {nodes}."

    def plan(self) -> Intent:
        snapshot, workload, evicted = self._snapshot, self._workload, self._evicted
        impact = impact_of(snapshot, self._forecast)
        storage = deletions(
            snapshot, [*impact.deleted, *claims_going_with(snapshot, [m.pod for m in evicted])]
        )
        steps: list[Step] = []
        effects = [*impact.effects, *(Effect(Change.POD_REPLACED, member.pod.ref) for member in evicted)]
        effects += removals_after(snapshot, [member.pod for member in evicted])
        if not workload.paused:
            steps.append(SetHold(target=workload.ref, held=True, revision=workload.status.update_revision))
            effects.append(Effect(Change.WORKLOAD_CHANGED, workload.ref))
        if self.condemned:
            steps.append(impact.wait(workload, self._limits.replicas))
        kept = sum(len(self._claims(member)) for member in evicted)
        return Intent(
            f"Updates {count(len(evicted), 'pod')} of {workload.ref} by eviction, "
            f"{self._limits.unavailable:,} at a time, and keeps their {count(kept, 'PVC')}."
            + storage_sentence(storage, lead="Apart from the update, this"),
            (*steps, *self._batches()),
            (*effects, *storage),
            (*self._notes(), *local_disk_notes(snapshot, self._policy, storage)),
            if_overtaken="" if workload.paused else HOLD_FIRST,
        )

    def _batches(self) -> Iterator[ReplacePods]:
        size = self._limits.unavailable
        # Pods evicted together may swap ids, and so PVs. A batch stays within one subset, because another
        # subset's nodes may be unable to reach those PVs.
        subsets = (list(group) for _, group in groupby(self._evicted, lambda member: subset_of(member.pod)))
        for batch in (members[i : i + size] for members in subsets for i in range(0, len(members), size)):
            yield ReplacePods(
                target=self._workload.ref,
                revision=self._workload.status.update_revision,
                pods=tuple(
                    PodWithClaims(member.pod.ref, tuple(claim.ref for claim in self._claims(member)))
                    for member in batch
                ),
                max_unavailable=size,
            )

    def _notes(self) -> Iterator[str]:
        workload = self._workload
        if not workload.paused:
            yield HOLD_FIRST
        if self.condemned:
            yield condemned_sentence(self.condemned)
        if not workload.paused:
            yield (
                "The set stays paused afterwards, so that the next update cannot delete PVCs without an "
                "approval."
            )
        elif not workload.held:
            yield (
                "Someone other than Fleetkeeper paused this set. This plan rolls out the update despite "
                "that pause."
            )
        if any(subset_of(member.pod) for member in self._evicted):
            yield (
                "Pods are evicted one WorkloadSpread subset at a time. A replacement joins the first subset "
                "that has room. If that is not the evicted pod's subset, the plan stops."
            )
        if self._limits.partition:
            yield f"The partition keeps {count(self._limits.partition, 'pod')} on the old revision."
        for budget in self._snapshot.all(Budget):
            if budget.binds_evictions and any(budget.covers(workload, m.pod) for m in self._evicted):
                allowed = count(budget.allowed, "disruption")
                yield f"Each eviction waits for {budget.ref}, which allows {allowed} now."


def condemned_sentence(condemned: list[Member]) -> str:
    names = listed(member.name for member in condemned)
    return (
        f"The controller has already chosen to delete {names}. A pause does not save those pods or their "
        "PVCs."
    )
