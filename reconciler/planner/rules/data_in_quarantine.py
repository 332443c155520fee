"""Reports a workload that runs on a new PVC, or waits for one, while its earlier data is in quarantine.

For example, someone deletes StatefulSet db with its PVC data-db-0, and Git recreates the StatefulSet. Pod
db-0 starts on a new, empty PVC and looks healthy, while the PV that has the real data is in quarantine.

The finding stays open during a restore, until the pods run on the earlier PVs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from reconciler.model import kinds
from reconciler.model.phrases import count, listed, titled, when
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.restoring import is_barred
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner import retention
from reconciler.planner.claims.chain import Chains
from reconciler.planner.claims.disks import hold_same_data
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.protection import is_ephemeral
from reconciler.planner.claims.stranded_pods import Stranding
from reconciler.planner.evidence import pod_link, storage_links, workload_links
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Intent, Refusal
from reconciler.planner.request import FixFinding, Restore
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.choice import is_awaited_by_new_set, with_siblings
from reconciler.planner.requests.restore.earlier import Earlier, created, earlier_by_namespace, was_restored
from reconciler.planner.requests.restore.parts import PartPlanner
from reconciler.planner.requests.restore.plan import plan_for
from reconciler.planner.requests.restore.pods import lacks_ready_pod
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits

NAME = "data-in-quarantine"
SHOWN = 10

RESTORE = Remedy(
    "restore",
    "Bind the application's PVCs to their earlier PVs, so that its pods can start.",
    keeps="The earlier data.",
    loses="Nothing.",
)
REPLACE = Remedy(
    "replace",
    "Stop the application's pods, swap all of its earlier PVs back in, and start the pods on them.",
    keeps="The earlier data, and the current PVs, which go into quarantine with all that was written to "
    "them.",
    loses="The pods restart, and no longer see what was written to the current PVs.",
)

Offer = tuple[tuple[Remedy, ...], tuple[str, ...]]


@dataclass
class _Case:
    # The PVs that have the earlier data. The one that was quarantined last comes first.
    earlier: list[Earlier]
    # What the finding is about: the waiting pod, the new PVC of the same name, or the recreated CloneSet.
    subject: Pod | Claim | Workload


class _Namespace:
    """Finds the cases in one namespace. All findings of one application offer the same plan."""

    def __init__(self, applications: Applications, policy: Policy, placements: Placements) -> None:
        self.applications, self._snapshot, self._placements = applications, applications.snapshot, placements
        self.request = Restore(applications.earlier[0].volume.ref, replace=True)
        self._planner = PartPlanner(applications, policy, self.request)
        self._offers: dict[Earlier, Offer] = {}

    @cached_property
    def cases(self) -> dict[str, _Case]:
        cases: dict[str, _Case] = {}
        for each in sorted(self.applications.earlier, key=lambda each: each.since, reverse=True):
            placement = self._placements.of(each.volume)
            # A PV on a lost node is skipped too: its replica was replaced on purpose, and no pod could mount
            # it.
            if each.volume.deleting or each.swapped_out_by or (placement and not placement.reachable):
                continue
            if subject := self._subject(each):
                cases.setdefault(subject.uid, _Case([], subject)).earlier.append(each)
        return cases

    def volumes_for(self, case: _Case) -> list[Earlier]:
        """Return the earlier PVs of the case's whole application, from one deletion or unfinished restore."""
        return self._application_of.get(case.earlier[0]) or case.earlier

    def offer(self, case: _Case) -> Offer:
        if len({each.name for each in case.earlier}) < len(case.earlier):
            several = count(len(case.earlier), "PV")
            return (), (
                f"{several} have belonged to a PVC of that name. Choose the one to restore in Quarantine.",
            )
        volumes = self.volumes_for(case)
        if volumes[0] not in self._offers:
            try:
                part = self._planner.plan(with_siblings(self.applications, volumes))
            except Refusal as refusal:
                self._offers[volumes[0]] = (), refusal.reasons
            else:
                self._offers[volumes[0]] = (REPLACE if part.outgoing else RESTORE,), ()
        return self._offers[volumes[0]]

    @cached_property
    def _application_of(self) -> dict[Earlier, list[Earlier]]:
        applications = self.applications
        sources = (
            *(deletion.volumes.values() for deletion in applications.deletions),
            [each for each in applications.earlier if each.stage == "parked"],
            applications.unfinished.values(),
        )
        return {each: group for source in sources for group in applications.split(source) for each in group}

    def _subject(self, earlier: Earlier) -> Pod | Claim | Workload | None:
        snapshot, applications, name = self._snapshot, self.applications, earlier.name
        present = applications.claim(name)
        if present and earlier.volume.bound_to(present.uid):
            if earlier.stage == "parked":
                return self._clone_set(earlier) if is_awaited_by_new_set(applications, earlier) else None
            # Unless a restore is unfinished, this is the former PVC, which was deleted after the PVCs were
            # listed and before the PVs were.
            stalled = earlier.stage == "unfinished" and lacks_ready_pod(applications, name)
            return (self._clone_set(earlier) or present) if stalled else None
        if (present is None or earlier.volume.awaited_by(present)) and (found := self._clone_set(earlier)):
            return found
        if present is None or present.status.phase == "Pending":
            pods = snapshot.pods_naming(applications.namespace, name)
            if waiting := [
                p for p in pods if p.active and not p.spec.node_name and name in p.spec.named_claims
            ]:
                return waiting[0]
        if present is None or is_barred(present):
            return present
        volume = snapshot.volume_of(present)
        if volume and hold_same_data(snapshot, volume, earlier.volume):
            return None
        # If a person chose to restore the current PV, the other PVs of that PVC name are meant to stay in
        # quarantine.
        return (
            None if was_restored(volume) or present.deleting or is_ephemeral(snapshot, present) else present
        )

    def _clone_set(self, earlier: Earlier) -> Workload | None:
        """Return the PV's CloneSet, if that was recreated and does not yet run wholly on restored PVs.

        A recreated CloneSet gives its PVCs new instance ids, so no PVC name is reused. Only the set's
        creation time tells it apart from a set that was merely scaled down.
        """
        note, snapshot = earlier.volume.retention, self._snapshot
        existed = min(earlier.since, note.retained_at.replace(microsecond=0)) if note else earlier.since
        for each in self.applications.sets(earlier.name) if earlier.instance_id else ():
            if each.kind == "CloneSet" and (created(each) > existed or created(each) >= earlier.since):
                volumes = [snapshot.volume_of(claim) for claim in snapshot.claims_owned_by(each.uid)]
                if earlier.stage == "unfinished" or not (volumes and all(map(was_restored, volumes))):
                    return each
        return None


