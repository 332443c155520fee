"""Says what deleting, scaling down or updating a workload would do to its PVCs, in general.

A scale-down preview or a check judges one particular change. These functions judge a kind of change, and so
give the worst case.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from reconciler.controllers import operators
from reconciler.controllers.garbage import claims_going_with, doomed_with
from reconciler.controllers.limits import cloneset_limits
from reconciler.model import kinds
from reconciler.model.keys import Key
from reconciler.model.manifest import ChangeSet, Originals
from reconciler.model.phrases import count
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.suspects import may_control
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import scale_down
from reconciler.planner.previews.anatomy import Anatomy
from reconciler.planner.previews.check.cascade import Cascade
from reconciler.planner.previews.check.scene import Scene
from reconciler.planner.previews.losses import DeletedClaim, loss_of

# `waits` is an update that Fleetkeeper's pause stops until someone decides. These values are stored.
Verdict = Literal["deletes", "may-delete", "waits", "keeps", "no-pvcs", "unknown"]

_NEEDED = (kinds.CLAIM, kinds.POD, kinds.REPLICA_SET)


class Consequence(NamedTuple):
    verdict: Verdict
    why: str
    # The PVCs that would be deleted, or may be.
    claims: tuple[DeletedClaim, ...] = ()


def of_each_change(snapshot: Snapshot, anatomy: Anatomy, now: datetime) -> dict[str, Consequence]:
    """Return the consequences of `delete`, `update` and, if the subject can be scaled down, `scale`."""
    subject = anatomy.subject
    if gaps := snapshot.gaps(_NEEDED, subject.namespace):
        return dict.fromkeys(("delete", "scale", "update"), Consequence("unknown", f"{gaps[0]}."))
    found = {"delete": _of_deletion(snapshot, anatomy, now)}
    if not isinstance(subject, Workload):
        kept = Consequence("keeps", "The operator is known to leave the PVCs of the members that it removes.")
        found["scale"] = _doubted_for_operators(snapshot, anatomy, kept)
        why = (
            "The operator decides what a change does. A change to this resource's storage or version may "
            "replace PVCs."
        )
        return found | {"update": _costing(snapshot, "may-delete", why, anatomy.claims)}
    if scale_down.can_preview(subject) and subject.replicas:
        found["scale"] = _doubted_for_operators(snapshot, anatomy, _of_scale_down(snapshot, subject, now))
    if subject.kind == "CloneSet":
        return found | {"update": of_clone_set_update(snapshot, subject)}
    if going := claims_going_with(snapshot, anatomy.pods):
        why = "An update replaces the pods, and these PVCs are deleted with their pods."
        return found | {"update": _costing(snapshot, "deletes", why, going)}
    return found | {"update": Consequence("keeps", "The new pods mount the same PVCs.")}


def of_clone_set_update(snapshot: Snapshot, clone_set: Workload) -> Consequence:
    """Return what the next change to the set's pod template does, once it has reached every pod."""
    owned = snapshot.claims_owned_by(clone_set.uid)
    if not owned and not (clone_set.claim_specs and clone_set.replicas):
        if clone_set.claim_specs:
            return Consequence("no-pvcs", "The set is at zero replicas, so an update has no pod to recreate.")
        return Consequence(
            "no-pvcs", "The set has no volumeClaimTemplates, and an update leaves other PVCs alone."
        )
    verdict, why = _kruise_update(clone_set)
    if verdict == "keeps":
        return Consequence(verdict, why)
    if clone_set.held and clone_set.reuses_claims:
        return Consequence(
            "waits",
            "Fleetkeeper keeps this set paused. An update waits until someone rolls it out with the PVCs "
            "kept.",
        )
    limits = cloneset_limits(clone_set, clone_set.replicas or 0)
    if clone_set.paused:
        why += " The set is paused, so this happens once it is unpaused."
    elif limits.partition:
        why += (
            f" The partition keeps {count(limits.partition, 'pod')} on the old revision until you lower it."
        )
    return _costing(snapshot, verdict, why, owned)


