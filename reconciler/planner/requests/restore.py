"""Giving a PV in quarantine a PVC again, if need be in place of the PVC that now has the name."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers.garbage import claims_going_with, holders_of
from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.namespace import Namespace
from reconciler.model.phrases import count, listed, titled
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import hold_same_data
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.claims.wanted import foreign_finalizers, volume_obstacles
from reconciler.planner.effects import deletions, removals_after, storage_sentence
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.quarantine import in_quarantine
from reconciler.planner.retention import after_restore
from reconciler.steps import RestoreClaim, VacateClaim

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_CLAIM_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
# Their controllers make an evicted pod again, and it names the same PVCs.
_REMAKE_PODS = ("StatefulSet", "ReplicaSet", "DaemonSet")


def plan_restore(snapshot: Snapshot, policy: Policy, request: Restore, use: ClaimUse | None = None) -> Intent:
    volume, note = in_quarantine(snapshot, request.target)
    former, use = note.former_claim, use or ClaimUse(snapshot)
    claim = Ref(former.kind, former.namespace, request.claim_name or former.name, "")
    if len(claim.name) > 253 or not _CLAIM_NAME.fullmatch(claim.name):
        raise Refusal(
            "invalid-input", "A PVC's name is up to 253 lower-case letters, digits, hyphens and dots."
        )
    _require_namespace(snapshot, claim.namespace)
    rename = f"Restore it under another name, such as {former.name}-restored."
    if clashes := list(_name_clashes(snapshot, use, claim)):
        raise Refusal("name-taken", *clashes, rename)

    present = snapshot.claims.get((claim.namespace, claim.name))
    if present and (its := snapshot.volume_of(present)) and hold_same_data(snapshot, its, volume):
        raise Refusal(
            "nothing-to-do", f"{present.ref} has this data already: its PV names the same disk or directory."
        )
    # One that has no PV yet, or asks for this one, only needs the PV to be offered to it.
    acceptable = (volume.name, "") if request.replace else (volume.name,)
    waiting = present if present and not present.deleting and present.spec.volume_name in acceptable else None
    if present and not (waiting or request.replace):
        swap = "Or restore it with replace, which puts that PVC's PV in quarantine."
        raise Refusal("name-taken", f"A PVC named {claim.name} exists in {claim.namespace}.", rename, swap)
    step = RestoreClaim(
        target=volume.ref,
        namespace=claim.namespace,
        claim_name=claim.name,
        waiting=waiting.ref if waiting else None,
        joined=bool(present and not waiting),
    )
    how = "Binds the waiting PVC" if waiting else "Makes PVC"
    scopes = policy.scopes_of(claim.namespace, volume.spec.storage_class_name, note.claim_metadata.labels)
    protected = bool(scopes) and not git_owns_policy(volume)
    then = "which stays protected" if protected else f"then gives the PV back its {note.former_policy} policy"
    if not protected and (reason := after_restore(snapshot, volume, step)):
        step, then = replace(step, retained_as=reason), f"which stays on Retain, as {reason}"
    change = Change.VOLUME_PROTECTED if protected or step.retained_as else Change.VOLUME_UNPROTECTED
    intent = Intent(
        f"{how} {claim.namespace}/{claim.name} on the {format_bytes(volume.size)} PV {volume.name}, {then}.",
        (step,),
        (Effect(Change.CLAIM_RESTORED, claim), Effect(change, volume.ref, volume.size)),
        tuple(_after_restore(snapshot, policy, use, volume, claim)),
    )
    if present is None:
        return intent
    if obstacles := list(_against_binding(use, volume, present, waiting=waiting is not None)):
        raise Refusal("cannot-bind", *obstacles, rename)
    if waiting:
        return intent
    swapping = _swapping(snapshot, policy, volume, present, intent)
    kept = f" The earlier PV stays on Retain, as {step.retained_as}." if step.retained_as else ""
    return swapping._replace(summary=swapping.summary + kept)


def _require_namespace(snapshot: Snapshot, name: str) -> None:
    again = f"with `kubectl create namespace {name}`, and restore. The PV stays in quarantine meanwhile."
    if name in snapshot.deleting_namespaces:
        raise Refusal(
            "namespace-gone", f"Namespace {name} is being deleted. Once it has gone, make it again {again}"
        )
    if snapshot.gaps([kinds.NAMESPACE]) or snapshot.objects_in(name):
        return
    if all(each.name != name for each in snapshot.all(Namespace)):
        raise Refusal("namespace-gone", f"Namespace {name} is gone. Make it again {again}")


def _against_binding(use: ClaimUse, volume: Volume, present: Claim, *, waiting: bool) -> Iterator[str]:
    """The binder passes over a PV that is too small, even a reserved one, and has a new one made."""
    asked = [present.size] * waiting + [
        template.size
        for workload in use.sets_of(present)
        for template in workload.claim_specs
        if present.name.startswith(f"{template.name}-{workload.name}-")
    ]
    if (most := max(asked, default=0)) > volume.size:
        yield f"{present.name} now asks for {format_bytes(most)}, and the PV has {format_bytes(volume.size)}."


def _swapping(snapshot: Snapshot, policy: Policy, volume: Volume, present: Claim, restore: Intent) -> Intent:
    if obstacles := list(_against_swapping(snapshot, policy, volume, present)):
        raise Refusal("cannot-swap", *obstacles)
    pods, other = holders_of(snapshot, present), snapshot.volume_of(present)
    storage = deletions(snapshot, [present, *claims_going_with(snapshot, pods)])
    vacate = VacateClaim(
        target=volume.ref,
        claim=present.ref,
        volume=other.ref if other else None,
        pods=tuple(pod.ref for pod in pods),
        recheck=True,
    )
    restarts = f", and restarts {count(len(pods), 'pod')} on it" if pods else ""
    notes = ["What was written to the present PV is not copied. That PV can be restored in its turn."]
    if besides := sorted({name for pod in pods for name in pod.spec.named_claims} - {present.name}):
        notes.append(
            f"Its pods also mount {listed(besides)}. If that data must match, scale the workload to zero, "
            "and restore each PVC before scaling it up."
        )
    return Intent(
        f"Puts the earlier {format_bytes(volume.size)} PV of {present.namespace}/{present.name} back in "
        f"place of its present one{restarts}.{storage_sentence(storage)}",
        (vacate, *restore.steps),
        (
            *restore.effects,
            *(Effect(Change.POD_REPLACED, pod.ref) for pod in pods),
            *removals_after(snapshot, pods),
            *storage,
        ),
        (*notes, *restore.notes),
    )


def _against_swapping(snapshot: Snapshot, policy: Policy, volume: Volume, present: Claim) -> Iterator[str]:
    if policy.excludes(present.namespace):
        yield f"The cluster's policy leaves out the namespace {present.namespace}, so nothing is swapped."
    yield from marks.keep_marks(present)
    yield from volume_obstacles(snapshot.volume_of(present))
    yield from foreign_finalizers(present)
    for owner in present.metadata.owner_references:
        if owner.kind != "StatefulSet":
            yield f"{present.ref} belongs to {owner.kind} {owner.name}, which a restored PVC would not."
    for pod in holders_of(snapshot, present):
        workload = snapshot.workload_of(pod)
        if not pod.deleting and (workload is None or workload.deleting or workload.kind not in _REMAKE_PODS):
            yield f"Pod {pod.name} mounts it, and would not be made again. Delete that pod first."
        elif not ((node := snapshot.nodes.get(pod.spec.node_name)) and node.ready):
            yield f"Pod {pod.name} is on a node that is not Ready, so it would never give up the PVC."
    placement = Placements(snapshot, policy).of(volume)
    if placement and not any(node.ready and not node.spec.unschedulable for node in placement.nodes):
        yield f"The PV is on node {placement.node_name}, which is cordoned, down or gone."


def _name_clashes(snapshot: Snapshot, use: ClaimUse, claim: Ref) -> Iterator[str]:
    """A controller would trip over a claim of that name, or delete it."""
    pods = snapshot.pods_naming(claim.namespace, claim.name)
    for pod in pods:
        if claim.name not in pod.spec.named_claims:
            yield f"Pod {pod.name} needs that name for its ephemeral volume."
    suffix = claim.name.rpartition("-")[2]
    for workload in use.sets_naming(claim.namespace, claim.name):
        if workload.kind == "CloneSet":
            if any(c.owned_by(workload.uid) for c in snapshot.claims_of_instance(claim.namespace, suffix)):
                yield f"{titled(workload)} still uses the id {suffix}, and would fail to make the PVC."
        elif pods and workload.deletes_claims_when_scaled and not wants(workload, claim.name):
            yield f"{titled(workload)} is removing pod {pods[0].name}, and would delete the PVC with it."


def _after_restore(
    snapshot: Snapshot, policy: Policy, use: ClaimUse, volume: Volume, claim: Ref
) -> Iterator[str]:
    if pods := snapshot.pods_naming(claim.namespace, claim.name):
        yield f"These pods name the PVC, and will mount it: {listed(pod.name for pod in pods)}."
    for workload in use.sets_naming(claim.namespace, claim.name):
        if workload.kind == "CloneSet":
            yield f"The PVC has no owner, so {titled(workload)} will neither use nor delete it."
        else:
            then = ", and deletes it on scaling down again" if workload.deletes_claims_when_scaled else ""
            yield f"{titled(workload)} mounts it whenever it runs ordinal {ordinal_of(claim.name)}{then}."
    placement = Placements(snapshot, policy).of(volume)
    if placement and not placement.reachable:
        yield f"A pod that mounts it stays Pending until node {placement.node_name} is back."
    yield f"If nothing uses it, it is an orphan again. The annotation {marks.KEEP} protects it."
