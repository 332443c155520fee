"""Makes a finding wait before it can be acted on, if its evidence is that something is absent.

To a single live read, a PVC that was in use a second ago looks the same as one that has been unused for a
year. So the executor cannot tell them apart, and the finding must first be seen in an unbroken run of reads.

For example, with `confirm_seconds` at 600, a PVC that is first seen unused at 10:00 can have its fix approved
from 10:10. The plan remembers that run of reads. If a pod uses the PVC at 10:11, the run is broken and the
plan ends as stale, even if the PVC is unused again by the time that the plan starts.
"""

from humanize import precisedelta

from fleet.models import Finding, Plan
from fleet.services.plans import grounds
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.planner.catalog import rule_named


def remaining(finding: Finding) -> MaybeReason:
    """Return why the finding is not confirmed yet, or an empty string if it is or need not be."""
    rule = finding.traits
    if not rule.needs_confirming:
        return ""
    if not finding.unbroken:
        return Reason(
            "finding-unconfirmed",
            f"No recent read of {finding.cluster} has confirmed this finding. Wait for the next read.",
        )
    needed = max(finding.cluster.policy.confirm_seconds, rule.least_seconds)
    if finding.seconds_seen < needed:
        return Reason(
            "finding-unconfirmed",
            f"This finding must be seen for {precisedelta(needed)} without a break before a fix can be "
            f"approved (confirm_seconds). It has been seen for {precisedelta(int(finding.seconds_seen))}.",
        )
    if finding.reads_seen < rule.least_reads:
        return Reason(
            "finding-unconfirmed",
            f"This finding must be seen in {rule.least_reads} reads in a row before a fix can be approved.",
        )
    return ""


def obstacle(plan: Plan) -> MaybeReason:
    """Return why the plan cannot be approved until its finding is confirmed, or an empty string.

    A plan whose finding has gone or changed is not refused here. It gets no confirmed run of reads, so it
    ends as stale when it starts.
    """
    finding = plan.finding
    if finding is None or finding.resolved_at or not _on_offer(plan, finding):
        return ""
    if finding.reopened_at and finding.reopened_at > plan.created_at:
        return ""
    return remaining(finding)


def confirmed_run(plan: Plan) -> int | None:
    """Return the read that began the run of reads which confirmed the plan's finding, or None."""
    finding = plan.finding
    return (
        finding.seen_since_read if finding and _on_offer(plan, finding) and not remaining(finding) else None
    )


def why_broken(plan: Plan) -> MaybeReason:
    """Return why the run of reads that confirmed an approved plan's finding has ended, or an empty string."""
    if not rule_named(plan.rule).needs_confirming:
        return ""
    finding = plan.finding
    if finding is None or finding.resolved_at:
        return Reason("finding-ended", grounds.why_ended(plan.cluster, plan.ref))
    if not _on_offer(plan, finding):
        lead = f'The remedy "{plan.traits.title}" is no longer offered for {plan.ref}.'
        text = " ".join((lead, *finding.detail.withheld))
        return Reason("remedy-not-offered", text)
    if not finding.unbroken or finding.seen_since_read != plan.confirmed_run:
        text = f"The finding on {plan.ref} has not been seen without a break since the plan was proposed."
        return Reason("finding-unconfirmed", text)
    return ""


def _on_offer(plan: Plan, finding: Finding) -> bool:
    return finding.fixable or bool(finding.detail.overridable and plan.override)
