"""Reads a cluster as cheaply as is safe.

Most reads only replay the watch events since the last read, which is good enough for display. But each kind
is then current to a different moment, so a PVC may look unused only because its new pod is not seen yet. A
remedy is therefore first offered only after a live list, made in a safe order, agrees (safety rule 2).
"""

import random
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from msgspec.structs import replace

from fleet.models import Cluster, ObjectLock, Plan, TrackedVolume
from fleet.services.inventory import (
    claim_uses,
    departures,
    findings,
    read_cache,
    row_cache,
    saved_volumes,
    shared_disks,
    snapshots,
    volume_state,
)
from reconciler.model import kinds
from reconciler.model.deleted_volumes import with_outlines
from reconciler.model.memo import Remembering
from reconciler.model.packing import Mirror
from reconciler.model.snapshot import ALL_NAMESPACES, Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.coverage import pod_scope
from reconciler.planner.request import FixFinding
from reconciler.planner.rules import data_in_quarantine
from reconciler.planner.scan import RULES, Report, scan
from reconciler.sources import watch
from reconciler.sources.connection import Connection
from reconciler.sources.extent import Extent
from reconciler.sources.live import read_snapshot

LIST_EVERY = timedelta(minutes=30)
# A read of one namespace's pods still lists every PVC and workload, so beyond this many one full list is
# cheaper.
MOST_NARROW_READS = 2


@dataclass(frozen=True)
class Reading:
    snapshot: Snapshot
    report: Report
    counts: dict[str, int]
    shards: snapshots.Changes
    # By PVC UID, the pod that stopped using the PVC since the last read.
    ended_uses: dict[str, str]
    # The last state of each PV that was deleted. Only watch events carry that.
    deleted_volumes: list[Volume]


def read(cluster: Cluster, connection: Connection) -> Reading:
    # After a failed read, every remedy must be confirmed by a live list anyway.
    must_list = cluster.read_requested or cluster.failures
    reading, ended_uses = (None, {}) if must_list else _by_watch(cluster, connection)
    if reading is None:
        reading = _by_list(cluster, connection)
        reading.ended_uses.update(ended_uses)
    reading.deleted_volumes.extend(_unseen_deletions(cluster, connection, reading))
    if isinstance(reading.snapshot, Remembering):
        read_cache.keep(cluster.pk, read_cache.Kept(reading.shards.decoded, reading.snapshot))
    return reading


def _unseen_deletions(cluster: Cluster, connection: Connection, reading: Reading) -> list[Volume]:
    """Return the last state of the saved PVs that were deleted without any watch seeing it.

    The deletions are replayed from the API server, because only a PV's last state shows that its disk was
    kept.
    """
    if not (missing := saved_volumes.missing_from(cluster, reading.snapshot)):
        return []
    missing -= {each.uid for each in (*reading.deleted_volumes, *departures.volumes(cluster))}
    version = snapshots.versions(cluster).get(kinds.VOLUME.key) if missing else None
    return watch.volumes_deleted_since(connection, version, missing) if version else []


def prepare(
    cluster: Cluster,
    mirror: Mirror,
    now: datetime,
    list_after: datetime,
    resumed: snapshots.Resumed | None = None,
) -> Reading:
    """Run the rules on a read, and work out what to store. This is all the work that needs no transaction."""
    snapshot = mirror.snapshot
    if not cluster.uploaded and read_cache.has_room(len(snapshot.objects)):
        # Two policies can be equal and yet belong to different installations.
        snapshot = Remembering(snapshot, resumed.earlier if resumed else None, cluster.policy.installation)
    return Reading(
        snapshot=snapshot,
        report=_without_plans_work(cluster, _scan(cluster, snapshot, now), now),
        counts={kind: len(objects) for kind, objects in mirror.objects.items()},
        shards=snapshots.compare(cluster, mirror, list_after, resumed),
        ended_uses=claim_uses.ended(snapshot, snapshots.departed_pods(cluster, mirror)),
        deleted_volumes=[each for each in mirror.departed if isinstance(each, Volume)],
    )


