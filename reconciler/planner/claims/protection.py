"""Decides which PVs are protected: kept on Retain while bound, so that deleting the PVC keeps the data."""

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
    # The PV should be protected, but does not have Retain and Fleetkeeper's note yet.
    PENDING = "pending"
    # The PV is on Retain without being protected: its owner chose that, or a plan or former scope left it.
    RETAINED = "retained"
    UNPROTECTED = "unprotected"
    # The PV should be protected, but its operator is set up to give it the Delete policy.
    CONTESTED = "contested"
    # The PV should be protected, but something undid its Retain twice, so Fleetkeeper stopped trying.
    UNDONE = "undone"
    # Its storage system destroys the disk, whatever the reclaim policy.
    DOOMED = "doomed"
    # No scope protects a PV in one of these three states.
    EPHEMERAL = "ephemeral"
    GIT_OWNED = "git-owned"
    UNRETAINABLE = "unretainable"


# In these states Retain would not keep the data, or would not last. They count as not protected.
UNKEPT = (Cover.CONTESTED, Cover.UNDONE, Cover.DOOMED)


def is_ephemeral(snapshot: Snapshot, claim: Claim) -> bool:
    """Return whether the PVC was created for a pod's ephemeral volume, and so should go with that pod.

    Not every PVC that a pod owns is ephemeral: a CloneSet may hand an ordinary PVC to a pod that it deletes.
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
    """Return a clause that names what protects the PV, or an empty string if nothing does."""
    if scopes := policy.scopes_of(claim.namespace, volume.spec.storage_class_name, claim.metadata.labels):
        reason = f'the protection scope "{scopes[0]}" applies'
    elif (name := _kept_set(snapshot, claim)) and not policy.excludes(claim.namespace):
        reason = f"CloneSet {name} keeps its PVCs on updates"
    else:
        return ""
    return "" if left_out(snapshot, claim, volume) else reason


def retained_needlessly(snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume) -> str:
    """Return a clause that says why the admission policy need not have retained the PV, or "".

    The admission policy retains a new PV without seeing its PVC, so it also catches PVs that are ephemeral,
    managed in Git or outside a scope's selector. A PV in a namespace that no scope covers is left alone,
    because the admission policy may have been installed there on purpose.
    """
    # Searching the text first saves decoding every PV's note on every read.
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
    """Return the name of the PVC's CloneSet if "Keep PVCs on updates" is on, or an empty string.

    Only the annotation counts, not the pause: the PVs need protection most when someone has unpaused the set.
    """
    owner = snapshot.by_uid.get(claim.controller.uid) if claim.controller else None
    # With PVC reuse off, a CloneSet makes the pod that it deletes the owner of that pod's PVCs.
    workload = snapshot.workload_of(claim) or (snapshot.workload_of(owner) if owner else None)
    kept = workload and workload.kind == "CloneSet" and HOLD_ANNOTATION in workload.metadata.annotations
    return workload.name if workload and kept else ""


def cover_of(snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume) -> Cover:
    """Return the PV's protection state as one read shows it. UNDONE takes history, so is never returned."""
    if driver_destroys(snapshot, volume) and not is_ephemeral(snapshot, claim):
        return Cover.DOOMED
    # If another installation wrote the note, it may undo the Retain at any time.
    if protector(snapshot, policy, claim, volume) and may_rewrite(policy, volume):
        if operator_undoes_retain(snapshot, claim):
            return Cover.CONTESTED
        return Cover.PROTECTED if volume.retained_for(claim.uid) else Cover.PENDING
    reason = left_out(snapshot, claim, volume)
    if volume.policy == "Retain" and reason in (None, Cover.GIT_OWNED):
        return Cover.UNPROTECTED if operator_undoes_retain(snapshot, claim) else Cover.RETAINED
    return reason or Cover.UNPROTECTED
