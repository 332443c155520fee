"""What becomes of a restored PVC: the marks that it keeps, and whether anything could delete it again."""

from collections.abc import Iterator

from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model.deployers import DEPLOYERS
from reconciler.model.meta import Meta
from reconciler.model.phrases import titled
from reconciler.model.policy import Policy
from reconciler.model.storage import BY_PROTECTION, Claim
from reconciler.planner.claims import marks
from reconciler.planner.claims.authorship import foreign_note
from reconciler.planner.claims.disks import sharing
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.earlier import Earlier
from reconciler.planner.retention import risk_on_binding


def dropped_keys(policy: Policy, saved: Meta) -> tuple[str, ...]:
    """Return the labels and annotations that a PVC leaves behind under another name or in another namespace.

    An operator finds its PVCs by labels, and may delete one that it does not expect. No table can list every
    operator's, so a PVC that anything but a person may have made keeps only its keep marks and its team.
    """
    claim = Claim(metadata=saved)
    keys = {*saved.labels, *saved.annotations}
    kept = {key for key in keys if key in marks.KEEP_KEYS or key in policy.owner_labels}
    by_a_program = ordinal_of(saved.name) is not None or marks.parking_marks(claim)
    if by_a_program or marks.tracking_tools(claim) or any("/" in key for key in saved.labels.keys() - kept):
        return tuple(sorted(keys - kept))
    return ()


def reason_to_retain(applications: Applications, policy: Policy, earlier: Earlier, restored: Claim) -> str:
    """Return why the PV stays on Retain once it has this PVC, as a clause, or an empty string."""
    return next(filter(None, _reasons_to_retain(applications, policy, earlier, restored)), "")


def _reasons_to_retain(
    applications: Applications, policy: Policy, earlier: Earlier, restored: Claim
) -> Iterator[str]:
    snapshot, volume, name = applications.snapshot, earlier.volume, restored.name
    labels = restored.metadata.labels
    scopes = policy.scopes_of(restored.namespace, volume.spec.storage_class_name, labels)
    if scopes and not git_owns_policy(volume):
        yield f"the scope {scopes[0]} protects it"
    if foreign := foreign_note(policy, volume):
        note = volume.retention
        yield "protection set that" if note and note.plan == BY_PROTECTION and not note.copied else foreign
    if volume.former_policy == "Retain":
        return
    yield sharing(snapshot, volume)
    for tool in marks.tracking_tools(restored):
        yield f"{tool} tracks the PVC, and may prune it if it no longer declares it"
    sets = applications.sets(name)
    # Argo CD may run in another cluster, unseen. It spares what a built-in StatefulSet's templates name.
    if marks.INSTANCE_LABEL in labels and all(each.group != "apps" for each in sets):
        yield f"the PVC has the label {marks.INSTANCE_LABEL}, by which a GitOps tool may track and prune it"
    for link in applications.chain(restored.metadata):
        if link.key.is_custom and link.power == "deletes" and link.key.type not in DEPLOYERS:
            yield f"the operator of {link.key.kind} {link.key.name} may delete the PVC"
    if earlier.instance_id and labels == earlier.saved.labels:
        yield "a CloneSet deletes a pod's PVCs whenever it removes that pod"
    unknown = (key for key in labels if "/" in key and not _is_common(key))
    if marks.operator_marks(restored) or marks.parking_marks(restored) or any(unknown):
        yield "the PVC has an operator's labels, and an operator may delete a PVC that it does not expect"
    for each in sets:
        if each.deletes_claims_when_scaled and not wants(each, name):
            yield f"{titled(each)} deletes the PVCs of an ordinal that it does not run"
    present = applications.claim(name)
    yield risk_on_binding(
        snapshot, restored.namespace, present if present and present.uid == restored.uid else None
    )


def _is_common(key: str) -> bool:
    """Return whether the label is one of Kubernetes' own, or of Fleetkeeper's, and so names no operator."""
    return f".{key.partition('/')[0]}".endswith((".kubernetes.io", ".k8s.io", ".fleetkeeper.io", ".helm.sh"))


def notes_on_use(applications: Applications, name: str, *, attached: bool) -> Iterator[str]:
    """Yield what the controllers will do with a restored PVC that no pod is about to mount."""
    for each in applications.sets(name):
        if each.kind != "CloneSet":
            if not wants(each, name):
                then = ", and deletes it on scaling down again" if each.deletes_claims_when_scaled else ""
                yield f"{titled(each)} mounts {name} whenever it runs ordinal {ordinal_of(name)}{then}."
        elif not attached:
            yield (
                f"{name} gets no owner, so {titled(each)} will neither use nor delete it. To give it to a "
                "pod, restore the CloneSet with replace once it has a new pod to give way."
            )
