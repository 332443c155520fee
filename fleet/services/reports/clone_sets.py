"""Totals the PVCs that CloneSets could lose at their next update."""

from django.db.models import Count, Q, QuerySet, Sum

from fleet.models import CloneSet
from fleet.services.core import repeats


def at_risk(sets: QuerySet[CloneSet]) -> dict[str, int]:
    """Return how many `sets` could lose PVCs, their `claims` and `bytes`, and how many have `unread` PVCs."""
    totals = repeats.once(sets.filter(next_update__in=CloneSet.LOSING), "uid").aggregate(
        sets=Count("*"),
        claims=Sum("claims_at_risk", default=0),
        bytes=Sum("bytes_at_risk", default=0),
        unread=Count("pk", filter=Q(claims_at_risk=None)),
    )
    return {name: int(amount) for name, amount in totals.items()}
