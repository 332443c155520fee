"""Finds the clusters that a page covers, so that it can warn of those with no recent, complete read."""

from typing import Any

from fleet.models import Cluster, Health, User

WORST_FIRST = (Health.FAILING, Health.STALE, Health.PARTIAL, Health.PENDING)


def visible_clusters(user: User) -> list[Cluster]:
    return list(Cluster.objects.visible_to(user).defer("encrypted_kubeconfig", "counts"))


def unread(clusters: list[Cluster]) -> list[Cluster]:
    healths = [(cluster.health, cluster) for cluster in clusters]
    return [cluster for wanted in WORST_FIRST for health, cluster in healths if health == wanted]


def list_context(user: User, chosen: str) -> dict[str, Any]:
    clusters = visible_clusters(user)
    return {"clusters": clusters, "unread": unread([c for c in clusters if chosen in ("", c.name)])}
