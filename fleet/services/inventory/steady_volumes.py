"""Finds the PVs that are in use and whose rows are up to date, so that the tracker can pass them by.

That is nearly every PV at nearly every read. Each answer is remembered until something that it rests on
changes: the PV, its PVC, a pod that names the PVC, their workload, their namespace, or the PV's row.
"""

from datetime import datetime

from fleet.models import Cluster
from fleet.services.inventory.owners import Finder
from fleet.services.inventory.plans_work import PlansWork
from fleet.services.inventory.volume_observer import Leftovers, Observer, is_going
from fleet.services.inventory.volume_state import VolumeState
from reconciler.model.memo import recall
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot

# Answers are also remembered for groups of this many PVs, so that a few changes do not recall all the others.
GROUP = 16


def without(
    snapshot: Snapshot,
    cluster: Cluster,
    policy: Policy,
    stored: dict[str, VolumeState],
    leftovers: Leftovers,
    now: datetime,
) -> dict[str, VolumeState]:
    """Return the stored states, by UID, without those of the steady PVs."""
    states, found = list(stored.values()), dict[str, VolumeState]()
    for start in range(0, len(states), GROUP):
        group = states[start : start + GROUP]
        found |= recall(snapshot, _unsteady, cluster, policy, group, leftovers.of(group), now, subject=start)
    return found


def _unsteady(
    snapshot: Snapshot,
    cluster: Cluster,
    policy: Policy,
    group: list[VolumeState],
    leftovers: Leftovers,
    now: datetime,
) -> dict[str, VolumeState]:
    return {
        old.uid: old
        for old in group
        if not recall(snapshot, _is_steady, cluster, policy, old, leftovers.of([old]), now, subject=old.uid)
    }


def _is_steady(
    snapshot: Snapshot,
    cluster: Cluster,
    policy: Policy,
    old: VolumeState,
    leftovers: Leftovers,
    now: datetime,
) -> bool:
    volume = snapshot.volumes.get(old.name)
    claim = snapshot.claim_of(volume) if volume and volume.uid == old.uid else None
    # Why a PVC goes is looked up among the plans and findings, which no snapshot shows.
    if volume is None or claim is None or is_going(snapshot, claim):
        return False
    # These are made anew for each PV. What they had cached for another would not count as looked at.
    owners = Finder(snapshot, policy, {old.claim_uid: old.ownership})
    observer = Observer(cluster, policy, snapshot, leftovers, owners, PlansWork(cluster), now)
    return observer.state_of(volume, old) == old
