"""The safety of some data, as the first page, the clusters' list and the Protection page show it."""

from typing import Any
from urllib.parse import urlencode

from django.urls import reverse

from fleet.models import Cluster, Role, User
from fleet.services.core import access
from fleet.services.reports import safety, trends
from fleet.services.reports.safety import Exposure
from fleet.web.common import charts


def of_fleet(
    user: User, rows: safety.Rows, clusters: list[Cluster], days: list[trends.Day], most: int, query: str
) -> dict[str, Any]:
    """Return the context of `protection/glance.html`. `query` has the filters that its links must keep."""
    found, by_name = safety.of_rows(rows, clusters, most), {cluster.name: cluster for cluster in clusters}
    return {
        "safety": found,
        "exposures": [(each, way_to_protect(user, by_name[each.cluster], each)) for each in found.exposures],
        "safety_charts": charts.safety_charts(found, days),
        "safety_query": query,
    }


def of_clusters(user: User, clusters: list[Cluster]) -> dict[int, dict[str, Any]]:
    """Return what each cluster's row in the list says of its data, by the cluster's id."""
    rows = safety.rows_for(user, lambda rows: rows.filter(cluster__in=clusters), of_fleet=False)
    figures, earliest = safety.by_cluster(rows, clusters), trends.earliest_shares(user, clusters, safety.DAYS)
    found = {}
    for cluster in clusters:
        own, then = figures[cluster.pk], earliest.get(cluster.pk)
        found[cluster.pk] = {
            "figures": own,
            "then": then if then and then[1] != own.share.percent else None,
            "protect_url": way_to_protect(user, cluster, own.largest) if own.largest else "",
        }
    return found


def way_to_protect(user: User, cluster: Cluster, exposure: Exposure) -> str:
    """Return the address of the preview of a scope for the namespace, if that would help and may be seen."""
    if not exposure.protectable_bytes or not access.can(user, Role.VIEWER, cluster):
        return ""
    return f"{reverse('protection', args=[cluster.name])}?{urlencode({'namespaces': exposure.namespace})}"
