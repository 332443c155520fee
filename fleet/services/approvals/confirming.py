"""The wait before a finding that rests on something's absence can be acted on.

The executor cannot check this: to one live read, a claim that was in use a second ago looks like one
that has been unused for a year. So such a plan deletes only within the run of reads that confirmed it.
"""

from humanize import precisedelta

from fleet.models import Finding, Plan
from fleet.services.plans import grounds
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.planner.catalog import rule_named


def remaining(finding: Finding) -> MaybeReason:
    """Return what the finding still has to wait for, or an empty string."""
    rule = finding.traits
    if not rule.needs_confirming:
        return ""
    if not finding.unbroken:
        return Reason(
            "finding-unconfirmed",
            f"This finding is not backed by a recent read of {finding.cluster}. Wait for the next one.",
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
    """Return what the plan's finding has to wait for before an approval, or an empty string.

    A plan whose finding has gone or changed may be approved. It gets no run of reads, and so ends stale.
    """
    finding = plan.finding
    if finding is None or finding.resolved_at or not _on_offer(plan, finding):
        return ""
    if finding.reopened_at and finding.reopened_at > plan.created_at:
        return ""
    return remaining(finding)


def confirmed_run(plan: Plan) -> int | None:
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
        text = " ".join((f"{plan.action} is no longer offered for {plan.ref}.", *finding.detail.withheld))
        return Reason("remedy-not-offered", text)
    if not finding.unbroken or finding.seen_since_read != plan.confirmed_run:
        text = f"{plan.rule} has not been seen on {plan.ref} without a break since the plan was proposed."
        return Reason("finding-unconfirmed", text)
    return ""


def _on_offer(plan: Plan, finding: Finding) -> bool:
    return finding.fixable or bool(finding.detail.overridable and plan.override)
