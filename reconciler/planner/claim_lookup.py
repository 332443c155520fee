"""Explains for any PVC why it is, or is not, reported as an orphan."""

from datetime import datetime, timedelta
from typing import Literal

import msgspec

from reconciler.model import kinds
from reconciler.model.meta import Ref, plausible
from reconciler.model.phrases import when
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.use import USER_KINDS, ClaimUse
from reconciler.planner.evidence import storage_links
from reconciler.planner.finding import Link, Remedy
from reconciler.planner.rules import orphan_claim
from reconciler.planner.scan import scan

State = Literal["absent", "unknown", "in-use", "deleting", "excluded", "young", "protected", "orphan"]


class ClaimVerdict(msgspec.Struct, frozen=True):
    # None if there is no such PVC, or if PVCs were not read.
    claim: Ref | None
    state: State
    # Whether `orphan-claim` reports it, with or without remedies.
    orphan: bool
    summary: str
    reasons: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    chain: tuple[Link, ...] = ()


def explain_claim(
    snapshot: Snapshot, policy: Policy, now: datetime, namespace: str, name: str
) -> ClaimVerdict:
    claim = snapshot.claims.get((namespace, name))
    if claim is None:
        if gaps := snapshot.gaps([kinds.CLAIM], namespace):
            return ClaimVerdict(None, "unknown", False, "PVCs were not read.", (f"{gaps[0]}.",))
        return ClaimVerdict(None, "absent", False, f"There is no PVC {name} in the namespace {namespace}.")
    chain = tuple(storage_links(snapshot, claim))

    def no_orphan(state: State, summary: str, *reasons: str) -> ClaimVerdict:
        return ClaimVerdict(claim.ref, state, False, summary, reasons, chain=chain)

    uses = ClaimUse(snapshot).uses(claim)
    if claim.deleting:
        deleted = f"The PVC was deleted at {when(claim.metadata.deletion_timestamp)}."
        return no_orphan("deleting", f"{name} is being deleted.", deleted, *uses)
    if uses:
        return no_orphan("in-use", f"{name} is in use.", *uses)
    if gaps := snapshot.gaps(USER_KINDS, namespace):
        return no_orphan(
            "unknown", f"It is not known whether {name} is in use.", *(f"{gap}." for gap in gaps)
        )
    if policy.excludes(namespace):
        return no_orphan("excluded", f"The cluster's policy excludes the namespace {namespace}.")
    for finding in scan(snapshot, policy, now, [orphan_claim.NAME]).findings:
        if finding.object == claim.ref:
            state: State = "orphan" if finding.remedies else "protected"
            summary = finding.summary if finding.remedies else f"{finding.summary} No remedy is safe."
            reasons = (*finding.withheld, *finding.evidence)
            return ClaimVerdict(claim.ref, state, True, summary, reasons, finding.remedies, finding.chain)
    created = plausible(claim.metadata.creation_timestamp)
    judged = created and created + timedelta(seconds=policy.min_age_seconds)
    return no_orphan(
        "young",
        f"Nothing uses {name}, but its pod may be on the way.",
        f"The PVC was created at {when(created)}, so it is too new to be reported until {when(judged)}.",
    )
