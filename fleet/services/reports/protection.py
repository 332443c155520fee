"""Reports how much data is protected, what a new scope would protect, and what quarantined disks cost."""

from collections import defaultdict
from datetime import datetime

import msgspec
from django.db.models import QuerySet

from fleet.models import Cluster, QuarantinedVolume, Role, TrackedVolume, User
from fleet.services.approvals import freezing
from fleet.services.core import access
from fleet.services.inventory import snapshots
from fleet.services.reports.amounts import Amount, price_of, priced_groups, total
from reconciler.model.phrases import listed
from reconciler.model.policy import Scope
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.claims.departures import Sighting
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.protection import UNKEPT, Cover, cover_of, left_out

_MONTH_SECONDS = 30 * 86400
MOST_NAMED = 20
# For each cover in UNKEPT, the reason and the fix.
_UNKEPT_BECAUSE = {
    Cover.CONTESTED: (
        "TiDB Operator is configured to give this PV the Delete policy.",
        "In the TidbCluster or other TiDB resource, set pvReclaimPolicy: Retain and enablePVReclaim: false.",
    ),
    Cover.UNDONE: (
        "This PV was taken off Retain twice{by}, so Fleetkeeper no longer writes to it.",
        "Stop whatever changes the reclaim policy. Then set the PV to Retain yourself, once.",
    ),
    Cover.DOOMED: (
        "This PV's TopoLVM node or Longhorn PV is being deleted, which can destroy the disk even on Retain.",
        "Copy the data elsewhere now, if the disk can still be read.",
    ),
}


class Totals(msgspec.Struct):
    """Bound PVs by what becomes of them if their PVC is deleted, and the PVs in quarantine."""

    covers: dict[Cover, Amount]
    quarantined: Amount


class Matches(msgspec.Struct):
    """What a scope matches, as of the last read."""

    protected: Amount
    # The protected PVs that would be destroyed with their PVC today, without this scope.
    newly: Amount
    # The quarantine time, and the cost of keeping all these PVs that long if every PVC were deleted.
    quarantine_seconds: int
    quarantine_cost: float
    # The local PVs of each node, the fullest node first.
    local_nodes: dict[str, Amount]
    left_out: dict[Cover, Amount]
    largest: dict[str, int]
    # When the read behind these counts ended. PVs created since then are not counted.
    read_at: datetime | None


class Unkept(msgspec.Struct):
    """A PV that protection cannot keep: something undoes its Retain, or Retain will not save its disk."""

    volume: str
    namespace: str
    claim_name: str
    bytes: int
    cover: Cover
    reason: str
    fix: str


def of_cluster(user: User, cluster: Cluster) -> Totals:
    bound = TrackedVolume.objects.visible_to(user).filter(cluster=cluster, cover__gt="")
    return totals(bound, QuarantinedVolume.objects.visible_to(user).filter(cluster=cluster), [cluster])


def totals(
    bound: QuerySet[TrackedVolume], kept: QuerySet[QuarantinedVolume], clusters: list[Cluster]
) -> Totals:
    covers = {cover: Amount() for cover in Cover}
    for (cover,), size, price, volumes in priced_groups(bound, clusters, "cover"):
        covers[Cover(cover)].add(size, price, volumes)
    return Totals(covers, total(kept, clusters))


def unkept(user: User, cluster: Cluster) -> list[Unkept]:
    return unkept_among(TrackedVolume.objects.visible_to(user).filter(cluster=cluster))


def unkept_among(bound: QuerySet[TrackedVolume]) -> list[Unkept]:
    """Return the largest PVs that protection cannot keep, each with the reason and the fix."""
    found = bound.filter(cover__in=UNKEPT)
    named = []
    for row in found.order_by("-bytes", "name")[:MOST_NAMED]:
        cover, managers = Cover(row.cover), msgspec.json.decode(row.sighting, type=Sighting).undone_by
        reason, fix = _UNKEPT_BECAUSE[cover]
        reason = reason.format(by=f", last by the field manager {listed(managers)}" if managers else "")
        named.append(Unkept(row.name, row.namespace, row.claim_name, row.bytes, cover, reason, fix))
    return named


