"""Warns of a namespace, owner or other name that no read has shown, in case it is a typo.

Such a name is still accepted, because it may come to exist later.
"""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from django.db.models import QuerySet

from fleet.models import Cluster, Finding, Role, Shard, TrackedVolume, User
from fleet.services.core import access
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from reconciler.model import globs, kinds
from reconciler.model.namespace import Namespace

MOST_CHECKED = 50


def doubts(
    user: User, cluster: Cluster | None, namespaces: Iterable[str] = (), storage_classes: Iterable[str] = ()
) -> list[str]:
    """Return a warning for each unknown namespace or storage class, in the cluster or else the fleet.

    A user who may see only a part gets no warnings, as those would reveal names in the rest.
    """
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


def of_owners(names: Sequence[str]) -> list[str]:
    """Return a warning for each of these owners that nothing in the fleet has. Show it only to its admins."""
    owned = (
        each.objects.values_list("owner", flat=True).order_by().distinct()
        for each in (TrackedVolume, Finding)
    )
    known = {owner for owners in owned for owner in owners} if names else set()
    unknown = (name for name in names[:MOST_CHECKED] if name not in known)
    return [f"No PV or finding has the owner {name}. {advice(name, known)}" for name in unknown]


def of_labels(clusters: QuerySet[Cluster], terms: Sequence[str]) -> list[str]:
    """Return a warning for each KEY or KEY=VALUE that none of these clusters has."""
    pairs = {f"{k}={v}" for labels in clusters.values_list("labels", flat=True) for k, v in labels.items()}
    keys = {pair.partition("=")[0] for pair in pairs}
    unknown = (term for term in terms[:MOST_CHECKED] if term not in pairs | keys)
    return [f"No cluster has the label {term}. {advice(term, pairs)}" for term in unknown]


def advice(name: str, known: Collection[str]) -> str:
    """Return "Did you mean ...?" with the closest known name, or else advice to check the spelling."""
    by_lower_case = {each.lower(): each for each in sorted(known) if each}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    # Fall back to a substring match, so that "approved" suggests "plan.approved".
    close = close or [each for each in by_lower_case if name.lower() in each]
    return f"Did you mean {by_lower_case[close[0]]}?" if close else "Check its spelling."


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
            yield f"{lead} {name}. {advice(name, known)}"
