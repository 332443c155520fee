"""Compares each PV with its last stored state, stores the PVs that changed, and returns events for them.

For example, take a protected PV whose PVC is deleted, restored and deleted again, and which is then purged:

| The read shows                  | Events            | The PV's row                       |
|---------------------------------|-------------------|------------------------------------|
| The PV, bound to PVC data-db-0  | NEW, BOUND        | is created                         |
| The same again                  | none              | is not written                     |
| The PV, Released, with its note | RELEASED          | is listed in quarantine            |
| The PV, bound to a new PVC      | RESTORED          | leaves quarantine                  |
| The PV, Released again          | RELEASED          | is listed again, with the same id  |
| No such PV                      | DESTROYED_BY_PLAN | is kept for a while, for old links |

A PV that was deleted on Retain counts as present for as long as `deleted_objects.py` keeps it in quarantine.

At most one event reports the end of a PV's data. There is none if the read cannot prove that the data went: a
dump may be partial, and a cluster whose identity was reset may now be a different cluster.
"""

from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec.structs import replace

from fleet.models import Cluster, TrackedVolume
from fleet.services.core import database_copies, rows
from fleet.services.inventory import deleted_objects, departures, row_cache, steady_volumes, volume_state
from fleet.services.inventory.owners import Directory
from fleet.services.inventory.plans_work import PlansWork
from fleet.services.inventory.volume_observer import Leftovers, Observer, leftovers_in
from fleet.services.inventory.volume_state import VolumeState
from reconciler.model import kinds
from reconciler.model.deleted_volumes import with_outlines
from reconciler.model.memo import recall
from reconciler.model.owners import Ownership
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.scan import Report
from reconciler.sources.connection import FIELD_MANAGER

# A value of `Cluster.tracked_in`, which means that the tracked PVs may belong to a different cluster.
IN_ANOTHER_CLUSTER = "another-cluster"


class Kind(StrEnum):
    NEW = "new"
    BOUND = "bound"
    # The PV has lost its PVC. If it is in quarantine, its state has `quarantined_at`.
    RELEASED = "released"
    # The PV is bound to a new PVC, and still has its data.
    RESTORED = "restored"
    # The PV was deleted on Retain. It stays in quarantine, since its saved manifest can recreate it.
    OBJECT_DELETED = "object-deleted"
    # The PV was deleted on Retain, but another PV points to its disk. Its row ends, and its data lives on.
    SUPERSEDED = "superseded"
    DESTROYED_BY_PLAN = "destroyed-by-plan"
    # The PV was removed outside any plan, by a person or a controller.
    GONE_BY_HAND = "gone-by-hand"
    # The PV is gone, but the database was restored from a backup and does not know if a plan removed it.
    GONE_UNEXPLAINED = "gone-unexplained"


@dataclass(frozen=True, slots=True)
class Event:
    kind: Kind
    # The PV's state after the read, or its last known state if it has gone. It has no id if the PV was
    # created and deleted between two reads.
    volume: VolumeState
    before: VolumeState | None
    # For DESTROYED_BY_PLAN: the plan is not in this database, so no stored plan will be credited.
    by_unknown_plan: bool = False


@dataclass
class Tracked:
    owners: Directory
    # The read's snapshot, plus the outlines of the deleted PVs that are in quarantine.
    snapshot: Snapshot
    events: list[Event] = field(default_factory=list)
    # The findings whose PV the provisioner may be reclaiming now. It is not known yet if they end in a loss.
    undecided_findings: set[int] = field(default_factory=set)


def track(
    cluster: Cluster, snapshot: Snapshot, report: Report, now: datetime, deleted: list[Volume]
) -> Tracked:
    """Bring the cluster's tracked PVs up to date with a read, and return what happened to them.

    `cluster` and its findings must be as they were before the read. `deleted` has the last state of each PV
    whose deletion this read saw by watch.
    """
    everything = row_cache.load(cluster, snapshot, TrackedVolume, volume_state.load)
    existing = recall(snapshot, _volumes_by_uid)
    gone = {} if snapshot.gaps([kinds.VOLUME]) else _last_states(cluster, deleted, existing)
    plans = PlansWork(cluster)
    verdicts = _judge_missing(cluster, snapshot, everything, existing, gone, plans, now)
    snapshot = with_outlines(snapshot, verdicts.kept)
    owners = Directory(cluster, snapshot, recall(snapshot, _owners_of, everything))
    leftovers = recall(snapshot, leftovers_in, report)
    comparison = _Comparison(cluster, snapshot, leftovers, owners, plans, now)
    unsteady = recall(snapshot, steady_volumes.without, cluster, cluster.policy, everything, leftovers, now)
    stored, volumes = dict(unsteady), recall(snapshot, _volumes_by_uid)
    present = {uid: each for uid, each in volumes.items() if uid in unsteady or uid not in everything}
    for uid, volume in verdicts.remade.items():
        stored[volume.uid] = replace(stored.pop(uid), uid=volume.uid)
    for uid in verdicts.superseded:
        comparison.of_superseded(stored.pop(uid))
    for uid, reason in verdicts.lost.items():
        stored[uid] = replace(stored[uid], cause=f"{stored[uid].cause} {reason}".strip())
    gone = {uid: volume for uid, volume in gone.items() if uid not in volumes}
    brief = _short_lived_claims(cluster, snapshot, present | gone, stored)
    for uid, volume in present.items():
        comparison.of_present(volume, stored.pop(uid, None), brief.get(uid))
    if not snapshot.gaps([kinds.VOLUME]):
        for uid in dict.fromkeys((*stored, *(uid for uid in gone if uid in brief))):
            comparison.of_absent(stored.get(uid), gone.get(uid), brief.get(uid))
    return comparison.store()