def _scan(cluster: Cluster, snapshot: Snapshot, now: datetime) -> Report:
    """Run every rule. Only `data-in-quarantine`, which offers restores, also sees the saved, deleted PVs."""
    policy, now = cluster.policy, snapshot.cluster_time(now)
    quarantines = row_cache.load(cluster, snapshot, TrackedVolume, volume_state.any_in_quarantine)
    deleted = saved_volumes.in_quarantine(cluster) if quarantines else []
    report = scan(snapshot, policy, now)
    # Sharing a disk never gives a PV a finding. It only changes or ends one, so the other PVs need no query.
    reported = [each.uid for found in report.findings if (each := snapshot.volume_behind(found.object.uid))]
    if shared := reported and shared_disks.used_elsewhere(cluster, reported):
        snapshot = snapshot.with_shared_disks(shared)
        report = scan(snapshot, policy, now)
    if (wider := with_outlines(snapshot, deleted)) is snapshot:
        return report
    others = (found for found in report.findings if found.rule != data_in_quarantine.NAME)
    return replace(report, findings=(*others, *scan(wider, policy, now, [data_in_quarantine.NAME]).findings))


def _without_plans_work(cluster: Cluster, report: Report, began: datetime) -> Report:
    """Return the report without the findings that may only reflect a plan's unfinished work."""
    if not any(RULES[found.rule].yields_to_plans for found in report.findings):
        return report
    # A finding is kept if the plan at work is its own remedy, because that plan needs the finding.
    locks = ObjectLock.objects.filter(identity=cluster.identity, held=True).values_list("uid", "plan__rule")
    busy = dict(locks)
    # These plans ended during the read, which may have seen their work half done.
    for plan in Plan.objects.filter(identity=cluster.identity, finished_at__gte=began).exclude(
        started_at=None
    ):
        busy |= {ref.uid: plan.rule for ref in plan.detail.touched}
    kept = (
        f
        for f in report.findings
        if not RULES[f.rule].yields_to_plans or busy.get(f.object.uid, f.rule) == f.rule
    )
    return replace(report, findings=tuple(kept))


def _by_list(cluster: Cluster, connection: Connection) -> Reading:
    # Drop the cached copy first, so that the cluster is not in memory twice.
    read_cache.take(cluster.pk)
    now = timezone.now()
    mirror = watch.list_all(connection, cluster.policy)
    # Randomize the next full list, so that clusters which were added together are not always listed together.
    return prepare(cluster, mirror, now, now + LIST_EVERY * random.uniform(0.75, 1.25))


def _by_watch(cluster: Cluster, connection: Connection) -> tuple[Reading | None, dict[str, str]]:
    """Catch up by watch. Return the reading, and the pods that stopped using PVCs, by PVC UID.

    The reading is None if a full list is needed. The ended uses must then be carried over to that list, which
    would miss a short-lived pod. Otherwise they are in the reading.
    """
    now = timezone.now()
    resumed = snapshots.resume(cluster, now)
    if resumed is None:
        return None, {}
    # Forbidden kinds are retried only at the next full list, so as not to fill the cluster's audit log.
    header = resumed.header
    mirror = watch.catch_up(
        connection, cluster.policy, resumed.objects, header.cursors, header.coverage.unlisted, resumed.earlier
    )
    reading = prepare(cluster, mirror, now, resumed.header.list_after, resumed)
    # If no kind came by watch, all of them were just listed in the safe order, and need no confirming.
    if not mirror.watched or _confirmed(connection, cluster, reading):
        return reading, {}
    return None, reading.ended_uses


def _new_remedies(cluster: Cluster, reading: Reading) -> list[FixFinding]:
    if not any(found.remedies for found in reading.report.findings):
        return []
    offered = findings.offered(cluster)
    return [
        FixFinding(found.object, found.rule, remedy.name)
        for found in reading.report.findings
        for remedy in found.remedies
        if remedy.name not in offered.get(findings.key_of(found), ())
        or found.object.uid in reading.ended_uses
    ]


def _confirmed(connection: Connection, cluster: Cluster, reading: Reading) -> bool:
    """Return whether live lists, made in the safe order, also offer this reading's new remedies."""
    policy, by_scope = cluster.policy, defaultdict(set)
    for request in _new_remedies(cluster, reading):
        scope = pod_scope(request, reading.snapshot.volumes)
        by_scope[scope].add((request.rule, request.target.uid, request.remedy))
    if ALL_NAMESPACES in by_scope or len(by_scope) > MOST_NARROW_READS:
        return False
    for namespace, wanted in by_scope.items():
        now, rules = timezone.now(), {rule for rule, _, _ in wanted}
        # Always read namespaces: there are few, and any remedy that removes a pod needs them.
        needed = {kinds.NAMESPACE, *(kind for rule in rules for kind in RULES[rule].reads)}
        snapshot = read_snapshot(connection, policy, Extent(namespace, local=[kinds.POD], kinds=needed))
        live = scan(snapshot, policy, snapshot.cluster_time(now), rules)
        if not wanted <= {
            (f.rule, f.object.uid, remedy.name) for f in live.findings for remedy in f.remedies
        }:
            return False
    return True
