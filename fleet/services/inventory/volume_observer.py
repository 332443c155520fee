"""Works out a PV's new state from one read and from its previous state. It stores nothing."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fleet.models import Cluster, Finding, TrackedVolume
from fleet.services.core import rows
from fleet.services.inventory.owners import Finder
from fleet.services.inventory.plans_work import PlansWork
from fleet.services.inventory.shared_disks import whereabouts
from fleet.services.inventory.volume_state import VolumeState
from reconciler.model import kinds
from reconciler.model.memo import recall
from reconciler.model.owners import Ownership
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import BY_PROTECTION, Claim, Volume
from reconciler.planner.catalog import rules_in
from reconciler.planner.claims.departures import Sighting, Witness
from reconciler.planner.claims.disks import disk_id
from reconciler.planner.claims.protection import Cover, cover_of, is_ephemeral
from reconciler.planner.requests.quarantine import Quarantined, quarantined_volumes
from reconciler.planner.requests.restore.earlier import Deletion, deletions_by_volume
from reconciler.planner.rule import Category
from reconciler.planner.scan import Report

Departure, Leftover = TrackedVolume.Departure, TrackedVolume.Leftover
UNDONE_TWICE_IN = timedelta(days=7)


class Leftovers(NamedTuple):
    """What a read's findings say about which PVs are left over."""

    # By the PV's name, a value of `Leftover`.
    reported: dict[str, str]
    # Whether some rule lacked a kind, so that a PV's absence from `reported` proves nothing.
    undecided: bool

    def of(self, volumes: list[VolumeState]) -> "Leftovers":
        """Return the part that concerns these PVs."""
        reported = self.reported
        return Leftovers({v.name: reported[v.name] for v in volumes if v.name in reported}, self.undecided)


def leftovers_in(snapshot: Snapshot, report: Report) -> Leftovers:
    """Return the PVs that the findings report as left over, themselves or through their PVCs."""
    found: dict[str, str] = {}
    rules = rules_in(Category.LEFTOVER)
    for finding in report.findings:
        if finding.rule in rules and (volume := snapshot.volume_behind(finding.object.uid)):
            if finding.object.uid != volume.uid and any(remedy.destroys_data for remedy in finding.remedies):
                found[volume.name] = Leftover.FINISHED.value
            found.setdefault(volume.name, Leftover.REPORTED.value)
    return Leftovers(found, bool(report.undecided))


def is_going(snapshot: Snapshot, claim: Claim) -> bool:
    """Return whether the PVC or its namespace is being deleted."""
    return claim.deleting or claim.namespace in snapshot.deleting_namespaces