def _volumes_by_uid(snapshot: Snapshot) -> dict[str, Volume]:
    return {rows.uid_of(volume.ref): volume for volume in snapshot.all(Volume)}


def _owners_of(_: Snapshot, states: dict[str, VolumeState]) -> dict[str, Ownership]:
    return {each.claim_uid or each.uid: each.ownership for each in states.values()}


def _judge_missing(
    cluster: Cluster,
    snapshot: Snapshot,
    stored: dict[str, VolumeState],
    existing: Container[str],
    gone: dict[str, Volume],
    plans: PlansWork,
    now: datetime,
) -> deleted_objects.Verdicts:
    missing = {uid: state for uid, state in stored.items() if uid not in existing}
    # We cannot tell what became of a disk if the database is from a backup, or the cluster may be another
    # one.
    if not missing or snapshot.gaps([kinds.VOLUME]) or cluster.tracked_in != database_copies.current():
        return deleted_objects.Verdicts()

    def by_a_plan(state: VolumeState) -> bool:
        return plans.destroyed(state.uid, state.last.released_at) or plans.may_yet_destroy(state.uid)

    return deleted_objects.judge(cluster, snapshot, missing, gone, by_a_plan, now)


def _last_states(cluster: Cluster, deleted: list[Volume], present: Container[str]) -> dict[str, Volume]:
    """Return, by UID, the missing PVs whose deletion this read or the background watch saw."""
    seen = (*departures.volumes(cluster), *deleted)
    return {uid: volume for volume in seen if (uid := rows.uid_of(volume.ref)) not in present}


def _short_lived_claims(
    cluster: Cluster, snapshot: Snapshot, volumes: dict[str, Volume], stored: dict[str, VolumeState]
) -> dict[str, Claim]:
    """Return, by PV UID, the deleted PVCs that no read showed bound, and only the background watch saw."""
    unseen = {
        uid: named.uid
        for uid, volume in volumes.items()
        if (named := volume.spec.claim_ref) and named.uid and named.uid not in snapshot.by_uid
        if (old := stored.get(uid)) is None or not (old.bound or old.released)
    }
    claims = departures.claims(cluster, unseen.values())
    # A PVC that went before it was bound never had any data.
    return {
        uid: claim
        for uid, claim_uid in unseen.items()
        if (claim := claims.get(claim_uid)) and claim.spec.volume_name == volumes[uid].name
    }


def forget(cluster: Cluster) -> None:
    """Keep the next read from reporting missing PVs as ended, because it may reach a different cluster."""
    Cluster.objects.filter(pk=cluster.pk).update(tracked_in=IN_ANOTHER_CLUSTER)


