"""Decides which labels a restored PVC keeps, and whether its PV must stay on Retain afterwards."""

from collections.abc import Iterator

from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model.meta import Meta
from reconciler.model.phrases import titled
from reconciler.model.policy import Policy
from reconciler.model.storage import BY_PROTECTION, Claim
from reconciler.planner.claims import marks
from reconciler.planner.claims.authorship import foreign_note
from reconciler.planner.claims.deleters import possible_deleters
from reconciler.planner.claims.disks import sharing
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.earlier import Earlier
from reconciler.planner.retention import risk_on_binding


def dropped_keys(policy: Policy, saved: Meta) -> tuple[str, ...]:
    """Return the label and annotation keys to drop from a PVC that gets a new name or namespace.

    An operator finds its PVCs by labels, and may delete one that it does not expect. No table can list every
    operator's labels. So if a program may have created the PVC, only its keep marks and owner labels are
    kept.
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
        yield f'the protection scope "{scopes[0]}" applies'
    if foreign := foreign_note(policy, volume):
        note = volume.retention
        yield (
            "protection set that policy"
            if note and note.plan == BY_PROTECTION and not note.copied
            else foreign
        )
    if volume.former_policy == "Retain":
        return
    yield sharing(snapshot, volume)
    yield from possible_deleters(restored, applications.sets(name), applications.chain(restored.metadata))
    present = applications.claim(name)
    yield risk_on_binding(
        snapshot, restored.namespace, present if present and present.uid == restored.uid else None
    )


def notes_on_use(applications: Applications, name: str, *, attached: bool) -> Iterator[str]:
    """Yield what the controllers will do with a restored PVC that no pod is about to mount."""
    for each in applications.sets(name):
        if each.kind != "CloneSet":
            if not wants(each, name):
                then = (
                    ", and deletes that PVC on scaling down again" if each.deletes_claims_when_scaled else ""
                )
                yield f"{titled(each)} mounts {name} whenever the set runs ordinal {ordinal_of(name)}{then}."
        elif not attached:
            yield (
                f"{name} gets no owner, so {titled(each)} will neither use nor delete it. To give this PVC "
                "to a pod, wait until the CloneSet has a new pod, then restore again with the option to "
                "replace current PVCs."
            )
