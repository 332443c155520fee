"""A workload that runs on a new PVC, or waits for one, while its earlier data is in quarantine."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed, titled, when
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import RESTORED_ANNOTATION, Claim
from reconciler.model.workload import Workload
from reconciler.planner import retention
from reconciler.planner.claims.disks import hold_same_data
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.protection import is_ephemeral
from reconciler.planner.claims.stranded_pods import Stranding
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.evidence import pod_link, storage_links, workload_links
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Intent, Refusal
from reconciler.planner.request import FixFinding, Restore
from reconciler.planner.requests.quarantine import Quarantined, quarantined_volumes
from reconciler.planner.requests.restore import plan_restore
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits

NAME = "data-in-quarantine"
SHOWN = 10

RESTORE = Remedy(
    "restore",
    "Bind the PVC to its earlier PV, so that the pod can start.",
    keeps="The earlier data.",
    loses="Nothing.",
)
REPLACE = Remedy(
    "replace",
    "Swap the earlier PV back in, and restart the pods on it.",
    keeps="The earlier data, and in quarantine all that was written to the present PV.",
    loses="The pods restart, and no longer see what was written since.",
)


@dataclass
class _Case:
    earlier: list[Quarantined]
    # The pod that waits, or else the PVC that has the name, or the CloneSet that was made again.
    subject: Pod | Claim | Workload


def _cases(snapshot: Snapshot, policy: Policy, use: ClaimUse) -> dict[str, _Case]:
    cases: dict[str, _Case] = {}
    placements = Placements(snapshot, policy)
    for held in quarantined_volumes(snapshot, policy):
        volume = snapshot.volumes[held.volume.name]
        placement = placements.of(volume)
        # What a lost node took with it was replaced on purpose, and no pod could mount it.
        if volume.deleting or (placement and not placement.reachable):
            continue
        if subject := _subject(snapshot, use, held):
            cases.setdefault(subject.uid, _Case([], subject)).earlier.append(held)
    return cases


def _subject(snapshot: Snapshot, use: ClaimUse, held: Quarantined) -> Pod | Claim | Workload | None:
    namespace, name = held.claim.namespace, held.claim.name
    present = snapshot.claims.get((namespace, name))
    # The former PVC itself, which went between the read of the PVCs and that of the PVs.
    if present and present.uid == held.claim.uid:
        return None
    if present is None or present.status.phase == "Pending":
        pods = snapshot.pods_naming(namespace, name)
        if waiting := [p for p in pods if p.active and not p.spec.node_name and name in p.spec.named_claims]:
            return waiting[0]
    if present is None:
        return _remade_clone_set(snapshot, use, held)
    volume = snapshot.volume_of(present)
    if volume and hold_same_data(snapshot, volume, snapshot.volumes[held.volume.name]):
        return None
    # A person chose that PV, so the others of its name are meant to be in quarantine.
    chosen = volume is not None and RESTORED_ANNOTATION in volume.metadata.annotations
    return None if chosen or present.deleting or is_ephemeral(snapshot, present) else present


def _remade_clone_set(snapshot: Snapshot, use: ClaimUse, held: Quarantined) -> Workload | None:
    """Its new PVCs have other ids. Only its age tells it from a set that was scaled in."""
    volume = snapshot.volumes[held.volume.name]
    note = volume.retention
    if note is None or INSTANCE_ID_LABEL not in note.claim_metadata.labels:
        return None
    existed = min(note.retained_at, volume.status.last_phase_transition_time or note.retained_at)
    for workload in use.sets_naming(held.claim.namespace, held.claim.name):
        made = workload.metadata.creation_timestamp
        if workload.kind == "CloneSet" and not workload.deleting and made and made > existed:
            return workload
    return None


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    use, stranding = ClaimUse(snapshot), Stranding(snapshot, policy, now)
    for case in _cases(snapshot, policy, use).values():
        subject, size = case.subject, sum(held.bytes for held in case.earlier)
        data = f"{format_bytes(size)} of earlier data is in quarantine"
        blocked = False
        if isinstance(subject, Pod):
            names = listed(sorted({held.claim.name for held in case.earlier}))
            summary, chain = f"Pod {subject.name} waits for PVC {names}, whose {data}.", [pod_link(subject)]
            # `stuck-pod` counts those that it reports.
            blocked = subject.controller is not None and stranding.cause(subject) is None
        elif isinstance(subject, Claim):
            summary = f"PVC {subject.name} was made again, while its {data}."
            chain = [*map(pod_link, snapshot.pods_using(subject)[:SHOWN]), *storage_links(snapshot, subject)]
        else:
            summary, chain = f"{titled(subject)} was made again, while its {data}.", workload_links(subject)
        remedies, withheld = _remedies(snapshot, policy, use, case)
        yield Finding(
            rule=NAME,
            object=subject.ref,
            summary=summary,
            evidence=(
                f"It was made at {when(subject.metadata.creation_timestamp)}.",
                *(
                    f"PV {held.volume.name} of the former PVC {held.claim.name} has been in quarantine "
                    f"since {when(held.since)}."
                    for held in case.earlier[:SHOWN]
                ),
                "If the earlier data is not wanted, purge it.",
            ),
            remedies=remedies,
            withheld=withheld,
            impact=Impact(size, case.earlier[0].storage_class, blocked_replicas=int(blocked)),
            # All of them, as no standing purge takes a PV that is in a finding's chain.
            chain=(*chain, *(Link(held.volume, "in quarantine", at_fault=True) for held in case.earlier)),
        )


def _remedies(
    snapshot: Snapshot, policy: Policy, use: ClaimUse, case: _Case
) -> tuple[tuple[Remedy, ...], tuple[str, ...]]:
    if isinstance(case.subject, Workload):
        return (), ("A CloneSet takes no PVC back. Restore each from Quarantine, and copy its data over.",)
    if len({held.claim.name for held in case.earlier}) < len(case.earlier):
        several = count(len(case.earlier), "PV")
        return (), (f"{several} have had that name. Choose the one to restore in Quarantine.",)
    try:
        _intent(snapshot, policy, use, case)
    except Refusal as refusal:
        return (), refusal.reasons
    swaps = isinstance(case.subject, Claim) and case.subject.status.phase != "Pending"
    return (REPLACE if swaps else RESTORE,), ()


def _intent(snapshot: Snapshot, policy: Policy, use: ClaimUse, case: _Case) -> Intent:
    def restoring(volume: Ref) -> Intent:
        return plan_restore(snapshot, policy, Restore(volume, replace=True), use)

    parts = [restoring(held.volume) for held in case.earlier]
    return Intent(
        " ".join(part.summary for part in parts),
        [step for part in parts for step in part.steps],
        [effect for part in parts for effect in part.effects],
        list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    use = ClaimUse(snapshot)
    return _intent(snapshot, policy, use, _cases(snapshot, policy, use)[request.target.uid])


RULE = Rule(
    NAME,
    title="Data in quarantine",
    icon="archive",
    category=Category.PRESSING,
    reads=(*retention.READS, kinds.NODE),
    find=find,
    plan=plan,
    blind_without=(kinds.CLAIM,),
    remedies={
        RESTORE.name: Traits(urgent=True, passes_breaker=True),
        REPLACE.name: Traits("Swap the earlier PV back", urgent=True, passes_breaker=True),
    },
)
