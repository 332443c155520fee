"""Reports a bound PV that Fleetkeeper set to Retain, and that no longer has a reason to stay so."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model.phrases import when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume, retainer_named
from reconciler.planner.evidence import claim_link, volume_link
from reconciler.planner.finding import Finding, Remedy
from reconciler.planner.plan import Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.requests.tidy import plan_tidy
from reconciler.planner.retention import READS_TO_LIFT, Reasons
from reconciler.planner.rule import Rule
from reconciler.planner.traits import Traits

NAME = "retained-volume"
RESTORE_POLICY = "restore-policy"


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    reasons = Reasons(snapshot, policy, now)
    for volume in snapshot.all(Volume):
        note = volume.retention
        claim = snapshot.claim_of(volume) if note else None
        if not (note and claim) or reasons.to_retain(claim, volume) or reasons.awaits_change(volume):
            continue
        if reasons.to_lift_unasked(claim, volume):
            continue
        yield Finding(
            rule=NAME,
            object=volume.ref,
            summary=f"The PV of {claim.name} ({format_bytes(volume.size)}) still has the Retain policy that "
            "Fleetkeeper set.",
            evidence=(
                f"The PV was set to Retain by {retainer_named(note.plan)} at {when(note.retained_at)}.",
                f"The PV's original reclaim policy is {note.former_policy}.",
                "Fleetkeeper sees nothing that is about to delete the PVC.",
            ),
            remedies=(
                Remedy(
                    RESTORE_POLICY,
                    f"Give the PV back its {note.former_policy} policy, and remove Fleetkeeper's annotation.",
                    keeps="The PVC, the PV and its data.",
                    loses="If the PVC is deleted later, the PV no longer goes into quarantine.",
                ),
            ),
            chain=(claim_link(claim), volume_link(volume, at_fault=True)),
            namespace=claim.namespace,
        )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    return plan_tidy(snapshot, policy, now, [request.target])


RULE = Rule(
    NAME,
    title="Retained PV",
    icon="volume",
    reads=READS_TO_LIFT,
    find=find,
    plan=plan,
    # A controller deletes a PVC a moment after its pod, and one read may fall between the two.
    needs_confirming=True,
    blind_without=READS_TO_LIFT,
    remedies={RESTORE_POLICY: Traits("Restore reclaim policy", passes_breaker=True)},
    yields_to_plans=True,
)
