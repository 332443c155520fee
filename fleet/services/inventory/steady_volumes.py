"""Finds the PVs that are in use and whose rows are up to date, so that the tracker can pass them by.

That is nearly every PV at nearly every read. The answer for a group of PVs is remembered until something that
it rests on changes: one of the PVs, its PVC, a pod that names the PVC, their workload or namespace, or a row.
"""

from collections import defaultdict
from datetime import datetime

from fleet.models import Cluster
from fleet.services.inventory.owners import Finder
from fleet.services.inventory.plans_work import PlansWork
from fleet.services.inventory.volume_observer import Leftovers, Observer, is_going
from fleet.services.inventory.volume_state import VolumeState
from reconciler.model.memo import recall
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot

# Larger groups are cheaper to check at first, and smaller ones after a change.
GROUP = 8


def without(
    snapshot: Snapshot,
    cluster: Cluster,
    policy: Policy,
    stored: dict[str, VolumeState],
    leftovers: Leftovers,
    now: datetime,
) -> dict[str, VolumeState]:
    """Return the stored states, by UID, without those of the steady PVs."""
    # By id, so that a row which comes or goes leaves the other groups as they are.
    groups: dict[int, list[VolumeState]] = defaultdict(list)
    for state in stored.values():
        groups[(state.id or 0) // GROUP].append(state)
    found: dict[str, VolumeState] = {}
    for number, group in groups.items():
        found |= recall(snapshot, _unsteady, cluster, policy, group, leftovers.of(group), now, subject=number)
    return found


def _unsteady(
    snapshot: Snapshot,
    cluster: Cluster,
    policy: Policy,
    group: list[VolumeState],
    leftovers: Leftovers,
    now: datetime,
) -> dict[str, VolumeState]:
    # These are made anew for each group. What they had cached for another would not count as looked at.
    owners = Finder(snapshot, policy, {})
    observer = Observer(cluster, policy, snapshot, leftovers, owners, PlansWork(cluster), now)

    def is_steady(old: VolumeState) -> bool:
        volume = snapshot.volumes.get(old.name)
        claim = snapshot.claim_of(volume) if volume and volume.uid == old.uid else None
        # Why a PVC goes is looked up among the plans and findings, which no snapshot shows.
        if volume is None or claim is None or is_going(snapshot, claim):
            return False
        # The observer then gets this owner, which rests on the PV's own row alone.
        owners.updated(volume, old.ownership)
        return observer.state_of(volume, old) == old

    return {old.uid: old for old in group if not is_steady(old)}
