"""Finds the PVs whose data lies on another PV's disk, where no single read of a cluster shows both.

After a Velero restore or a migration by hand, PVs in two clusters name one disk. The database knows each
cluster as of its last good read, however long ago that was. Its answer goes to the planner in the snapshot.

Each PV's row has a `place`: the path of its data, with every part hashed to the same number of digits. A
directory's place is thus a prefix of the place of all that is inside it, and an index finds those.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Concat

from fleet.models import Cluster, TrackedVolume
from fleet.services.core import repeats, rows
from reconciler.model import kinds
from reconciler.model.disks import address_of, is_cluster_local, location_of, main_path
from reconciler.model.storage import Volume
from reconciler.planner.claims.disks import UNKNOWN_DISK

# Deeper directories count as one, so that a place fits an index.
_MOST_PARTS = 30
# The kinds of storage whose paths name their server, or a globally unique ID. Equal paths of other kinds may
# be in different Ceph clusters, JuiceFS file systems, projects or accounts.
_NAMED_IN_FULL = ("nfs", "smb", "ebs.csi.aws.com", "disk.csi.azure.com", "cinder.csi.openstack.org")
# The opposite of `names_one_disk`, as a query.
_NO_ONE_DISK = Q(disk__in=("", UNKNOWN_DISK)) | Q(disk__startswith="/", disk__contains=" on ")


class Whereabouts(NamedTuple):
    """The columns of a PV's row that say where its data is. Each is empty if the PV does not say."""

    place: str
    address: str
    location: str


def whereabouts(cluster: Cluster, volume: Volume) -> Whereabouts:
    path = main_path(volume.spec)
    location = str(cluster.pk) if is_cluster_local(path) else rows.text(location_of(volume.spec), 600)
    return Whereabouts(_digits(cluster, path), _digits(cluster, address_of(volume.spec)), location)


def is_local(cluster: Cluster, location: str) -> bool:
    """Return whether a PV with this `location` is inside its cluster: on a node, or behind a Service."""
    return location == str(cluster.pk)


def _digits(cluster: Cluster, path: tuple[str, ...]) -> str:
    parts = (str(cluster.pk), *path) if is_cluster_local(path) else path
    digests = (hashlib.blake2b(part.encode(), digest_size=6).digest() for part in parts[:_MOST_PARTS])
    # Every collation puts digits in the same order, and before letters.
    return "".join(f"{int.from_bytes(digest):015}" for digest in digests)


def used_elsewhere(cluster: Cluster, volume_uids: Sequence[str] | None = None) -> frozenset[str]:
    """Return the UIDs of the cluster's PVs, or of these, whose reclaiming wipes another cluster's data."""
    # Building the query takes milliseconds, which are wasted where no other cluster is registered.
    strangers = Cluster.objects.exclude(pk=cluster.pk)
    if not (strangers.exclude(identity=cluster.identity) if cluster.identity else strangers).exists():
        return frozenset()
    return _overlapping(cluster, volume_uids, _elsewhere(cluster), inside=True)


def taken_over(
    cluster: Cluster, volume_uids: Sequence[str], read_since: datetime | None = None
) -> frozenset[str]:
    """Return the UIDs of those of the cluster's PVs whose very disk a PV of another cluster names.

    With `read_since`, only a certain match counts, in a cluster that was read since then: the same `disk`, or
    the same place of a kind that is named in full.
    """
    others = _elsewhere(cluster).filter(object_deleted_at=None)
    if read_since:
        certain = Q(disk=OuterRef("disk"))
        for kind in _NAMED_IN_FULL:
            certain |= Q(place=OuterRef("place"), place__startswith=_digits(cluster, (kind,)))
        # A read that could not list the PVs leaves their rows as they were.
        read = Cluster.objects.filter(last_read_at__gte=read_since).only("unread")
        others = others.filter(certain, cluster__in=[each.pk for each in read if not _lacks_volumes(each)])
    return _overlapping(cluster, volume_uids, others, inside=False)


def inside(cluster: Cluster, volume_uid: str) -> QuerySet[TrackedVolume]:
    """Return the cluster's other PVs whose data may be on this PV's disk or inside its directory."""
    own = TrackedVolume.objects.filter(cluster=cluster)
    place = own.filter(uid=volume_uid).values_list("place", flat=True).first()
    return (
        own.filter(place__gte=place, place__lt=f"{place}z").exclude(uid=volume_uid) if place else own.none()
    )


def any_unread(cluster: Cluster) -> bool:
    """Return whether some other cluster may have PVs, or places of PVs, that the database does not know."""
    # After an upgrade, a cluster's last read may be recent and yet have stored no places.
    if _elsewhere(cluster).filter(Q(disk="") | ~_NO_ONE_DISK, place="", address="").exists():
        return True
    others = Cluster.objects.exclude(source=Cluster.Source.UPLOAD).exclude(pk=cluster.pk)
    # A read that hangs, or kills its worker, counts no failure. Only the age of the last good one shows it.
    return any(
        each.failures or not each.fresh or _lacks_volumes(each)
        for each in others.exclude(pk__in=repeats.others(cluster)).defer("encrypted_kubeconfig", "counts")
    )


def _lacks_volumes(cluster: Cluster) -> bool:
    return any(gap["kind"] == kinds.VOLUME.key for gap in cluster.unread)


def _elsewhere(cluster: Cluster) -> QuerySet[TrackedVolume]:
    """Return the other clusters' PVs, with the deleted ones that can still be restored."""
    # Nothing ever shows that a dump's PV has gone.
    ignored = repeats.others(cluster) | Cluster.objects.filter(source=Cluster.Source.UPLOAD)
    # These are ids and not a subquery, which `_overlapping` would have Django build four times.
    return TrackedVolume.objects.exclude(cluster__in=[cluster.pk, *ignored.values_list("pk", flat=True)])


def _overlapping(
    cluster: Cluster, volume_uids: Sequence[str] | None, others: QuerySet[TrackedVolume], *, inside: bool
) -> frozenset[str]:
    others = others.exclude(uid=OuterRef("uid"))
    near = others.alias(our_location=Cast(OuterRef("location"), TextField())).filter(
        Q(location="") | Q(location=OuterRef("location")) | Q(our_location="")
    )

    def meets(ours: str, theirs: str) -> Q:
        path = OuterRef(ours)
        beyond = Concat(path, Value("z"), output_field=TextField())
        there = {f"{theirs}__gte": path, f"{theirs}__lt": beyond} if inside else {theirs: path}
        return ~Q(**{ours: ""}) & Q(Exists(near.filter(**there)))

    # Two addresses are never compared, as some drivers give all their volumes the parent's.
    by_path = meets("place", "place") | meets("place", "address") | meets("address", "place")
    # One handle is one disk, whatever the attributes say. And a row has no place until this release reads it.
    by_disk = Exists(near.filter(disk=OuterRef("disk")))
    own = (
        TrackedVolume.objects.filter(cluster=cluster)
        # Many rows share each such value, and each would be compared with all.
        .exclude(_NO_ONE_DISK)
        .filter(by_path | by_disk)
        .values_list("uid", flat=True)
    )
    batches = (
        [own] if volume_uids is None else (own.filter(uid__in=each) for each in rows.batches(volume_uids))
    )
    return frozenset(uid for batch in batches for uid in batch)
