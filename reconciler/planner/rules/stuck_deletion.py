"""Reports a PVC, PV, VolumeAttachment or namespace that stays Terminating, if no other rule does."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.controllers.garbage import holders_of
from reconciler.model import kinds
from reconciler.model.meta import Object
from reconciler.model.namespace import Namespace
from reconciler.model.phrases import listed, when
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Attachment, Claim, Volume
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.evidence import volume_link
from reconciler.planner.finding import Finding, Impact, Link
from reconciler.planner.holders import Holders
from reconciler.planner.rule import Category, Rule
from reconciler.planner.rules.deleted_namespace import exposed_in

NAME = "stuck-deletion"
NEVER_STRIPPED = "Fleetkeeper never strips a finalizer, as that skips the clean-up that it stands for."
_SHORT_KINDS = {"PersistentVolumeClaim": "PVC", "PersistentVolume": "PV"}


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    holders, placements = Holders(snapshot), Placements(snapshot, policy)

    def overdue(item: Object) -> bool:
        deleted = item.metadata.deletion_timestamp
        return deleted is not None and (now - deleted).total_seconds() >= policy.stuck_after_seconds

    def impact(volume: Volume | None) -> Impact:
        if volume is None or volume.quarantined or placements.has_no_node(volume):
            return Impact()
        return Impact(volume.size, volume.spec.storage_class_name)

    for claim in filter(overdue, snapshot.all(Claim)):
        if not holders_of(snapshot, claim):
            volume = snapshot.volume_of(claim)
            yield _finding(holders, claim, claim.namespace, impact(volume), volume)
    for volume in filter(overdue, snapshot.all(Volume)):
        if snapshot.claim_of(volume) is None and (volume.quarantined or not placements.has_no_node(volume)):
            yield _finding(holders, volume, volume.claim_namespace, impact(volume))
    for attachment in filter(overdue, snapshot.all(Attachment)):
        yield _finding(holders, attachment, "", Impact())
    for namespace in filter(overdue, snapshot.all(Namespace)):
        if not exposed_in(snapshot, namespace.name):
            yield _finding(holders, namespace, namespace.name, Impact())


def _finding(
    holders: Holders, item: Object, namespace: str, impact: Impact, volume: Volume | None = None
) -> Finding:
    """Return the finding for a Terminating object. If that object is a PVC, `volume` is its PV."""
    held = holders.of(item)
    cause = (
        f"The deletion waits on {listed((each.name for each in held), 3)}."
        if held
        else "No finalizer is left."
    )
    doomed = volume is not None and volume.policy != "Retain"
    return Finding(
        rule=NAME,
        object=item.ref,
        summary=f"{_SHORT_KINDS.get(item.ref.kind, item.ref.kind)} {item.name} is stuck Terminating. {cause}",
        evidence=(
            f"The deletion was requested at {when(item.metadata.deletion_timestamp)}.",
            *(each.evidence for each in held),
        ),
        withheld=(
            *(
                [
                    "The data is destroyed when this PVC is removed. To keep the data, set the PV to Retain "
                    "first."
                ]
                * doomed
            ),
            *dict.fromkeys(each.advice for each in held),
            NEVER_STRIPPED
            if held
            else "The API server did not finish the deletion. Delete the object again.",
        ),
        impact=impact,
        chain=(Link(item.ref, "Terminating", at_fault=True), *([volume_link(volume)] if volume else [])),
        namespace=namespace,
    )


RULE = Rule(
    NAME,
    title="Stuck deletion",
    icon="trash",
    category=Category.LEFTOVER,
    reads=(kinds.CLAIM, kinds.VOLUME, kinds.ATTACHMENT, kinds.POD, kinds.NODE, kinds.NAMESPACE),
    find=find,
    blind_without=(kinds.CLAIM, kinds.VOLUME, kinds.POD),
)
