"""A cluster that is registered more than once, which is allowed but seldom meant."""

from collections import defaultdict
from typing import Any, TypeVar

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from fleet.models import Cluster

Rows = TypeVar("Rows", bound=QuerySet[Any])


def others(cluster: Cluster, identity: str = "") -> QuerySet[Cluster]:
    """Its other registrations: by identity where both have one, and otherwise by the server's address."""
    identity = identity or cluster.identity
    same = Q(server=cluster.server) & ~Q(server="")
    if identity:
        same = Q(identity=identity) | same & Q(identity="")
    return Cluster.objects.filter(same).exclude(pk=cluster.pk or 0)


def warning(cluster: Cluster, identity: str = "") -> str:
    names = ", ".join(others(cluster, identity).values_list("name", flat=True))
    if not names:
        return ""
    return (
        f"This cluster is already registered as {names}. Each registration reads it, lists its findings "
        "and sends its notices, and has a policy of its own."
    )


def once(rows: Rows, *key: str) -> Rows:
    """For totals: without the rows that repeat, by `key`, one of another registration of the same cluster.

    Row by row, as each registration may see or show what the other does not.
    """
    repeated = Cluster.objects.exclude(identity="").order_by().values("identity").annotate(n=Count("*"))
    twins = Cluster.objects.filter(identity__in=repeated.filter(n__gt=1).values("identity"))
    earlier: dict[str, list[int]] = defaultdict(list)
    counted = rows
    # One that cannot be read gives way, as its rows are old.
    for pk, identity in twins.order_by("failures", "-allow_writes", "pk").values_list("pk", "identity"):
        if preferred := earlier[identity]:
            same = rows.filter(cluster__in=list(preferred), **{name: OuterRef(name) for name in key})
            counted = counted.exclude(Q(cluster=pk) & Exists(same))
        earlier[identity].append(pk)
    return counted
