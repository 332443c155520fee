"""Finds signs in a cluster that someone may want the data of a PV in quarantine.

Each sign is written on the PV's note when it is first seen, and counts from then on, even if it disappears.
For example, a StatefulSet comes back on an empty PVC of the old name. Someone deletes that PVC in order to
restore by hand. The sign is gone from the cluster, but the old data is still wanted.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property

from reconciler.model.history import Gap
from reconciler.model.meta import plausible
from reconciler.model.phrases import titled, when
from reconciler.model.restoring import RESTORING_ANNOTATION, SWAPPED_OUT_ANNOTATION
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import RESTORED_ANNOTATION, Interest, Retention, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims.use import ClaimUse

# This code is stored like a sign, although it only means that a sign may have been missed.
HISTORY_HAS_GAP = "history-has-gap"
_RESTORE_MARKS = (RESTORING_ANNOTATION, RESTORED_ANNOTATION, SWAPPED_OUT_ANNOTATION)


def quarantined_since(volume: Volume, note: Retention) -> datetime:
    """Return when the PV lost its PVC. It may have been retained long before that."""
    return max(note.retained_at, plausible(volume.status.last_phase_transition_time) or note.retained_at)


def name_reused(claim_name: str, now: datetime) -> Interest:
    return Interest("name-reused", now, f"Another PVC named {claim_name} was created.")


def unseen_during(gap: Gap, claim_name: str, now: datetime) -> Interest:
    period = f"from {when(gap.start)} to" if gap.start else "before"
    text = (
        f"Fleetkeeper does not know what happened to PVCs {period} {when(gap.end)}, "
        f"so another PVC named {claim_name} may have come and gone."
    )
    return Interest(HISTORY_HAS_GAP, now, text)


def first_of_each(*groups: Iterable[Interest]) -> tuple[Interest, ...]:
    """Return the first sign of each code. One is enough to keep a PV, and the note must stay small."""
    first: dict[str, Interest] = {}
    for group in groups:
        for each in group:
            first.setdefault(each.code, each)
    return tuple(first.values())


class Signs:
    """Finds the signs in one snapshot. Reuse one instance for many PVs, as it builds indexes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._use = snapshot, ClaimUse(snapshot)

    def of_interest(self, volume: Volume, note: Retention, now: datetime) -> Iterator[Interest]:
        former = note.former_claim
        place = former.namespace, former.name
        # The former PVC is still in the snapshot if it was deleted between the listing of PVCs and of PVs.
        present = self._snapshot.claims.get(place)
        if (present and present.uid != former.uid) or self._has_successor(volume, note):
            yield name_reused(former.name, now)
        if not volume.metadata.annotations.keys().isdisjoint(_RESTORE_MARKS):
            yield Interest("restore-proposed", now, "A restore has bound the PV before, or swapped it out.")
        if volume.reserved_for:
            yield Interest("restore-proposed", now, "A restore of the PV was begun.")
        if any(claim.uid != former.uid for claim in self._snapshot.claims_asking_for(volume)):
            yield Interest("restore-proposed", now, "A PVC asked to be bound to the PV.")
        if present and present.uid == former.uid:
            return
        for text in self._workloads_wanting(volume, note):
            yield Interest("workload-wants-data", now, text)

    def _workloads_wanting(self, volume: Volume, note: Retention) -> Iterator[str]:
        namespace, name = note.former_claim.namespace, note.former_claim.name
        # A Deployment is named before its ReplicaSets.
        for workload in sorted(self._use.awaiting(namespace, name), key=lambda each: bool(each.controller)):
            yield f"{titled(workload)} would mount a PVC named {name}."
        for workload in self._use.sets_naming(namespace, name):
            if workload.deleting:
                continue
            if _was_made_again(workload, volume):
                yield f"{titled(workload)}, which had PVC {name}, was recreated."
            # A set that was scaled down no longer needs its surplus PVCs. A set at zero is only stopped.
            elif not workload.replicas:
                yield f"{titled(workload)}, which had PVC {name}, was at zero replicas."
        for pod in self._snapshot.pods_naming(namespace, name):
            if pod.active:
                yield f"Pod {pod.name} named PVC {name}."

    def _has_successor(self, volume: Volume, note: Retention) -> bool:
        """Return whether a later PVC of that name has come and gone, and left a PV of its own."""
        made = volume.metadata.creation_timestamp
        others = self._by_claim_name.get((note.former_claim.namespace, note.former_claim.name), ())
        times = (other.metadata.creation_timestamp for other in others)
        return made is not None and any(time and time > made for time in times)

    @cached_property
    def _by_claim_name(self) -> dict[tuple[str, str], list[Volume]]:
        released = (each for each in self._snapshot.all(Volume) if each.status.phase == "Released")
        return grouped(
            released, lambda v: [(held.namespace, held.name)] if (held := v.spec.claim_ref) else []
        )


def _was_made_again(workload: Workload, volume: Volume) -> bool:
    """Return whether the set is newer than the PV, and so is not the set that the PV was created for."""
    made, volume_made = workload.metadata.creation_timestamp, volume.metadata.creation_timestamp
    return made is None or volume_made is None or made > volume_made
