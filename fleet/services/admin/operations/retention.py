"""Deletes old history. The audit log is never pruned, so it keeps the record of what happened."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models import ClaimUse, DailyTotal, Finding, Plan, QuarantinedVolume, TrackedVolume
from fleet.services.core import rows
from fleet.services.inventory import departures

# The charts and the sums of what was reclaimed look this far back.
LEAST_DAYS = 31


def prune() -> None:
    now = timezone.now()
    cutoff = now - timedelta(days=min(max(settings.HISTORY_DAYS, LEAST_DAYS), 36500))
    # A rejected plan keeps standing approvals away from its object, so keep it while its finding is
    # unresolved.
    binding = Plan.DECLINED & Q(finding__isnull=False, finding__resolved_at=None)
    # A stopped purge does the same but has no finding, so keep it while its PV is in quarantine.
    binding |= Plan.SPARING & Q(uid__in=QuarantinedVolume.objects.values("uid"))
    _delete(Plan.objects.filter(finished_at__lt=cutoff).exclude(binding))
    _delete(Finding.objects.filter(resolved_at__lt=cutoff))
    _delete(DailyTotal.objects.filter(day__lt=cutoff.date()))
    _delete(ClaimUse.objects.filter(ended_at__lt=cutoff))
    _delete(TrackedVolume.including_gone.filter(gone_at__lt=cutoff))
    _delete(departures.outdated())
    _delete(Session.objects.filter(expire_date__lt=now))


def _delete(old: QuerySet[Any]) -> None:
    """Delete the rows in short transactions, since on SQLite each one blocks every other writer."""
    while batch := list(old.order_by().values_list("pk", flat=True)[: rows.BATCH]):
        old.filter(pk__in=batch).delete()
