"""Safety rule 7 for a set that lacks a pod: its rollout or scale-down waits, and goes on once it has one.

A Job waits too: it does not end, and so does not expire, while one of its pods is terminating.
"""

from collections.abc import Collection

from msgspec.structs import replace

from reconciler.controllers.garbage import claims_going_with
from reconciler.model.phrases import count, listed, titled
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.plan import Plan
from reconciler.planner.retention import protect
from reconciler.planner.risk import claims_at_risk


def sets_waiting_on(snapshot: Snapshot, pods: Collection[Pod]) -> list[Workload]:
    """Those that get no working pod in place of one of these, or do not end, until it is dealt with."""
    waiting = {}
    for pod in pods:
        workload = snapshot.workload_of(pod)
        if workload is None or workload.deleting:
            continue
        keeps_its_place = workload.kind == "CloneSet" and (pod.active or workload.reuses_claims)
        if keeps_its_place or workload.kind == "StatefulSet" or (workload.expires and not workload.finished):
            waiting[workload.ref] = workload
    # A StatefulSet cannot start a pod until its deleted claim has gone, whoever holds that.
    use = ClaimUse(snapshot)
    for claim in claims_going_with(snapshot, pods):
        if claim.deleting and (workload := use.wanting(claim.namespace, claim.name)):
            waiting[workload.ref] = workload
    return [waiting[ref] for ref in sorted(waiting)]


def retaining_for(snapshot: Snapshot, sets: Collection[Workload], plan: Plan) -> Plan:
    """The change is someone else's and the plan does not wait for it, so it gives no policy back."""
    covered = plan.retained_claims
    claims: list[Claim] = []
    names: list[str] = []
    jobs: list[str] = []
    for workload in sets:
        exposed = [c for c in claims_at_risk(snapshot, workload) if c.uid not in covered and not c.deleting]
        if any(map(snapshot.volume_of, exposed)):
            claims += exposed
            (jobs if workload.expires else names).append(titled(workload))
    if not claims:
        return plan
    protection = protect(snapshot, at_risk=claims)
    risks = [f"A rollout or scale-down of {listed(names)} may then go on and delete claims"] if names else []
    risks += [f"{listed(jobs)} may then end and be deleted, claims and all"] if jobs else []
    retained = count(len(protection.before), "volume")
    return replace(
        plan,
        summary=f"{plan.summary} {', and '.join(risks)}, so it first retains {retained} for that.",
        steps=(*protection.before, *plan.steps),
        effects=(*plan.effects, *protection.effects),
    )
