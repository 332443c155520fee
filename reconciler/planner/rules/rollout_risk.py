"""Reports a CloneSet whose pending update will delete PVCs, or is paused by Fleetkeeper or in Git."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.controllers.cloneset.pending import PendingUpdate, pending_update
from reconciler.controllers.forecast import is_condemned
from reconciler.model import kinds
from reconciler.model.phrases import count
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner import causes, retention
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.claims.managers import Rival, pause_rivals, paused_in_git
from reconciler.planner.evidence import workload_links
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Intent
from reconciler.planner.previews.notices import not_caught_up
from reconciler.planner.remedies.keep_claims import HOLD_FIRST, KeepClaims, condemned_sentence
from reconciler.planner.request import FixFinding
from reconciler.planner.requests.pause import leave_update_to, plan_resume
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits

NAME = "rollout-risk"

KEEP_CLAIMS = Remedy(
    "keep-claims",
    "Keep the set paused and evict its old pods, so that each comes back updated on the same PVCs.",
    keeps="Every PVC and its data.",
    loses="Each pod is down while it is replaced.",
)
RESUME = Remedy(
    "resume",
    "Unpause the set for this update, then pause it again.",
    keeps="Every PVC and its data.",
    loses="Containers restart as they are updated.",
)
RETAIN = Remedy(
    "retain-volumes",
    "Set the PVs at risk to Retain, and leave the CloneSet to the tool that manages it.",
    keeps="The data, in quarantine, of each PVC that the update deletes.",
    loses="The update still deletes the PVCs, and the pods start empty.",
)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for workload in snapshot.all(Workload):
        pending = pending_update(snapshot, workload, now)
        if pending is None:
            continue
        if not (pending.set_claims or workload.held or (paused_in_git(workload) and workload.claim_specs)):
            continue
        remedies, withheld = _remedies(snapshot, policy, now, pending)
        classes = {claim.spec.storage_class_name or "" for claim in pending.claims}
        size = sum(claim.size for claim in pending.claims)
        yield Finding(
            rule=NAME,
            object=workload.ref,
            summary=_summary(pending, size),
            evidence=tuple(_evidence(pending)),
            remedies=tuple(remedies),
            withheld=tuple(withheld),
            impact=Impact(size, classes.pop() if len(classes) == 1 else ""),
            chain=(
                *(Link(member.pod.ref, "will be recreated") for member in pending.recreated),
                *(Link(claim.ref, "will be deleted", at_fault=True) for claim in pending.claims),
                *workload_links(workload),
            ),
            revision=workload.status.update_revision,
            # A pause by hand may be someone halting a bad release, and an unpaused set would be paused.
            in_person=not (workload.held or paused_in_git(workload)),
        )


def _summary(pending: PendingUpdate, size: int) -> str:
    workload = pending.workload
    if not pending.claims:
        return (
            f"An update of {count(pending.due, 'pod')} of CloneSet {workload.name} is waiting, because the "
            "set is paused."
        )
    when = "Once unpaused, the" if workload.paused else "The"
    return (
        f"{when} update of CloneSet {workload.name} will recreate {count(len(pending.recreated), 'pod')} "
        f"and delete {count(len(pending.claims), 'PVC')} ({format_bytes(size)})."
    )


def _evidence(pending: PendingUpdate) -> Iterator[str]:
    workload = pending.workload
    yield f"The update to revision {workload.status.update_revision} has {count(pending.due, 'pod')} to go."
    yield from pending.reasons
    if workload.held:
        yield "Fleetkeeper has paused the set, so the update waits."
    elif paused_in_git(workload):
        yield "The set is paused in Git."
    elif workload.paused:
        yield "Someone other than Fleetkeeper paused the set."
    else:
        yield "The set is not paused, so the controller deletes PVCs as fast as maxUnavailable lets it."
        if workload.reuses_claims and not pause_rivals(workload, paused=True):
            yield HOLD_FIRST
    if condemned := [m for m in pending.unpaused.members if is_condemned(workload, m.pod)]:
        yield condemned_sentence(condemned)


def _pause_managers(pending: PendingUpdate) -> list[Rival]:
    """Return the other tools that manage the set's pause, if a remedy would have to change that pause."""
    workload = pending.workload
    if pending.claims:
        # Kruise Rollouts unpauses even a set that is already paused.
        return (
            [] if workload.paused and not workload.paused_by_rollouts else pause_rivals(workload, paused=True)
        )
    return pause_rivals(workload, paused=False)


def _remedies(
    snapshot: Snapshot, policy: Policy, now: datetime, pending: PendingUpdate
) -> tuple[list[Remedy], list[str]]:
    workload = pending.workload
    if not workload.caught_up:
        return [], [not_caught_up(workload)]
    if workload.paused and (wait := causes.awaited_pods(snapshot, workload)):
        return [], [wait]
    volumes = list(filter(None, map(snapshot.volume_of, pending.claims)))
    if placeholders := [reason for volume in volumes for reason in unretainable(volume)]:
        return [], placeholders[:1]
    rivals = _pause_managers(pending)
    if not pending.claims:
        return _remedies_when_no_pvc_is_lost(snapshot, policy, now, workload, rivals)
    if rivals:
        exposed = any(volume.policy != "Retain" for volume in volumes)
        return [RETAIN] if exposed else [], [str(rival) for rival in rivals]
    obstacles = list(KeepClaims(snapshot, policy, now, workload).obstacles())
    if obstacles and workload.held:
        obstacles.append("To let the update delete the PVCs, unpause the set on its page.")
    return [] if obstacles else [KEEP_CLAIMS], obstacles


def _remedies_when_no_pvc_is_lost(
    snapshot: Snapshot, policy: Policy, now: datetime, workload: Workload, rivals: list[Rival]
) -> tuple[list[Remedy], list[str]]:
    """Return the remedies for an update that deletes no PVC, and why any is withheld.

    Such an update can be let through by unpausing, or rolled out by evictions while the set stays paused.
    """
    resume = [RESUME] if workload.held and not rivals else []
    if workload.paused_by_rollouts:
        return resume, [str(rival) for rival in rivals]
    if obstacles := list(KeepClaims(snapshot, policy, now, workload).obstacles()):
        return resume, [
            *map(str, rivals),
            *(f"Evicting the pods to keep their PVCs is not offered. {obstacle}" for obstacle in obstacles),
        ]
    return [*resume, KEEP_CLAIMS], []


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    workload = snapshot.workloads[request.target.uid]
    if request.remedy == KEEP_CLAIMS.name:
        return KeepClaims(snapshot, policy, now, workload).plan()
    pending = pending_update(snapshot, workload, now)
    assert pending is not None
    if request.remedy == RESUME.name:
        return plan_resume(snapshot, pending)
    return leave_update_to(_pause_managers(pending), snapshot, workload)


RULE = Rule(
    NAME,
    title="Rollout risk",
    icon="workload",
    category=Category.PRESSING,
    reads=(*retention.READS, kinds.REVISION, kinds.NODE),
    find=find,
    plan=plan,
    blind_without=(kinds.CLONE_SET, kinds.POD),
    remedies={
        KEEP_CLAIMS.name: Traits("Keep PVCs", passes_breaker=True, may_stand=True),
        RESUME.name: Traits(passes_breaker=True),
        RETAIN.name: Traits("Retain PVs", passes_breaker=True),
    },
)
