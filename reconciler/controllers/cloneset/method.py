"""Predicts whether Kruise updates a CloneSet's pod in place, or deletes and recreates it."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.controllers.forecast import short_hash
from reconciler.model.revision import Revision
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

GATED_RECREATE = (
    "But the volumeClaimTemplates differ too, so with the RecreatePodWhenChangeVCTInCloneSetGate feature "
    "gate Kruise recreates instead, and deletes the PVCs."
)


class Method(NamedTuple):
    recreates: bool
    why: str
    # True if the pod is updated in place by default, but recreated under a Kruise feature gate. The API does
    # not show whether that gate is on.
    gated: bool = False


def revision_of(snapshot: Snapshot, workload: Workload, digest: str) -> Revision | None:
    prefix = workload.status.update_revision.rpartition("-")[0]
    key = (workload.namespace, f"{prefix}-{short_hash(digest)}")
    revisions = snapshot.all(Revision)
    place = bisect_left(revisions, key, key=lambda each: (each.namespace, each.name))
    found = revisions[place] if place < len(revisions) else None
    return found if found and found.name == key[1] and found.owned_by(workload.uid) else None


def claim_templates_differ(revisions: Iterable[Revision]) -> bool:
    """Return whether the revisions' PVC templates differ. As in Kruise, one with no hash matches any."""
    return len({revision.claims_hash for revision in revisions} - {None}) > 1


def update_method(snapshot: Snapshot, workload: Workload, digest: str) -> Method:
    old = revision_of(snapshot, workload, digest)
    new = revision_of(snapshot, workload, workload.status.update_revision)
    return method_between(workload.update_policy, old, new)


def method_between(policy: str, old: Revision | None, new: Revision | None) -> Method:
    """Return how a pod goes from the old revision to the new one under this update policy.

    If that cannot be known, assume that the pod is recreated, since that is what deletes PVCs.
    """
    if policy == "InPlaceOnly":
        return Method(False, "The update policy is InPlaceOnly.")
    if policy != "InPlaceIfPossible":
        return Method(True, "The update policy is ReCreate.")
    if not (old and new and old.beyond_images and new.beyond_images):
        return Method(
            True,
            "The update policy is InPlaceIfPossible, but the ControllerRevisions to compare were not found, "
            "and without them Kruise recreates.",
        )
    if old.beyond_images == new.beyond_images:
        if claim_templates_differ([old, new]):
            return Method(False, f"The pod's own changes go in place. {GATED_RECREATE}", gated=True)
        return Method(False, "Only images, labels or annotations differ, which change in place.")
    if old.beyond_resources == new.beyond_resources:
        return Method(
            True,
            "CPU or memory differs, which InPlaceIfPossible recreates unless Kruise runs with the "
            "InPlaceWorkloadVerticalScaling feature gate.",
        )
    return Method(True, "More than images differs, so InPlaceIfPossible falls back to recreating.")