def kept_on_nodes(user: User, cluster: Cluster) -> dict[str, Amount]:
    return on_nodes(QuarantinedVolume.objects.visible_to(user).filter(cluster=cluster), [cluster])


def on_nodes(kept: QuerySet[QuarantinedVolume], clusters: list[Cluster]) -> dict[str, Amount]:
    """Return how much of each node's local disks the quarantined PVs take up, the fullest node first.

    With several clusters a node is named CLUSTER/NODE, since two clusters may use the same node name.
    """
    nodes = defaultdict[str, Amount](Amount)
    local = kept.exclude(node="").filter(node_gone=False)
    for (cluster, node), size, price, volumes in priced_groups(local, clusters, "cluster_name", "node"):
        nodes[f"{cluster}/{node}" if len(clusters) > 1 else node].add(size, price, volumes)
    return _fullest_first(nodes)


def matches(cluster: Cluster, scope: Scope, snapshot: Snapshot | None = None) -> Matches:
    """Return what the scope would protect, as of the last read. Raises Refused if there has been none."""
    snapshot, policy = snapshot or snapshots.load(cluster), cluster.policy
    alone, placements = msgspec.structs.replace(policy, protect=(scope,)), Placements(snapshot, policy)
    protected, newly, omitted = Amount(), Amount(), defaultdict[Cover, Amount](Amount)
    local, sizes = defaultdict[str, Amount](Amount), {}
    undone = set(
        TrackedVolume.objects.filter(cluster=cluster, cover=Cover.UNDONE).values_list("uid", flat=True)
    )
    for volume in snapshot.all(Volume):
        claim, kind, size = snapshot.claim_of(volume), volume.spec.storage_class_name, volume.size
        if claim is None or not alone.scopes_of(claim.namespace, kind, claim.metadata.labels):
            continue
        cover = Cover.UNDONE if volume.uid in undone else cover_of(snapshot, alone, claim, volume)
        if reason := cover if cover in UNKEPT else left_out(snapshot, claim, volume):
            omitted[reason].add(size, price_of(policy.storage_prices, kind))
            continue
        gone = placements.went_with_its_node(volume)
        price = price_of(policy.storage_prices, kind, gone)
        protected.add(size, price)
        sizes[f"{claim.namespace}/{claim.name}"] = size
        if cover_of(snapshot, policy, claim, volume) is Cover.UNPROTECTED:
            newly.add(size, price)
        if not gone and (placement := placements.of(volume)):
            local[placement.node_name].add(size, price)
    seconds = policy.quarantine_in(scope)
    return Matches(
        protected,
        newly,
        seconds,
        protected.monthly_cost * seconds / _MONTH_SECONDS,
        _fullest_first(local),
        dict(omitted),
        dict(sorted(sizes.items(), key=lambda each: -each[1])[:MOST_NAMED]),
        cluster.last_read_at,
    )


def _fullest_first(nodes: dict[str, Amount]) -> dict[str, Amount]:
    return dict(sorted(nodes.items(), key=lambda each: (-each[1].bytes, each[0]))[:MOST_NAMED])


def obstacle(user: User, cluster: Cluster) -> str:
    """Return why protection has stopped in the cluster, or an empty string.

    An error's text may name a PVC in any namespace, so only people with a role on the whole cluster see it.
    """
    error = cluster.protection_error
    if error and not access.can(user, Role.VIEWER, cluster):
        error = "A PV could not be written. Anyone with a role on the whole cluster can see why."
    return freezing.why_no_writes(cluster) or error


def due_by_scope(cluster: Cluster, now: datetime) -> list[Amount]:
    """Return, for each of the policy's scopes, the most that a standing purge would destroy at once."""
    policy = cluster.policy
    due = [Amount() for _ in policy.protect]
    for volume in (
        QuarantinedVolume.objects.filter(cluster=cluster).exclude(former_policy="Retain") if due else ()
    ):
        scopes = volume.scopes(policy) if volume.due_under(policy) <= now else []
        for scope, amount in zip(policy.protect, due, strict=True):
            if scope in scopes:
                amount.add(volume.bytes, price_of(policy.storage_prices, volume.storage_class))
    return due
