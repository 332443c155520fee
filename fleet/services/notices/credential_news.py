"""Warns of credentials that expire within a week and are not renewed automatically."""

from django.urls import reverse

from fleet.models import Cluster, Urgency
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic


def tell(cluster: Cluster) -> None:
    """Warn once before the credentials expire and once after. End the incident when they are replaced."""
    if not (warning := cluster.credentials_warning):
        outbox.end(cluster, Topic.CREDENTIALS, ["ending", "ended"], "Replaced or renewed")
        return
    ended = cluster.credentials_ended
    outbox.send(
        Notice(
            Topic.CREDENTIALS,
            cluster,
            warning,
            reverse("cluster", args=[cluster.name]),
            urgency=Urgency.URGENT if ended else Urgency.WARNING,
            key="ended" if ended else "ending",
            incident=f"{cluster}: credentials",
        )
    )