def _namespaces(snapshot: Snapshot, policy: Policy) -> Iterator[_Namespace]:
    if earlier := earlier_by_namespace(snapshot):
        chains, placements = Chains(snapshot), Placements(snapshot, policy)
        for name, volumes in earlier.items():
            yield _Namespace(Applications(snapshot, name, volumes, chains), policy, placements)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    stranding = Stranding(snapshot, policy, now)
    for namespace in _namespaces(snapshot, policy):
        for case in namespace.cases.values():
            yield _finding(snapshot, stranding, case, namespace.offer(case))


def _finding(snapshot: Snapshot, stranding: Stranding, case: _Case, offer: Offer) -> Finding:
    subject, size = case.subject, sum(each.volume.size for each in case.earlier)
    data = f"{format_bytes(size)} of earlier data is in quarantine"
    blocked = False
    if isinstance(subject, Pod):
        names = listed(sorted({each.name for each in case.earlier}))
        summary, chain = f"Pod {subject.name} waits for PVC {names}, whose {data}.", [pod_link(subject)]
        # A pod that `stuck-pod` reports is counted as blocked there, and must not be counted twice.
        blocked = subject.controller is not None and stranding.cause(subject) is None
    elif isinstance(subject, Claim):
        summary = f"PVC {subject.name} was recreated, while its {data}."
        chain = [*map(pod_link, snapshot.pods_using(subject)[:SHOWN]), *storage_links(snapshot, subject)]
    else:
        summary, chain = f"{titled(subject)} was recreated, while its {data}.", workload_links(subject)
    if is_barred(subject) or any(each.stage == "unfinished" for each in case.earlier):
        summary = f"A restore of {titled(subject)} has begun, and no pod runs on its earlier data yet."
    elif all(each.stage == "parked" for each in case.earlier):
        summary = (
            f"{titled(subject)} was recreated, and does not use its {format_bytes(size)} of restored PVCs "
            "yet."
        )
    quarantined = [each for each in case.earlier if each.stage == "quarantined"]
    return Finding(
        rule=NAME,
        object=subject.ref,
        summary=summary,
        evidence=(
            f"{titled(subject)} was created at {when(subject.metadata.creation_timestamp)}.",
            *(
                f"PV {each.volume.name} of the former PVC {each.name} has been in quarantine "
                f"since {when(each.since)}."
                for each in quarantined[:SHOWN]
            ),
            *(["If the earlier data is not wanted, purge it."] if quarantined else []),
        ),
        remedies=offer[0],
        withheld=offer[1],
        impact=Impact(size, case.earlier[0].volume.spec.storage_class_name, blocked_replicas=int(blocked)),
        chain=(*chain, *(Link(each.volume.ref, "in quarantine", at_fault=True) for each in quarantined)),
    )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    namespace = next(
        each
        for each in _namespaces(snapshot, policy)
        if each.applications.namespace == request.target.namespace
    )
    volumes = namespace.volumes_for(namespace.cases[request.target.uid])
    return plan_for(namespace.applications, policy, namespace.request, volumes)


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
        REPLACE.name: Traits("Swap the earlier PVs back", urgent=True, passes_breaker=True),
    },
)
