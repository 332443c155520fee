"""Disks that PVs in two of the fleet's clusters name, as after a Velero restore or a migration by hand.

The planner sees one cluster, so only the database can tell. It knows each cluster as of its last read.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from fleet.models import Cluster, TrackedVolume
from fleet.services.core import repeats, rows
from reconciler.planner.claims.disks import names_one_disk


def used_elsewhere(
    cluster: Cluster, volume_uids: Sequence[str], read_since: datetime | None = None
) -> set[str]:
    """Return the UIDs of those of the cluster's PVs whose disk a PV of another cluster names too.

    With `read_since`, only clusters that have been read since then count.
    """
    found: set[str] = set()
    for batch in rows.batches(volume_uids):
        by_disk = defaultdict(set)
        for disk, uid in TrackedVolume.objects.filter(cluster=cluster, uid__in=batch).values_list(
            "disk", "uid"
        ):
            if names_one_disk(disk):
                by_disk[disk].add(uid)
        others = (
            TrackedVolume.objects.filter(disk__in=list(by_disk), object_deleted_at=None)
            .exclude(cluster=cluster)
            .exclude(cluster__in=repeats.others(cluster))
            # Nothing ever shows that a dump's PV has gone.
            .exclude(cluster__source=Cluster.Source.UPLOAD)
        )
        if read_since:
            others = others.filter(cluster__last_read_at__gte=read_since)
        for disk, uid in others.values_list("disk", "uid"):
            found |= by_disk[disk] - {uid}
    return found
