"""Applies the fleet's file in one transaction. Only the server's command line does so, with no actor."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, FleetFile, Role, Route, StandingPurge, User
from fleet.services.admin import clusters
from fleet.services.admin.config import checking, following
from fleet.services.admin.config.exporting import variable_of
from fleet.services.admin.config.shape import Config, Place, RouteEntry, Wanted, last_applied, plain
from fleet.services.admin.config.source import Source
from fleet.services.core import access, audit, credentials
from fleet.services.notices import routes
from fleet.services.plans import lifecycle
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.sources.errors import BadCredentials


@dataclass
class Outcome:
    # One line per change, beginning with + (added), - (removed) or ~ (changed).
    changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def apply(data: bytes, environment: Mapping[str, str], *, dry_run: bool = False) -> Outcome:
    """Apply the file, and return the changes and notes.

    A dry run makes every change and then rolls back, so it finds every error that a real run would.
    """
    source = Source(data)
    config = checking.checked(source)
    with _whole_fleet_locked() as fleet:
        with audit.gathered():
            outcome = Outcome(list(_changes(source, config, fleet, environment)), list(_notes(config, fleet)))
            if outcome.changes:
                summary = f"Applied the fleet's file, with {count(len(outcome.changes), 'change')}"
                facts = {
                    "sha256": hashlib.sha256(data).hexdigest(),
                    "changes": outcome.changes,
                    "file": config,
                }
                audit.record(None, "config.applied", summary, data=facts)
        transaction.set_rollback(dry_run)
    return outcome


@contextmanager
def _whole_fleet_locked() -> Iterator[list[Cluster]]:
    """Open a transaction, lock every cluster and then the gate, as reads and approvals do, and yield them.

    A cluster may be registered before the gate is ours. Locking it then would reverse that order and could
    deadlock, so start again instead.
    """
    while True:
        with credentials.keys_held(), transaction.atomic():
            rows = Cluster.objects.select_for_update(no_key=True).order_by("pk")
            locked = set(rows.values_list("pk", flat=True))
            with lifecycle.gate_lock():
                fleet = list(Cluster.objects.all())
                if all(each.pk in locked for each in fleet):
                    yield fleet
                    return


def _changes(
    source: Source, config: Config, fleet: list[Cluster], environment: Mapping[str, str]
) -> Iterator[str]:
    approvers = _approvers(source, config)
    yield from _change_routes(source, config, environment)
    for cluster in fleet:
        wanted = config.wanted_for(cluster.name, cluster.labels)
        yield from _change_policy(source, config, cluster, wanted)
        yield from _change_approvals(source, cluster, wanted, approvers)
    layers = msgspec.structs.replace(config, routes=())
    if plain(layers) != plain(last_applied() or Config()):
        FleetFile(pk=1, content=plain(layers), applied_at=timezone.now()).save()
        yield "~ the defaults and overrides, for clusters that are added or labelled later"


def _approvers(source: Source, config: Config) -> dict[str, User]:
    found: dict[str, User] = {}
    for place, layer in config.layers():
        for index, each in enumerate(layer.standing_approvals or ()):
            name = each.approver
            user = found.get(name) or User.objects.filter(username=name).prefetch_related("grants").first()
            if user is None or not access.can_anywhere(user, Role.ADMIN):
                reason = f"There is no admin named {name[:150]}. A standing approval acts in an admin's name."
                raise source.error((*place, "standing_approvals", index, "approver"), reason)
            found[name] = user
    return found


def _change_policy(source: Source, config: Config, cluster: Cluster, wanted: Wanted) -> Iterator[str]:
    before, after = plain(cluster.policy), plain(msgspec.convert(wanted.policy, Policy))
    # One person can edit the file, and we cannot tell who, so it must not turn off the two-person rule.
    if before["second_person"] and not after["second_person"]:
        raise source.error(
            _place_of(config, cluster, "second_person"),
            f"{cluster} requires a second person, and the fleet's file cannot turn that off. Keep "
            "second_person: true for this cluster, or have an admin turn it off in the cluster's settings "
            "first.",
        )
    if changed := {name: value for name, value in after.items() if value != before[name]}:
        purges = list(StandingPurge.objects.filter(cluster=cluster).order_by("pk"))
        with source.at(*_place_of(config, cluster, next(iter(changed)))):
            clusters.update(None, cluster, policy=changed)
        left = set(StandingPurge.objects.filter(cluster=cluster))
        yield from (f"- cluster {cluster}: standing purge of {each}" for each in purges if each not in left)
    for name, value in changed.items():
        yield f"~ cluster {cluster}: {name}: {_shown(before[name])} -> {_shown(value)}"


def _place_of(config: Config, cluster: Cluster, name: str) -> Place:
    """Return where the file last sets this field for the cluster, or else its place in the defaults."""
    setting = [
        place
        for place, layer in config.layers()
        if name in layer.policy and layer.covers(cluster.name, cluster.labels)
    ]
    return (*(setting[-1] if setting else ("defaults",)), "policy", name)


def _change_approvals(
    source: Source, cluster: Cluster, wanted: Wanted, approvers: dict[str, User]
) -> Iterator[str]:
    present = following.approvals_of(cluster)
    ended = [each for each in present if each not in wanted.approvals]
    given = [] if cluster.uploaded else [each for each in wanted.approvals if each not in present]
    for each in given:
        if not access.can(approvers[each.approver], Role.ADMIN, cluster, each.namespace):
            reason = f"{each.approver} is not an admin of {each.namespace or 'every namespace'} in {cluster}."
            raise source.error((*wanted.approvals[each], "approver"), reason)
    if ended or given:
        following.change_approvals(cluster, ended, given)
    waits = ". It waits for them and a second admin to confirm it" if cluster.policy.second_person else ""
    yield from (f"- cluster {cluster}: standing approval of {each}" for each in ended)
    yield from (f"+ cluster {cluster}: standing approval of {each}{waits}" for each in given)


def _change_routes(source: Source, config: Config, environment: Mapping[str, str]) -> Iterator[str]:
    present = {route.name: route for route in Route.objects.select_for_update()}
    for index, entry in enumerate(config.routes):
        route = present.pop(entry.name, None) or Route(name=entry.name)
        url = environment.get(entry.url_env, "").strip()
        if not url and not (route.pk and variable_of(route) == entry.url_env):
            raise source.error(("routes", index, "url_env"), "That environment variable is not set.")
        with source.at("routes", index):
            yield from _change_route(route, entry, url)
    for route in present.values():
        if route.url_variable:
            route.delete()
            yield f"- route {route}"


def _change_route(route: Route, entry: RouteEntry, url: str) -> Iterator[str]:
    """Update the route from the file's entry, and yield the changes. An empty `url` keeps the stored URL."""
    is_new, before = route.pk is None, _route_fields(route)
    moved = bool(url) and url != _stored_url(route)
    routes.filled(route, url or None, entry)
    # A route that was added by hand stays marked so until its variable is set, since the file could not
    # recreate it.
    route.url_variable = entry.url_env if url else route.url_variable
    after = _route_fields(route)
    if moved or after != before:
        route.save()
    if is_new:
        yield f"+ route {route}, to {route.service}: {_shown(routes.conditions_of(route))}"
        return
    if moved:
        yield f"~ route {route}: another URL, to {route.service}"
    for name, value in after.items():
        if value != before[name]:
            yield f"~ route {route}: {name}: {_shown(before[name])} -> {_shown(value)}"


def _stored_url(route: Route) -> str:
    """Return the route's URL, or an empty string if its key is lost, so that an apply stores it again."""
    try:
        return credentials.decrypt(route.encrypted_url)
    except BadCredentials:
        return ""


def _route_fields(route: Route) -> dict[str, Any]:
    return msgspec.structs.asdict(routes.conditions_of(route)) | {"url_env": route.url_variable}


def _notes(config: Config, fleet: list[Cluster]) -> Iterator[str]:
    for index, override in enumerate(config.overrides):
        if unknown := sorted(set(override.clusters) - {cluster.name for cluster in fleet}):
            yield f"overrides[{index}] names {listed(unknown)}, which the fleet does not have yet."
        elif not any(override.covers(cluster.name, cluster.labels) for cluster in fleet):
            yield f"overrides[{index}] covers no cluster yet."
    for route in Route.objects.exclude(name__in=[entry.name for entry in config.routes]):
        yield f"The route {route} was made by hand and is not in the file. It stays."


def _shown(value: object) -> str:
    return json.dumps(plain(value), ensure_ascii=False)
