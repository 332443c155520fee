"""Decides which PVs stay in quarantine after they were deleted from the cluster.

Deleting a PV that is on Retain leaves its disk, so a restore can recreate the PV from its saved manifest.
Until then the PV is represented by its "outline": the fields of the manifest that the planner reads.

| A missing PV with a saved manifest                  | Verdict                                           |
|-----------------------------------------------------|---------------------------------------------------|
| A watch saw it deleted on Retain, with its note     | kept, from then on                                |
| No watch saw it deleted, or it was not on Retain    | none: a provisioner may have destroyed the disk   |
| A restore has recreated it                          | remade, and its row passes to the new PV          |
| Another PV, in any cluster, has exactly its disk    | superseded, which is not a loss                   |
| Another PV has its name, shares or wiped its disk   | lost                                              |
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import QuerySet
from msgspec.structs import replace

from fleet.models import Cluster, VolumeEnd
from fleet.services.core import repeats
from fleet.services.inventory import saved_volumes, shared_disks
from fleet.services.inventory.volume_state import VolumeState
from reconciler.model.deleted_volumes import outline_of
from reconciler.model.disks import Disks
from reconciler.model.node import Node
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.claims.disks import is_discovered, names_one_disk
from reconciler.planner.claims.undoing import driver_destroys
from reconciler.planner.requests.restore.earlier import created

_DELETED = "The PV was deleted and cannot be recreated:"
# A `VolumeEnd` gets its time before the read that found it commits, so look this much further back.
_LONGEST_READ = timedelta(minutes=10)


@dataclass
class Verdicts:
    kept: list[Volume] = field(default_factory=list)
    # The fields below are keyed by the missing PV's UID.
    remade: dict[str, Volume] = field(default_factory=dict)
    superseded: set[str] = field(default_factory=set)
    # Each value is a sentence that says why the PV is lost.
    lost: dict[str, str] = field(default_factory=dict)


def judge(
    cluster: Cluster,
    snapshot: Snapshot,
    missing: Mapping[str, VolumeState],
    last_states: Mapping[str, Volume],
    by_a_plan: Callable[[VolumeState], bool],
    now: datetime,
) -> Verdicts:
    """Return the verdicts on the stored PVs that are missing from a full list of PVs.

    `last_states` has, by UID, the last state of each PV whose deletion a watch saw.
    """
    candidates = [uid for uid, state in missing.items() if state.object_deleted_at or uid in last_states]
    outlines, new, policy = {}, [], cluster.policy
    for uid, stored in saved_volumes.outlines(cluster, candidates).items():
        state = missing[uid]
        if state.object_deleted_at:
            outlines[uid] = stored
        elif outline := outline_of(last_states[uid], snapshot.cluster_time(now)):
            matters = state.with_sighting(state.last.of(outline)).would_be_a_loss(policy)
            if matters and not by_a_plan(state):
                outlines[uid] = outline
                new.append(outline)
    saved_volumes.store_outlines(cluster, new)
    if not outlines:
        return Verdicts()
    wiped = _wiped(outlines, missing, last_states, snapshot.all(Node))
    wiped |= _ended_elsewhere(cluster, [missing[uid] for uid in outlines], now)
    # A cluster that was shut down still has its PVs in our database. Those block a restore, but must not end
    # the quarantine, so count only the clusters that were read after the deletion.
    since = max(missing[uid].object_deleted_at or now for uid in outlines)
    return _verdicts(snapshot, outlines, wiped, shared_disks.taken_over(cluster, list(outlines), since))


def _ended_elsewhere(cluster: Cluster, states: list[VolumeState], now: datetime) -> set[str]:
    """Return the UIDs of the PVs whose disk ended in another cluster since this cluster was last read."""
    ends = VolumeEnd.objects.filter(noticed_at__gte=(cluster.last_read_at or now) - _LONGEST_READ)
    # Skip the same PV's own end, which another registration of this cluster may have recorded.
    own = {state.uid for state in states}

    # A path on a node never counts: it is reused, so the end may be that of the PV that had it before.
    def disks(ended: QuerySet[VolumeEnd]) -> set[str]:
        pairs = ended.values_list("disk", "uid")
        return {disk for disk, uid in pairs if uid not in own and names_one_disk(disk)}

    anywhere = disks(ends.exclude(cluster=cluster))
    # A disk inside the cluster is the same disk only to that cluster's other registrations.
    inside = disks(ends.filter(cluster__in=repeats.others(cluster))) if anywhere else set()
    return {
        state.uid
        for state in states
        if state.disk in (inside if shared_disks.is_local(cluster, state.location) else anywhere)
    }


def _verdicts(
    snapshot: Snapshot, outlines: dict[str, Volume], wiped: set[str], moved: frozenset[str]
) -> Verdicts:
    verdicts, live, nodes = Verdicts(), snapshot.all(Volume), snapshot.all(Node)
    disks, names = Disks([*live, *outlines.values()], nodes), set[str]()
    for uid, outline in sorted(outlines.items(), key=lambda each: created(each[1]), reverse=True):
        namesake = snapshot.volumes.get(outline.name)
        sharers = [each for each in disks.lost_with(outline) if not each.object_deleted]
        if namesake and namesake.stands_for(outline.ref):
            verdicts.remade[uid] = namesake
        elif driver_destroys(snapshot, outline):
            verdicts.lost[uid] = (
                f"{_DELETED} its node was deleted, and its CSI driver then destroys the disk."
            )
        elif uid in wiped:
            verdicts.lost[uid] = f"{_DELETED} another PV pointed to its disk, and may have been reclaimed."
        elif uid in moved or any(
            _takes_over(each, outline, nodes) for each in filter(None, (namesake, *sharers))
        ):
            verdicts.superseded.add(uid)
        elif sharers:
            verdicts.lost[uid] = f"{_DELETED} another PV points to its disk, or to a part of it."
        elif namesake or outline.name in names:
            verdicts.lost[uid] = f"{_DELETED} another PV has its name."
        else:
            verdicts.kept.append(outline)
            names.add(outline.name)
    return verdicts


def _wiped(
    outlines: dict[str, Volume],
    missing: Mapping[str, VolumeState],
    last_states: Mapping[str, Volume],
    nodes: list[Node],
) -> set[str]:
    """Return the UIDs of the deleted PVs whose disks may have been wiped when another PV was reclaimed."""
    unseen = {s.disk for uid, s in missing.items() if uid not in last_states and uid not in outlines}
    found = {uid for uid in outlines if missing[uid].disk in unseen}
    reclaimed = [each for each in last_states.values() if each.policy != "Retain"]
    disks = Disks([*map(_under_uid, (*reclaimed, *outlines.values()))], nodes)
    pairs = [(each.name, gone) for gone in reclaimed for each in disks.lost_with(_under_uid(gone))]
    by_uid = {each.uid: each for each in reclaimed}
    for uid, outline in outlines.items():
        pairs += [(uid, by_uid[e.name]) for e in disks.lost_with(_under_uid(outline)) if e.name in by_uid]
    # The record of a deletion is kept for a while, so it may be of an older PV that had the disk before this
    # one. That does not count.
    return found | {
        uid
        for uid, gone in pairs
        if uid in outlines and (gone.uid in missing or created(gone) >= created(outlines[uid]))
    }


def _takes_over(other: Volume, outline: Volume, nodes: list[Node]) -> bool:
    """Return whether the other PV points to exactly the same data as the deleted one.

    A PV that was made by discovering a local disk does not count, because any PVC may be given it.
    """
    one, two = _under_uid(other), _under_uid(outline)
    disks = Disks([one, two], nodes)
    return bool(disks.lost_with(one) and disks.lost_with(two)) and not is_discovered(other)


def _under_uid(volume: Volume) -> Volume:
    """Return a copy of the PV that has its UID as its name.

    `Disks` tells PVs apart by name, and a deleted PV may have the same name as a later one.
    """
    return replace(volume, metadata=replace(volume.metadata, name=volume.uid))