class Observer:
    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        snapshot: Snapshot,
        leftovers: Leftovers,
        owners: Finder,
        plans: PlansWork,
        now: datetime,
    ) -> None:
        self._cluster, self._snapshot, self._leftovers = cluster, snapshot, leftovers
        self._owners, self._plans, self._now = owners, plans, now
        self._policy, self._witness = policy, Witness(snapshot)

    def state_of(self, volume: Volume, old: VolumeState | None) -> VolumeState:
        """Return the PV's state now. It equals `old` if nothing that is stored has changed."""
        if claim := self._snapshot.claim_of(volume):
            state = self._bound(volume, claim, old)
        elif held := self._quarantined.get(volume.name):
            return self._in_quarantine(volume, held, old)
        elif old and self._snapshot.gaps([kinds.CLAIM]):
            # PVCs could not be read, so the PV's PVC may well still exist.
            state = replace(old, **self._disk_columns(volume, old))
        elif old and (old.bound or old.released):
            state = self._released(volume, old)
        else:
            state = self._unclaimed(volume, old)
        return replace(state.out_of_quarantine(self._now), leftover=self._leftover(volume, claim, state))

    def as_it_was(self, volume: Volume, claim: Claim, old: VolumeState | None) -> VolumeState:
        """Return the state that a read would have stored while the PV was bound to this deleted PVC."""
        state, whose = self._bound(volume, claim, old), self._owners.of(claim)
        return replace(state, owner=whose.owner, **whose._asdict())

    def with_cause(self, state: VolumeState) -> VolumeState:
        """Return the state with the reason why its PVC was deleted.

        The reason is worked out only at the first read that shows the deletion, as later reads have less
        evidence.
        """
        if state.cause or state.last.ephemeral:
            return state
        plan = self._plans.deleter_of(state.claim_uid)
        cause = f"Plan {plan} removed its PVC." if plan else self._witness.cause(state.namespace, state.last)
        about = {pk for uid in (state.uid, state.claim_uid) for pk in self._findings_about.get(uid, ())}
        last = replace(state.last, findings=tuple(sorted(about)))
        return replace(
            state,
            cause=rows.text(cause, 2000),
            departure=(Departure.PLAN if plan else self._departure(state)).value,
            going_after=self._cluster.last_read_at,
        ).with_sighting(last)

    def _departure(self, state: VolumeState) -> TrackedVolume.Departure:
        gone = self._snapshot.namespaces and state.namespace not in self._snapshot.namespaces
        if gone or state.namespace in self._snapshot.deleting_namespaces:
            return Departure.NAMESPACE
        last = state.last
        workload = self._snapshot.workloads.get(last.workload.uid) if last.workload else None
        # Scaling to zero takes all of the application's data, and an update may take any of a CloneSet's
        # PVCs, so neither counts as a routine scale-down.
        if workload and not workload.deleting and 0 < (workload.replicas or 0) < last.replicas:
            updated = last.revision not in ("", workload.status.update_revision)
            return Departure.OTHER if updated and workload.kind == "CloneSet" else Departure.SCALE_DOWN
        return Departure.OTHER

    def _bound(self, volume: Volume, claim: Claim, old: VolumeState | None) -> VolumeState:
        state = self._described(volume, old, self._owners.of(volume))
        state = _of_claim(state, claim.namespace, claim.name, claim.uid)
        if old is None or old.claim_uid != state.claim_uid or not (old.bound or old.released):
            old = None
            fresh = Sighting(ephemeral=is_ephemeral(self._snapshot, claim))
            state = replace(state.without_cause(), leftover="").with_sighting(fresh)
        if is_going(self._snapshot, claim):
            state = self.with_cause(state)
            sighting = state.last.of(volume)
        else:
            state, sighting = state.without_cause(), self._witness.sighting(claim, volume, state.last)
        cover = cover_of(self._snapshot, self._policy, claim, volume)
        if old:
            cover, sighting = self._with_undoing(volume, old, cover, sighting)
        return replace(state, cover=cover.value).with_sighting(sighting)

    def _with_undoing(
        self, volume: Volume, old: VolumeState, cover: Cover, sighting: Sighting
    ) -> tuple[Cover, Sighting]:
        """Return the PV's cover and sighting, noting if something has taken the protected PV off Retain.

        Once may be a mistake, and protection sets Retain again. Twice in a week suggests a controller. The PV
        is then UNDONE, and is left alone until someone else sets it to Retain.
        """
        when, by = old.last.undone_at, old.last.undone_by
        if cover is Cover.PENDING and volume.policy != "Retain":
            again = old.cover == Cover.PROTECTED and when is not None and when > self._now - UNDONE_TWICE_IN
            cover = Cover.UNDONE if again or old.cover == Cover.UNDONE else cover
            if old.cover == Cover.PROTECTED:
                when, by = self._now, volume.policy_managers
        return cover, replace(sighting, undone_at=when, undone_by=by)

    def _released(self, volume: Volume, old: VolumeState) -> VolumeState:
        state = self.with_cause(self._described(volume, old, self._owners.updated(volume, old.ownership)))
        last = state.last
        sighting = replace(last.of(volume), released_at=last.released_at or self._now)
        return replace(state, cover="").with_sighting(sighting)

    def _unclaimed(self, volume: Volume, old: VolumeState | None) -> VolumeState:
        """Return the state of a PV that no read has shown with a PVC."""
        state, named = self._described(volume, old, self._owners.of(volume)), volume.spec.claim_ref
        return _of_claim(state, *((named.namespace, named.name, named.uid) if named else ("", "", "")))

    def _in_quarantine(self, volume: Volume, held: Quarantined, old: VolumeState | None) -> VolumeState:
        if old is None or old.claim_uid != rows.text(held.claim.uid, 64) or not (old.bound or old.released):
            # Trust the time in the note if a plan wrote it. Protection may have written its note long before
            # the deletion.
            note = volume.retention
            since = min(note.retained_at, self._now) if note and note.plan != BY_PROTECTION else self._now
            old = self._described(volume, old, self._owners.of(volume))
            old = replace(old.without_cause(), cause="The PVC was deleted before Fleetkeeper first saw it.")
            old = old.with_sighting(Sighting(released_at=since))
        state = _of_claim(self._released(volume, old), held.claim.namespace, held.claim.name, held.claim.uid)
        # Convert to our clock. Round the skew to minutes, or a second of jitter would rewrite the row at
        # every read.
        skew = timedelta(minutes=round(self._snapshot.coverage.clock_skew / timedelta(minutes=1)))
        since = held.since - skew
        # Before Kubernetes 1.29 a PV does not say when it was Released, and its note may be years older.
        if not volume.status.last_phase_transition_time:
            since = max(since, state.last.released_at or since)
        deletion = self._deletions.get(volume.name)
        swapped_out_by = rows.text(deletion.swapped_out_by, 100) if deletion else ""
        if volume.object_deleted and state.claim_uid in self._snapshot.by_uid:
            state = replace(state, cause="The PV was force-deleted while it was still bound to its PVC.")
        return replace(
            state,
            object_deleted_at=(state.object_deleted_at or self._now) if volume.object_deleted else None,
            # The PV was kept on purpose, so deleting it must not count as cleaning up a leftover.
            leftover="",
            quarantined_at=min(since, rows.LATEST_TIME),
            saved_claim=rows.plain(msgspec.json.encode(held.saved_claim)),
            former_policy=rows.text(held.former_policy, 20),
            node=rows.text(held.node, 253),
            node_gone=held.node_gone,
            provisioned=held.provisioned,
            deletion=rows.text(deletion.id, 253) if deletion else "",
            swapped_out_by=swapped_out_by,
            cause=f"Restore {swapped_out_by} swapped it out." if swapped_out_by else state.cause,
        )

    def _described(self, volume: Volume, old: VolumeState | None, whose: Ownership) -> VolumeState:
        size, storage_class = rows.number(volume.size), rows.text(volume.spec.storage_class_name, 253)
        return replace(
            old or VolumeState(rows.uid_of(volume.ref), rows.text(volume.name, 253), size, storage_class),
            bytes=size,
            storage_class=storage_class,
            **self._disk_columns(volume, old),
            owner=whose.owner,
            **whose._asdict(),
        )

    def _disk_columns(self, volume: Volume, old: VolumeState | None) -> dict[str, Any]:
        """Return the columns on the PV's disk that `old` lacks. A PV's source never changes."""
        columns = {} if old and old.place else whereabouts(self._cluster, volume)._asdict()
        # The id is cut because PostgreSQL cannot index over 2,700 bytes.
        return columns if old and old.disk else columns | {"disk": rows.text(disk_id(volume), 600)}

    def _leftover(self, volume: Volume, claim: Claim | None, state: VolumeState) -> str:
        """Return the PV's `Leftover` value, or "". A reported PV stays a leftover until it is used."""
        reported = self._leftovers.reported.get(volume.name, "")
        if claim and not claim.deleting and (reported or not self._leftovers.undecided):
            found = reported
        else:
            # A finding made after the PVC's deletion began does not show that the PVC was unwanted.
            found = state.leftover or (reported and Leftover.REPORTED.value)
        # Removing the PV of a node that is gone frees no disk.
        return "" if found and self._owners.node_gone(volume.uid) else found

    @cached_property
    def _quarantined(self) -> dict[str, Quarantined]:
        return {each.volume.name: each for each in recall(self._snapshot, quarantined_volumes, self._policy)}

    @cached_property
    def _deletions(self) -> dict[str, Deletion]:
        return deletions_by_volume(self._snapshot)

    @cached_property
    def _findings_about(self) -> dict[str, list[int]]:
        """The ids of the unresolved findings, by the UID of each object in their chains."""
        index = defaultdict(list)
        unresolved = Finding.objects.unresolved().filter(cluster=self._cluster)
        for pk, uid, chain in unresolved.values_list("pk", "uid", "content__chain"):
            for each in {uid, *(link["object"]["uid"] for link in chain or ())}:
                index[each].append(pk)
        return index


def _of_claim(state: VolumeState, namespace: str, name: str, uid: str) -> VolumeState:
    return replace(
        state,
        namespace=rows.text(namespace, 63),
        claim_name=rows.text(name, 253),
        claim_uid=rows.text(uid, 64),
    )
