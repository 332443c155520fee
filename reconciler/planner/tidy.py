"""Giving back the reclaim policy of volumes that a stopped plan left retained (safety rule 8)."""

from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claim_use import ClaimUse
from reconciler.planner.evidence import titled
from reconciler.planner.plan import Change, Effect, Plan, Refusal
from reconciler.planner.pod_removal import claims_going_with
from reconciler.planner.requests import Tidy
from reconciler.planner.rollout.risk import claims_at_risk
from reconciler.planner.steps import ReturnPolicy
from reconciler.planner.wording import count


def plan_tidy(snapshot: Snapshot, request: Tidy) -> Plan:
    volumes = (snapshot.by_uid.get(ref.uid) for ref in sorted(set(request.volumes)))
    retained = [
        (volume, claim)
        for volume in volumes
        if isinstance(volume, Volume) and volume.retention and (claim := snapshot.claim_of(volume))
    ]
    dangers = _dangers(snapshot, [claim for _, claim in retained])
    notes = [f"Volume {v.name} stays retained: {dangers[c.uid]}." for v, c in retained if c.uid in dangers]
    safe = [(volume, claim) for volume, claim in retained if claim.uid not in dangers]
    if not safe:
        raise Refusal(*notes or ["None of these volumes is still retained under a live claim."])
    return Plan(
        request,
        f"Gives {count(len(safe), 'volume')} back the reclaim policy that Fleetkeeper had set to Retain.",
        tuple(ReturnPolicy(target=volume.ref, claim=claim.ref) for volume, claim in safe),
        tuple(Effect(Change.VOLUME_UNPROTECTED, volume.ref, volume.size) for volume, _ in safe),
        tuple(notes),
    )


def _dangers(snapshot: Snapshot, claims: list[Claim]) -> dict[str, str]:
    """Claim UID to the reason why it might still be deleted."""
    use = ClaimUse(snapshot)
    sets = {workload.uid: workload for claim in claims for workload in use.sets_of(claim)}
    dangers = {
        claim.uid: f"{titled(workload)} may yet delete claim {claim.name}"
        for workload in sets.values()
        for claim in claims_at_risk(snapshot, workload)
    }
    leaving = [pod for pod in snapshot.all(Pod) if _leaving(snapshot, pod)]
    dangers |= {
        c.uid: f"claim {c.name} goes with a pod that is leaving" for c in claims_going_with(snapshot, leaving)
    }
    for claim in claims:
        owners = (snapshot.by_uid.get(owner.uid) for owner in claim.metadata.owner_references)
        if claim.deleting:
            dangers[claim.uid] = f"claim {claim.name} is being deleted"
        elif any(owner is None or owner.deleting for owner in owners):
            dangers[claim.uid] = f"an owner of claim {claim.name} is being deleted, or was not found"
    return dangers


def _leaving(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.nodes.get(pod.spec.node_name)
    on_failed_node = bool(pod.spec.node_name) and (node is None or not node.ready or node.out_of_service)
    return not pod.active or on_failed_node
