"""Snoozes, dismisses and reopens findings. A hidden finding is still tracked, and can still resolve."""

from datetime import datetime, timedelta

from django.utils import timezone

from fleet.models import Finding, Plan, Role, User
from fleet.services.core import access, audit
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle, withdrawing

LONGEST_SNOOZE = timedelta(days=366)
LONGEST_REASON = 1000


def snooze(actor: User | None, finding: Finding, until: datetime, reason: str) -> None:
    access.require(actor, Role.OPERATOR, finding.cluster, finding.namespace)
    if not timezone.now() < until <= timezone.now() + LONGEST_SNOOZE:
        raise Invalid("Snooze until a time within the next year. To hide a finding for good, dismiss it.")
    _set_hidden(actor, finding, "snoozed", until, _checked(reason))


def dismiss(actor: User | None, finding: Finding, reason: str) -> None:
    access.require(actor, Role.OPERATOR, finding.cluster, finding.namespace)
    _set_hidden(actor, finding, "dismissed", None, _checked(reason))


def reopen(actor: User | None, finding: Finding) -> None:
    """End a finding's snooze or dismissal."""
    access.require(actor, Role.OPERATOR, finding.cluster, finding.namespace)
    if finding.state != "open":
        _set_hidden(actor, finding, "unhidden", None, "")


def _checked(reason: str) -> str:
    reason = " ".join(reason.split())
    if not reason or len(reason) > LONGEST_REASON:
        raise Invalid(f"Give a reason of up to {LONGEST_REASON:,} characters, for whoever looks next.")
    return str(audit.storable(reason))


@lifecycle.gate_lock()
def _set_hidden(
    actor: User | None, finding: Finding, event: str, until: datetime | None, reason: str
) -> None:
    row = Finding.objects.unresolved().filter(pk=finding.pk)
    if not row.update(snoozed_until=until, dismissed=event == "dismissed", quiet_reason=reason):
        raise Refused("finding-ended", "This finding is already resolved.")
    finding.refresh_from_db()
    if finding.state != "open":
        by = f" by {actor.username}" if actor else ""
        why = f'This plan was withdrawn, because its finding was {event}{by}: "{reason}".'
        withdrawing.withdraw(actor, Plan.objects.filter(finding=finding), why)
    subject = f"{finding.rule} on {finding.ref}"
    span = f" until {timezone.localtime(until):%Y-%m-%d %H:%M %Z}" if until else ""
    audit.record(
        actor,
        f"finding.{event}",
        f"{event.capitalize()} {subject}{span}: {reason}" if reason else f"Brought back {subject}",
        cluster=finding.cluster,
        namespace=finding.namespace,
        target=str(finding.ref),
        data={
            "finding": finding.pk,
            "rule": finding.rule,
            "reason": reason,
            "until": until,
            **finding.former_claim,
        },
    )
