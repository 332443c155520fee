"""Decides which destinations receive a notice."""

import hashlib

from django.conf import settings

from fleet.models import Route
from fleet.services.notices.notice import Notice
from reconciler.model import globs


class Audience:
    """The current routes. Each URL in FLEETKEEPER_NOTIFY_URLS counts as a route with no conditions."""

    def __init__(self) -> None:
        self._routes = [
            *(Route(destination=destination_of(url)) for url in settings.NOTIFY_URLS),
            *Route.objects.defer("encrypted_url"),
        ]

    def __bool__(self) -> bool:
        return bool(self._routes)

    def of(self, notice: Notice) -> set[str]:
        return {route.destination for route in self._routes if _covers(route, notice)}


def destination_of(url: str) -> str:
    """Return the id of a destination, which is a hash of its URL, since the URL contains a secret."""
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:32]


def _covers(route: Route, notice: Notice) -> bool:
    return (
        notice.urgency >= route.urgency
        and route.cluster_labels.items() <= notice.cluster.labels.items()
        and (not route.owners or notice.owner in route.owners)
        and (not route.namespaces or globs.matches(notice.namespace, route.namespaces))
    )