class _Comparison:
    def __init__(
        self,
        cluster: Cluster,
        snapshot: Snapshot,
        leftovers: Leftovers,
        owners: Directory,
        plans: PlansWork,
        now: datetime,
    ) -> None:
        self._cluster, self._policy, self._now = cluster, cluster.policy, now
        self._plans, self._database = plans, database_copies.current()
        self._observer = Observer(cluster, self._policy, snapshot, leftovers, owners, self._plans, now)
        self._read_in_full = not snapshot.gaps([kinds.CLAIM, kinds.VOLUME])
        self._proves_ends = not cluster.uploaded and cluster.tracked_in != IN_ANOTHER_CLUSTER
        self._from_backup = cluster.tracked_in not in ("", self._database)
        self._result = Tracked(owners, snapshot)
        self._changed: list[VolumeState] = []
        self._accounted_for: list[str] = []
        # The events of PVs that still exist, each with the PV's UID and earlier state. They become `Event`s
        # in `store`, once new rows have ids.
        self._happened: list[tuple[Kind, str, VolumeState | None]] = []

    def of_present(self, volume: Volume, old: VolumeState | None, brief_claim: Claim | None) -> None:
        earlier = self._after_recycling(volume, old) if old and volume.policy == "Recycle" else old
        if brief_claim:
            earlier = self._observer.as_it_was(volume, brief_claim, old)
        state = self._observer.state_of(volume, earlier)
        if not state.bound and self._is_being_reclaimed(state):
            self._result.undecided_findings.update(state.last.findings)
        if state == old:
            return
        self._changed.append(state)
        if old is None:
            self._happened.append((Kind.NEW, state.uid, None))
        if kind := _change_of_claim(earlier, state):
            self._happened.append((kind, state.uid, old))
        if state.object_deleted_at and not (old and old.object_deleted_at):
            self._happened.append((Kind.OBJECT_DELETED, state.uid, old))
            self._accounted_for.append(state.uid)

    def of_superseded(self, old: VolumeState) -> None:
        self._changed.append(replace(old.out_of_quarantine(self._now), gone_at=self._now))
        self._accounted_for.append(old.uid)
        self._result.events.append(Event(Kind.SUPERSEDED, old, old))

    def of_absent(
        self, row: VolumeState | None, last_state: Volume | None, brief_claim: Claim | None
    ) -> None:
        old = self._observer.as_it_was(last_state, brief_claim, row) if last_state and brief_claim else row
        assert old is not None
        state = old.with_sighting(old.last.of(last_state)) if last_state else old
        # Leave it to a later read to say how the PV ended if this read is partial, or a plan is still at
        # work.
        settled = self._read_in_full and (not self._proves_ends or self._end(state, old, last_state))
        state = replace(state.out_of_quarantine(self._now), gone_at=self._now if settled else None)
        # If no read showed the PV with a PVC, leave it unaccounted for: the watch may yet show that it had
        # one.
        if settled and (old.bound or old.released):
            self._accounted_for.append(state.uid)
        if row and state != row:
            self._changed.append(state)

    def store(self) -> Tracked:
        departures.accounted_for(self._cluster, self._accounted_for)
        saved = volume_state.save(self._cluster, self._changed)
        self._result.events += [Event(kind, saved[uid], before) for kind, uid, before in self._happened]
        if self._read_in_full and self._cluster.tracked_in != self._database:
            # Skip the update if the cluster's identity was reset during this read.
            unchanged = Cluster.objects.filter(pk=self._cluster.pk, tracked_in=self._cluster.tracked_in)
            unchanged.update(tracked_in=self._database)
        return self._result

    def _end(self, state: VolumeState, old: VolumeState, last_state: Volume | None) -> bool:
        """Add the event for a PV that is gone. Return False if it is too early to tell which event."""
        if self._plans.destroyed(state.uid, state.last.released_at):
            event = Event(Kind.DESTROYED_BY_PLAN, state, old)
        elif last_state and _shows_a_purge(old, last_state):
            event = Event(Kind.DESTROYED_BY_PLAN, state, old, by_unknown_plan=True)
        elif self._from_backup:
            event = Event(Kind.GONE_UNEXPLAINED, state, old)
        elif self._plans.may_yet_destroy(state.uid):
            self._result.undecided_findings.update(state.last.findings)
            return False
        else:
            had_claim = state.bound or state.released
            event = Event(Kind.GONE_BY_HAND, self._observer.with_cause(state) if had_claim else state, old)
        self._result.events.append(event)
        return True

    def _after_recycling(self, volume: Volume, old: VolumeState) -> VolumeState:
        """Return the state to compare a Recycle PV with. A wiped PV starts afresh, with the same id."""
        if volume.bound_to(old.claim_uid) or not self._read_in_full or not (old.bound or old.released):
            return old
        # A plan sets Retain before it deletes a PVC, so in that case the data survived and this is a restore.
        if self._proves_ends and old.last.policy == "Recycle" and not self._plans.deleter_of(old.claim_uid):
            self._end(old, old, None)
        return replace(old, cover="", sighting="{}", cause="", leftover="")

    def _is_being_reclaimed(self, state: VolumeState) -> bool:
        last = state.last
        recent = self._now - timedelta(seconds=self._policy.stuck_after_seconds or 60)
        if not last.findings or last.policy == "Retain" or not last.released_at or last.released_at <= recent:
            return False
        return state.would_be_a_loss(self._policy) and not self._plans.destroyed(state.uid, last.released_at)


def _change_of_claim(old: VolumeState | None, new: VolumeState) -> Kind | None:
    same_claim = old is not None and old.claim_uid == new.claim_uid
    if new.released:
        return None if old and same_claim and old.released else Kind.RELEASED
    if not new.bound or (old and same_claim and old.bound):
        return None
    return Kind.RESTORED if old and not same_claim and (old.bound or old.released) else Kind.BOUND


def _shows_a_purge(old: VolumeState, last_state: Volume) -> bool:
    """Return whether a Fleetkeeper took this quarantined PV off Retain, which only a purge plan does."""
    lifted = last_state.policy != "Retain" and FIELD_MANAGER in last_state.policy_managers
    return lifted and old.released and old.last.noted and last_state.bound_to(old.claim_uid)
