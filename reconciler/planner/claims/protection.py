"""Which PVs stay on Retain for as long as they have a PVC, so that whoever deletes it the data is kept."""

from enum import StrEnum

from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import RETENTION_ANNOTATION, Claim, Volume
from reconciler.model.workload import HOLD_ANNOTATION
from reconciler.planner.claims.authorship import may_rewrite
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.claims.undoing import driver_destroys, operator_undoes_retain


class Cover(StrEnum):
    """What becomes of a bound PV if its PVC is deleted now. The values are stored."""

    PROTECTED = "protected"
    # To be protected, and not yet on Retain with its note.
    PENDING = "pending"
    # On Retain, though nothing protects it: by its owner's choice, or left so by a plan or a former scope.
    RETAINED = "retained"
    UNPROTECTED = "unprotected"
    # To be protected, but its operator is set up to give it the Delete policy.
    CONTESTED = "contested"
    # To be protected, but something took it off Retain twice, so it is no longer written to.
    UNDONE = "undone"
    # Its storage system destroys the disk, whatever the reclaim policy.
    DOOMED = "doomed"
    # These three are left out of every scope.
    EPHEMERAL = "ephemeral"
    GIT_OWNED = "git-owned"
    UNRETAINABLE = "unretainable"


# Retain would not keep these, or does not last on them. They count as not protected.
UNKEPT = (Cover.CONTESTED, Cover.UNDONE, Cover.DOOMED)


def is_ephemeral(snapshot: Snapshot, claim: Claim) -> bool:
    """Return whether the PVC was made for a pod's ephemeral volume, and so is meant to go with that pod.

    Not every PVC that a pod owns is ephemeral: a CloneSet may hand a lasting one to a pod that is leaving.
    """
    if not looks_ephemeral(claim):
        return False
    return all(claim.name not in pod.spec.named_claims for pod in snapshot.pods_using(claim))


def looks_ephemeral(claim: Claim) -> bool:
    """Return whether the PVC is owned and named as an ephemeral one is. Only its pod can confirm that."""
    owner = claim.controller
    return owner is not None and owner.kind == "Pod" and claim.name.startswith(f"{owner.name}-")


def left_out(snapshot: Snapshot, claim: Claim, volume: Volume) -> Cover | None:
    if is_ephemeral(snapshot, claim):
        return Cover.EPHEMERAL
    if unretainable(volume):
        return Cover.UNRETAINABLE
    return Cover.GIT_OWNED if git_owns_policy(volume) else None


def protector(snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume) -> str:
    """What protects it, as a clause, or nothing."""
    if scopes := policy.scopes_of(claim.namespace, volume.spec.storage_class_name, claim.metadata.labels):
        reason = f"the scope {scopes[0]} protects it"
    elif (name := _kept_set(snapshot, claim)) and not policy.excludes(claim.namespace):
        reason = f"CloneSet {name} keeps its PVCs on updates"
    else:
        return ""
    return "" if left_out(snapshot, claim, volume) else reason


def retained_needlessly(snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume) -> str:
    """Return what the admission policy could not see when it retained this PV, as a clause, or nothing.

    A policy that is installed for more namespaces than the scopes have may be meant so, and is not undone.
    """
    # A look at the text spares each read a decoding of every other note.
    if "provisional" not in volume.metadata.annotations.get(RETENTION_ANNOTATION, ""):
        return ""
    note = volume.retention
    if not (note and note.provisional and note.claim_uid == claim.uid and may_rewrite(policy, volume)):
        return ""
    if is_ephemeral(snapshot, claim):
        return "the PVC is ephemeral"
    if git_owns_policy(volume):
        return "a GitOps tool manages the PV"
    near = [each for each in policy.protect if each.reaches(claim.namespace, volume.spec.storage_class_name)]
    outside = near and not any(each.label_selector.matches(claim.metadata.labels) for each in near)
    if outside and not protector(snapshot, policy, claim, volume):
        return f"the PVC is outside the selector of the scope {near[0]}"
    return ""


def _kept_set(snapshot: Snapshot, claim: Claim) -> str:
    """By the annotation alone: the PVs matter most when someone has lifted the pause."""
    owner = snapshot.by_uid.get(claim.controller.uid) if claim.controller else None
    # With reuse off, the PVC of a pod that is leaving passes to that pod.
    workload = snapshot.workload_of(claim) or (snapshot.workload_of(owner) if owner else None)
    kept = workload and workload.kind == "CloneSet" and HOLD_ANNOTATION in workload.metadata.annotations
    return workload.name if workload and kept else ""


def cover_of(snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume) -> Cover:
    """Return what one read says of a PV. Only the tracker, which remembers, can tell that one is UNDONE."""
    if driver_destroys(snapshot, volume) and not is_ephemeral(snapshot, claim):
        return Cover.DOOMED
    # Whoever wrote a note that is not ours may lift it at any time.
    if protector(snapshot, policy, claim, volume) and may_rewrite(policy, volume):
        if operator_undoes_retain(snapshot, claim):
            return Cover.CONTESTED
        return Cover.PROTECTED if volume.retained_for(claim.uid) else Cover.PENDING
    reason = left_out(snapshot, claim, volume)
    if volume.policy == "Retain" and reason in (None, Cover.GIT_OWNED):
        return Cover.UNPROTECTED if operator_undoes_retain(snapshot, claim) else Cover.RETAINED
    return reason or Cover.UNPROTECTED