def _kruise_update(clone_set: Workload) -> tuple[Verdict, str]:
    if clone_set.update_policy == "OnDelete":
        if clone_set.reuses_claims:
            return "keeps", "Kruise updates a pod only when you delete it, and the new pod reuses its PVCs."
        return (
            "deletes",
            "Kruise updates a pod only when you delete it. PVC reuse is off, so the pod's PVCs are deleted "
            "too.",
        )
    if clone_set.update_policy == "ReCreate":
        return "deletes", "Kruise recreates each pod, and deletes its PVCs with it."
    if cloneset_limits(msgspec.structs.replace(clone_set, paused=False), clone_set.replicas or 0).surge:
        return "deletes", "Each surge pod replaces an old pod, and Kruise deletes the old pod's PVCs."
    if clone_set.update_policy == "InPlaceOnly":
        return "keeps", "Kruise updates this set's pods only in place."
    return "may-delete", (
        "A new image, label or annotation is applied in place. Any other change recreates each pod, "
        "and deletes its PVCs."
    )


def _of_scale_down(snapshot: Snapshot, workload: Workload, now: datetime) -> Consequence:
    try:
        forecast = scale_down.forecast(snapshot, workload, 0, "controller", now)
    except Refusal as refusal:
        return Consequence("unknown", " ".join(refusal.reasons))
    # Count the PVCs of every pod, even those that a stall or a hook keeps for now.
    going = [claim for member in forecast.members for claim in doomed_with(snapshot, forecast, member)]
    if going:
        why = "Each pod that is removed takes its PVCs with it. These figures are for scaling to zero."
        return _costing(snapshot, "deletes", why, going)
    return Consequence("keeps", "The PVCs of the removed pods stay.")


def _of_deletion(snapshot: Snapshot, anatomy: Anatomy, now: datetime) -> Consequence:
    subject, scene = anatomy.subject, Scene(snapshot, Originals(), ChangeSet({}), now)
    key = Key.of(subject)
    going = Cascade(scene).delete([key]).claims
    left = {claim.name for claim in anatomy.claims} - {claim.name for claim in going}
    if left and may_control(key) and not operators.takes_only_what_it_owns(key, scene.whole(subject)):
        why = "The PVCs that this resource owns are deleted with it, and its operator may delete the others."
        why = (
            why if going else "This resource owns no PVC, but its operator may delete the PVCs all the same."
        )
        return _costing(snapshot, "may-delete", why, (*going, *anatomy.claims))
    if going:
        stay = f" The deletion leaves {count(len(left), 'other PVC')}." if left else ""
        return _costing(
            snapshot, "deletes", f"This {key.kind} owns these PVCs, so they are deleted with it.{stay}", going
        )
    deployers = [f"{key.kind} {key.name}" for key, bond in anatomy.above if bond == "deploys"]
    beware = f" Removing {deployers[0]} can still delete the PVCs that it deploys." if deployers else ""
    kept = Consequence("keeps", f"This {key.kind} owns none of its PVCs, so they stay.{beware}")
    return kept if may_control(key) else _doubted_for_operators(snapshot, anatomy, kept)


def _doubted_for_operators(snapshot: Snapshot, anatomy: Anatomy, found: Consequence) -> Consequence:
    """Return `found`, unless it says that PVCs are kept while an operator may delete them."""
    lost = any(each.deletes_claims_when_scaled for each in anatomy.workloads)
    for key in (Key.of(anatomy.subject), *(key for key, _ in anatomy.above)):
        shrunk = operators.may_delete_claims(key, {"replicas": 1}, {"replicas": 0}, lost_when_shrunk=lost)
        if found.verdict == "keeps" and may_control(key) and shrunk:
            why = f"The operator of {key.kind} {key.name} may delete the PVCs of the removed pods."
            return _costing(snapshot, "may-delete", why, anatomy.claims)
    return found


def _costing(snapshot: Snapshot, verdict: Verdict, why: str, claims: Iterable[Claim]) -> Consequence:
    by_name = {claim.name: claim for claim in claims}
    return Consequence(verdict, why, tuple(loss_of(snapshot, by_name[name]) for name in sorted(by_name)))
