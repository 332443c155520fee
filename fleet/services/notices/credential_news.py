"""What is said of credentials that end within a week and do not renew themselves."""

from django.urls import reverse

from fleet.models import Cluster, Urgency
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic


def tell(cluster: Cluster) -> None:
    """Announce them once as they near their end and once past it. New credentials end the incident."""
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
