"""Adds, tests and removes notification routes.

All of this needs an admin of the fleet, because the server sends requests to the route's URL.
"""

import re
from typing import Annotated, Literal

import msgspec
from django.conf import settings
from django.db import transaction

from fleet.models import Role, Route, Urgency, User
from fleet.services.core import access, audit, credentials, names
from fleet.services.core.errors import Invalid, Refused
from fleet.services.notices import delivery
from fleet.services.notices.audience import destination_of
from reconciler.model.globs import NamespaceGlobs
from reconciler.model.reasons import Reason
from reconciler.model.validation import explain
from reconciler.sources.errors import BadCredentials

MOST_ROUTES = 1000
LONGEST_URL = 4000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")

OwnerName = Annotated[str, msgspec.Meta(min_length=1, max_length=100)]


class Conditions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The conditions that a notice must meet to be sent to a route."""

    cluster_labels: dict[str, str] = {}
    namespaces: NamespaceGlobs = ()
    owners: Annotated[tuple[OwnerName, ...], msgspec.Meta(max_length=1000)] = ()
    urgency: Literal["info", "warning", "urgent"] = "info"


def conditions_from(given: dict[str, object]) -> Conditions:
    try:
        return msgspec.convert(audit.storable(given), Conditions)
    except msgspec.ValidationError as error:
        raise Invalid(str(explain(error, given))) from None


def conditions_of(route: Route) -> Conditions:
    fields = {name: getattr(route, name) for name in Conditions.__struct_fields__}
    return conditions_from(fields | {"urgency": route.get_urgency_display()})


def add(actor: User | None, name: str, url: str, conditions: Conditions) -> Route:
    access.require(actor, Role.ADMIN)
    with credentials.keys_held(), transaction.atomic():
        route = filled(Route(name=name), url, conditions)
        if Route.objects.count() >= MOST_ROUTES:
            raise Refused(
                "too-many-routes", f"The limit of {MOST_ROUTES:,} routes has been reached. Remove one first."
            )
        Route.objects.bulk_create([route], ignore_conflicts=True)
        saved = Route.objects.filter(name=name, encrypted_url=route.encrypted_url).first()
        if saved is None:
            raise Invalid(
                Reason("name-taken", f"There is already a route named {name}. Choose another name.")
            )
        _record(actor, saved, "added", f"Added the route {name}, to {saved.service}")
    return saved


def filled(route: Route, url: str | None, conditions: Conditions) -> Route:
    """Validate and set the route's fields, and return it unsaved. If `url` is None, the URL is kept."""
    if not _NAME.fullmatch(route.name):
        raise Invalid("A route's name is up to 100 letters, digits, dots, dashes and underscores.")
    if url is not None:
        url = url.strip()
        route.service, route.destination = _service_of(url), destination_of(url)
        route.encrypted_url = credentials.encrypt(url)
    route.cluster_labels = names.checked_labels(conditions.cluster_labels)
    route.namespaces, route.owners = list(conditions.namespaces), list(conditions.owners)
    route.urgency = Urgency[conditions.urgency.upper()]
    return route


@transaction.atomic
def remove(actor: User | None, route: Route) -> None:
    access.require(actor, Role.ADMIN)
    if Route.objects.filter(pk=route.pk).delete()[0]:
        _record(actor, route, "removed", f"Removed the route {route}")


def send_test(actor: User | None, route: Route) -> None:
    """Send a test message now, bypassing the outbox so that the caller learns whether it arrived."""
    access.require(actor, Role.ADMIN)
    try:
        url = credentials.decrypt(route.encrypted_url)
    except BadCredentials:
        raise Refused(
            "key-missing",
            f"The URL of {route} was encrypted with a key that this server lacks. Add the route again.",
        ) from None
    body = f"This tests the route {route} of {settings.PUBLIC_URL or 'Fleetkeeper'}. No action is needed."
    # Send it as a warning. Opsgenie treats `info` as a note on an open alert, and with none open Apprise
    # would send nothing and report success.
    failure = delivery.post(url, delivery.Message("Fleetkeeper: a test", body, "warning"))
    _record(actor, route, "tested", f"Sent a test to the route {route}, which {failure or 'accepted it'}")
    if failure:
        raise Refused(
            "delivery-failed",
            f"The test failed: the destination of {route} ({route.service}) {failure}. "
            "Check the URL, and that the server can reach it.",
        )


def _service_of(url: str) -> str:
    import apprise

    whole = len(url) <= LONGEST_URL and url.isprintable()
    service = apprise.Apprise.instantiate(url, suppress_exceptions=True) if whole else None
    if service is None:
        raise Invalid(
            "That is not an Apprise URL. Write one such as slack://TokenA/TokenB/TokenC, or for a webhook "
            "jsons://hooks.example.com/path."
        )
    return str(service.service_name)[:100]


def _record(actor: User | None, route: Route, event: str, summary: str) -> None:
    audit.record(actor, f"route.{event}", summary, target=f"Route/{route}", data=conditions_of(route))
