"""Warns of a namespace or storage class that no read has shown. It may come later, so none is refused."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from django.db.models import QuerySet

from fleet.models import Cluster, Role, Shard, TrackedVolume, User
from fleet.services.core import access
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from reconciler.model import globs, kinds
from reconciler.model.namespace import Namespace

MOST_CHECKED = 50


def doubts(
    user: User, cluster: Cluster | None, namespaces: Iterable[str] = (), storage_classes: Iterable[str] = ()
) -> list[str]:
    """No cluster means the whole fleet. Someone who sees only a part is told nothing of the rest."""
    read = Cluster.objects.filter(last_read_at__isnull=False, **({"pk": cluster.pk} if cluster else {}))
    if not access.can(user, Role.VIEWER, cluster) or not read.exists():
        return []
    where = str(cluster or "the fleet")
    found: list[str] = []
    if wanted := [name for name in namespaces if name]:
        known = _namespaces(read) | (_empty_namespaces(cluster) if cluster else set())
        found += _unknown(wanted, known, f"The last read of {where} shows no namespace")
    if wanted := [name for name in storage_classes if name]:
        used = (
            TrackedVolume.objects.filter(cluster__in=read).values_list("storage_class", flat=True).distinct()
        )
        found += _unknown(wanted, set(used), f"No PV in {where} has the storage class")
    return found


def _namespaces(clusters: QuerySet[Cluster]) -> set[str]:
    return set(Shard.objects.filter(cluster__in=clusters).values_list("namespace", flat=True).distinct())


def _empty_namespaces(cluster: Cluster) -> set[str]:
    try:
        return {each.name for each in snapshots.load(cluster, only=kinds.NAMESPACE).all(Namespace)}
    except Refused:
        return set()


def _unknown(wanted: list[str], known: Collection[str], lead: str) -> Iterable[str]:
    for name in wanted[:MOST_CHECKED]:
        if name != "*" and not any(globs.matches(each, [name]) for each in known):
            close = get_close_matches(name.lower(), known, n=1)
            yield f"{lead} {name}. " + (f"Did you mean {close[0]}?" if close else "Check its spelling.")
