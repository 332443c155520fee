"""Recognises runs: objects that do a piece of work once and end, such as a Job or a PipelineRun."""

import re
from collections.abc import Iterator

from reconciler.controllers.garbage import is_gone
from reconciler.model.custom import CustomResource
from reconciler.model.meta import Object, Owner
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

# A run is recognised by the name of its kind, because a finished status is not enough. A finished Backup, or
# a DataVolume that Succeeded, still needs its PVC, and a database may have the phase Failed.
_RUN = re.compile(r"(?!.*(Cron|Scheduled|Scaled)).*(Job|JobSet|Run|Workflow)|SparkApplication|Pod")
_KEEPS_A_COPY = re.compile("backup|bkp|dump|snapshot|archive|export|restore", re.IGNORECASE)


def has_finished(item: Object | None) -> bool:
    return isinstance(item, Pod | Workload | CustomResource) and item.finished


def is_run(kind: str) -> bool:
    return _RUN.fullmatch(kind) is not None


def is_finished_run(snapshot: Snapshot, item: Object | None) -> bool:
    """Return whether the object is a run that has finished.

    A finished pod counts only if all its owners have finished too, since a set would replace it.
    """
    if item is None or not has_finished(item) or not is_run(item.ref.kind):
        return False
    owners = item.metadata.owner_references if isinstance(item, Pod) else ()
    return all(has_finished(snapshot.by_uid.get(owner.uid)) for owner in owners)


def has_ended(snapshot: Snapshot, pod: Pod) -> bool:
    """Return whether the pod has finished, and no controller will create another in its place.

    Return False if its controller was not read, because that controller may still be active.
    """
    owner = pod.controller
    return pod.finished and (
        owner is None
        or has_finished(snapshot.by_uid.get(owner.uid))
        or is_gone(snapshot, pod.namespace, owner)
    )


def owners_above(snapshot: Snapshot, item: Object) -> Iterator[Owner]:
    pending, seen = list(item.metadata.owner_references), set()
    for owner in pending:
        if owner.uid not in seen:
            seen.add(owner.uid)
            yield owner
            if present := snapshot.by_uid.get(owner.uid):
                pending += present.metadata.owner_references


def doubts_about_scratch(snapshot: Snapshot, claim: Object) -> Iterator[str]:
    """Yield the reasons to think that a finished run's PVC contains more than scratch data."""
    owners = list(owners_above(snapshot, claim))
    for owner in owners:
        present = snapshot.by_uid.get(owner.uid)
        if present and is_run(owner.kind) and not has_finished(present):
            yield f"Its run is part of {owner.kind} {owner.name}, which has not finished."
    names = (f"PVC {claim.name}", *(f"{owner.kind} {owner.name}" for owner in owners))
    if telling := next(filter(_KEEPS_A_COPY.search, names), ""):
        yield f"Its run has finished, but by the name of {telling} it may contain a backup."
