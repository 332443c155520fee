"""Reports a PV that was deleted while bound. Kubernetes keeps such a PV only as long as its PVC exists."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model.phrases import when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import retention
from reconciler.planner.claims.disks import disk_id
from reconciler.planner.evidence import claim_link, pod_link, volume_link
from reconciler.planner.finding import Finding, Impact
from reconciler.planner.holders import finalizer_holder
from reconciler.planner.plan import Intent
from reconciler.planner.remedies import retain_in_time
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule

NAME = "deleted-volume"
SHOWN_PODS = 10


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for volume in snapshot.all(Volume):
        claim = snapshot.claim_of(volume) if volume.deleting else None
        if claim is None:
            continue
        remedies, withheld = retain_in_time.offer(
            snapshot,
            [claim],
            keeps=f"The disk, {disk_id(volume)}, and its data.",
            loses="The PV object is still removed when its PVC is. To use the disk again, recreate the "
            "PV by hand, or with a restore on a Fleetkeeper server.",
        )
        fate = "its disk stays" if volume.policy == "Retain" else "that destroys its data"
        yield Finding(
            rule=NAME,
            object=volume.ref,
            summary=f"The PV of {claim.name} ({format_bytes(volume.size)}) was deleted while bound. "
            f"The PV will be removed when its PVC is, and {fate}.",
            evidence=(
                f"The PV was deleted at {when(volume.metadata.deletion_timestamp)}, which cannot be undone.",
                f"The PV's reclaim policy is {volume.policy}, and its disk is {disk_id(volume)}.",
                *(finalizer_holder(name).evidence for name in volume.metadata.finalizers),
                "A CSI driver may refuse to attach a deleted PV, so a pod that moves may not start.",
            ),
            remedies=remedies,
            withheld=(
                *withheld,
                "To go on using the disk: once the PV is on Retain, save its manifest, stop the pods, "
                "delete the PVC, and recreate the PV and the PVC. On a Fleetkeeper server, a restore does "
                "that last step.",
            ),
            impact=Impact(storage_class=volume.spec.storage_class_name, doomed_bytes=volume.size),
            chain=(
                *map(pod_link, snapshot.pods_using(claim)[:SHOWN_PODS]),
                claim_link(claim),
                volume_link(volume, at_fault=True),
            ),
            namespace=claim.namespace,
        )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    volume = snapshot.volumes[request.target.name]
    intent = retain_in_time.plan(snapshot, filter(None, [snapshot.claim_of(volume)]))
    gone = (
        "This PV object will be removed when its PVC is. A Fleetkeeper server that sees the removal keeps "
        f"the PV in quarantine. Write down the ID of the disk too: {disk_id(volume)}."
    )
    return intent._replace(notes=(*intent.notes, gone))


RULE = Rule(
    NAME,
    title="Deleted PV",
    icon="volume",
    category=Category.PRESSING,
    reads=retention.READS,
    find=find,
    plan=plan,
    remedies=retain_in_time.TRAITS,
)
