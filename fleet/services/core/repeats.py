"""Avoids counting a cluster twice when it is registered twice, or a dump of it is also uploaded.

For example, if `prod` and `prod-readonly` are the same cluster, each has a row for the same 20 GiB PV. Lists
show both rows, and the fleet's totals count 20 GiB.
"""

from collections import defaultdict
from typing import Any, TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet

from fleet.models import Cluster, Role, TrackedVolume, User, VolumeEnd
from fleet.services.core import access
from fleet.services.core.rows import text
from reconciler.model.namespace import Namespace
from reconciler.model.snapshot import Snapshot

Rows = TypeVar("Rows", bound=QuerySet[Any])


def others(cluster: Cluster, identity: str = "") -> QuerySet[Cluster]:
    """Return the cluster's other registrations, matched by identity, or by address if either lacks one."""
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
        f"This cluster is already registered as {names}. Each registration reads the cluster, lists "
        "findings and sends notifications separately, and has its own policy."
    )


def link_dumps(cluster: Cluster, snapshot: Snapshot) -> None:
    """Record which dumps are of the same cluster as this one, which may itself be a dump.

    Most dumps lack kube-system, whose UID is a cluster's identity. So a PV with the same UID in both counts
    as proof.
    """
    dumps = Cluster.objects.filter(source=Cluster.Source.UPLOAD)
    if not dumps.exists():
        return
    # A manifest without a UID gets a made-up one that contains a space, and that proves nothing.
    own = TrackedVolume.objects.filter(cluster=cluster).exclude(uid__contains=" ")
    holders = TrackedVolume.objects.filter(uid__in=own.values("uid")).values("cluster")
    sharing = list(Cluster.objects.filter(pk__in=holders).only("identity", "dump_of"))
    systems = (text(each.uid, 64) for each in snapshot.all(Namespace) if each.name == "kube-system")
    known = (
        cluster.identity,
        *systems,
        *(each.identity for each in sharing),
        *(each.dump_of for each in sharing if each != cluster),
    )
    shared = next(filter(None, known), "") or min(own.values_list("uid", flat=True), default="")
    dumps.filter(pk__in=[cluster.pk, *(each.pk for each in sharing)]).update(dump_of=shared)


def may_occur() -> bool:
    """Return whether any cluster has a dump or a second registration. Checking first saves queries."""
    known = Cluster.objects.exclude(identity="", dump_of="").values_list("identity", "dump_of")
    identities = [identity or dump_of for identity, dump_of in known]
    return len(set(identities)) < len(identities)


def without_old_dumps(rows: Rows, user: User) -> Rows:
    """Return the rows without those of dumps whose live cluster has been read and is visible to the user.

    The fleet's totals need this: a PVC that a dump shows as left over may be quarantined or purged by now.
    """
    dumps = Cluster.objects.exclude(dump_of="")
    live = (
        Cluster.objects.filter(identity__in=dumps.values("dump_of"))
        .exclude(last_read_at=None)
        .only("identity")
    )
    seen = [cluster.identity for cluster in live if access.can(user, Role.VIEWER, cluster)]
    return rows.exclude(cluster__in=dumps.filter(dump_of__in=seen)) if seen else rows


def once(rows: Rows, *key: str) -> Rows:
    """Return the rows without those that have the same `key` as a row of another registration or dump.

    Rows are compared one by one, because each registration may have rows that the other lacks.
    """
    # Prefer live clusters to dumps, and readable ones to failing ones, because their rows are newer.
    clusters = Cluster.objects.order_by("dump_of", "failures", "-allow_writes", "pk")
    earlier: dict[str, list[int]] = defaultdict(list)
    counted = rows
    for pk, own_identity, dump_of in clusters.values_list("pk", "identity", "dump_of"):
        if not (identity := own_identity or dump_of):
            continue
        if preferred := earlier[identity]:
            same = rows.filter(cluster__in=list(preferred), **{name: OuterRef(name) for name in key})
            counted = counted.exclude(Q(cluster=pk) & Exists(same))
        earlier[identity].append(pk)
    return counted


def volumes_once(rows: Rows) -> Rows:
    """Return the rows with each PV once, even if a registration that recorded its end has been removed."""
    if not issubclass(rows.model, VolumeEnd):
        return once(rows, "uid")
    earlier = rows.filter(uid=OuterRef("uid"), claim_uid=OuterRef("claim_uid"), pk__lt=OuterRef("pk"))
    return rows.exclude(Q(may_repeat=True) & Exists(earlier))
