"""The `protection/` endpoint, which reports protection across the whole fleet."""

from datetime import date

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Routes
from fleet.api.protection import Protection
from fleet.api.schema import schema_of
from fleet.filters import ProtectionFilter
from fleet.models import Cluster, TrackedVolume, User
from fleet.services.reports import protection, safety
from fleet.services.reports.safety import Exposure, Flow
from fleet.services.reports.shares import Share

MOST_EXPOSURES = 100
MOST_OBSTACLES = 5


class DailyShare(msgspec.Struct):
    day: date
    bound_bytes: int
    protected_bytes: int


class FleetProtection(Protection, kw_only=True):
    """The same fields as for one cluster, plus trends.

    `read_at` is the oldest of the clusters' last reads, or null if some cluster has never been read.
    """

    share: Share
    exposures: list[Exposure]
    rescued: Flow
    restored_bytes: int
    lost: Flow
    days: list[DailyShare]


class FleetProtectionRoutes(Routes[TrackedVolume]):
    queryset = TrackedVolume.objects.all()
    filterset_class = ProtectionFilter

    @extend_schema(responses={200: schema_of(FleetProtection)}, filters=True, operation_id="fleet_protection")
    def retrieve(self, request: Request) -> Response:
        """Report how much of your visible data is protected, and the last 30 days' rescues and losses."""
        filterset = ProtectionFilter(request.query_params, TrackedVolume.objects.none())
        if not filterset.is_valid():
            raise serializers.ValidationError(filterset.errors)
        clusters = filterset.clusters(
            list(Cluster.objects.visible_to(self.actor).defer("encrypted_kubeconfig"))
        )
        rows = filterset.rows_for(self.actor)
        sums = protection.totals(rows.bound, rows.quarantined, clusters)
        reads = [cluster.last_read_at for cluster in clusters if cluster.last_read_at]
        found = FleetProtection(
            covers=sums.covers,
            quarantined=sums.quarantined,
            quarantined_on_nodes=protection.on_nodes(rows.quarantined, clusters),
            obstacle=_obstacles(self.actor, clusters),
            unkept=protection.unkept_among(rows.bound),
            read_at=min(reads, default=None) if len(reads) == len(clusters) else None,
            days=[
                DailyShare(d.day, d.bound_bytes, d.protected_bytes) for d in filterset.days_for(self.actor)
            ],
            **msgspec.structs.asdict(safety.of_rows(rows, clusters, MOST_EXPOSURES)),
        )
        return Response(msgspec.to_builtins(found))


def _obstacles(user: User, clusters: list[Cluster]) -> str:
    """Return why protection has stopped: in the one cluster, or in the first few that have a scope."""
    if len(clusters) == 1:
        return str(protection.obstacle(user, clusters[0]))
    scoped = [cluster for cluster in clusters if cluster.policy.protect]
    # Put the clusters that are most likely to have a problem first. A freeze affects all of them equally.
    scoped.sort(key=lambda cluster: cluster.allow_writes and not cluster.protection_error)
    found = ((cluster, protection.obstacle(user, cluster)) for cluster in scoped[:MOST_OBSTACLES])
    return " ".join(f"{cluster}: {reason}" for cluster, reason in found if reason)
