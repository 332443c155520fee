"""Finds the StatefulSet that has taken over from the one that made a PVC.

An operator that moves a database to a new major version makes a new StatefulSet, copies the data over,
deletes the old set, and leaves the old PVC for a person to remove:

    postgres-13-tower-postgres-13-0    no set names it, and no pod mounts it
    postgres-15-tower-postgres-15-0    mounted by a StatefulSet that the resource tower controls

The old PVC still has the operator's labels. It may be the only good copy until the new set has run a while.
"""

import re
from datetime import datetime, timedelta

from reconciler.controllers.ordinals import ordinal_of
from reconciler.model.custom import CustomResource
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.use import ClaimUse

# How long the new set must have existed before going back to the old data is unlikely.
TRIAL = timedelta(days=30)
# PVCs that were made closer together than this are siblings, such as shards.
LEAST_GAP = timedelta(days=1)
_NUMBER = re.compile(r"\d+")


def successor_of(snapshot: Snapshot, use: ClaimUse, claim: Claim, now: datetime) -> Workload | None:
    """Return the healthy StatefulSet that runs a later version of this PVC for the same resource."""
    if ordinal_of(claim.name) is None or claim.metadata.owner_references or use.sets_of(claim):
        return None
    for later in snapshot.claims_in(claim.namespace):
        if not _is_later_version(later, claim) or later.age_seconds(now) < TRIAL.total_seconds():
            continue
        workload = use.wanting(later.namespace, later.name)
        owner = snapshot.by_uid.get(workload.controller.uid) if workload and workload.controller else None
        if workload is None or not isinstance(owner, CustomResource) or owner.deleting:
            continue
        # Unless both have the resource's name, the number may be what tells two resources apart.
        named = all(f"-{owner.name}-" in f"-{each.name}" for each in (claim, later))
        if named and _is_healthy(snapshot, workload):
            return workload
    return None


def _is_later_version(later: Claim, claim: Claim) -> bool:
    """Return whether the two differ only in numbers before the ordinal, and `later` came well after."""
    if _without_numbers(later.name) != _without_numbers(claim.name):
        return False
    made, remade = claim.metadata.creation_timestamp, later.metadata.creation_timestamp
    old, new = ([int(number) for number in _NUMBER.findall(each.name)] for each in (claim, later))
    labels = [{k: _without_numbers(v) for k, v in each.metadata.labels.items()} for each in (claim, later)]
    long_after = made is not None and remade is not None and remade - made >= LEAST_GAP
    return long_after and new > old and new[-1] == old[-1] and labels[0] == labels[1]


def _without_numbers(text: str) -> str:
    return _NUMBER.sub("#", text)


def _is_healthy(snapshot: Snapshot, workload: Workload) -> bool:
    ready = sum(pod.active and pod.ready for pod in snapshot.pods_of(workload.uid))
    return workload.caught_up and not workload.deleting and ready == workload.replicas
