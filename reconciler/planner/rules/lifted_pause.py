"""Reports a CloneSet that was paused to keep its PVCs on updates, and that someone else has unpaused."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import HOLD_ANNOTATION, Workload
from reconciler.planner.evidence import workload_links
from reconciler.planner.finding import Finding
from reconciler.planner.rule import Category, Rule

NAME = "lifted-pause"


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for workload in snapshot.all(Workload):
        marked = workload.kind == "CloneSet" and HOLD_ANNOTATION in workload.metadata.annotations
        if not marked or workload.paused or workload.deleting:
            continue
        bound = [
            (c, volume) for c in snapshot.claims_owned_by(workload.uid) if (volume := snapshot.volume_of(c))
        ]
        kept = sum(volume.retained_for(claim.uid) for claim, volume in bound)
        managers = listed(workload.managers.paused)
        yield Finding(
            rule=NAME,
            object=workload.ref,
            summary=f"Someone unpaused CloneSet {workload.name}, whose pause kept its PVCs on updates.",
            evidence=(
                f"The CloneSet has the annotation {HOLD_ANNOTATION}, and is not paused.",
                *([f"According to managedFields, {managers} set the paused field."] if managers else []),
                f"An update that recreates pods deletes their PVCs. Of the set's {count(len(bound), 'PV')}, "
                f"{kept:,} would go into quarantine.",
            ),
            withheld=(
                "Whatever unpaused the set may do so again. Set spec.updateStrategy.paused to true in the "
                "set's manifest, then turn on \"Keep PVCs on updates\" again on the set's page. If you no "
                "longer want the pause, remove the annotation fleetkeeper.io/hold.",
            ),
            chain=tuple(workload_links(workload)),
        )


RULE = Rule(
    NAME,
    title="Unpaused set",
    icon="workload",
    category=Category.PRESSING,
    reads=(kinds.CLONE_SET, kinds.CLAIM, kinds.VOLUME),
    find=find,
    blind_without=(kinds.CLONE_SET, kinds.CLAIM, kinds.VOLUME),
)
