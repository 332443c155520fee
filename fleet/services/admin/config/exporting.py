"""Exports the fleet's current settings as a file that, if applied, would change no cluster."""

import re
from collections import defaultdict
from typing import Any

import msgspec
import yaml

from fleet.models import Cluster, Route
from fleet.services.admin.config import following
from fleet.services.admin.config.shape import (
    Approval,
    Config,
    Layer,
    Override,
    RouteEntry,
    Standing,
    last_applied,
    plain,
)
from fleet.services.notices import routes
from reconciler.model.policy import Policy

# The keys that name an entry or select its clusters, which are written first.
_FIRST = ("name", "url_env", "cluster_labels", "clusters")


def export() -> str:
    """Return the last applied file as YAML, plus overrides by name for the clusters that differ from it."""
    fleet = list(Cluster.objects.all())
    config = last_applied() or Config(defaults=Layer(policy=_shared_policy(fleet)))
    drifted: dict[bytes, list[str]] = defaultdict(list)
    for cluster in fleet:
        if (layer := _drift(config, cluster)) != Layer():
            drifted[msgspec.json.encode(layer, order="sorted")].append(cluster.name)
    by_name = (
        msgspec.structs.replace(msgspec.json.decode(layer, type=Override), clusters=tuple(names))
        for layer, names in drifted.items()
    )
    entries = (
        RouteEntry(
            name=route.name, url_env=variable_of(route), **msgspec.structs.asdict(routes.conditions_of(route))
        )
        for route in Route.objects.all()
    )
    whole = plain(Config(1, config.defaults, (*config.overrides, *by_name), tuple(entries)))
    for key in whole.keys() & {"overrides", "routes"}:
        whole[key] = [{name: entry[name] for name in _FIRST if name in entry} | entry for entry in whole[key]]
    document = {"version": 1} | {key: value for key, value in whole.items() if value}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def variable_of(route: Route) -> str:
    """Return the name of the route's URL variable, or a suggested name if the route was added by hand."""
    return route.url_variable or f"FLEETKEEPER_ROUTE_{re.sub('[^A-Z0-9]', '_', route.name.upper())}"


def _shared_policy(fleet: list[Cluster]) -> dict[str, Any]:
    policies = [cluster.policy_overrides for cluster in fleet]
    first = policies[0] if len(policies) > 1 else {}
    return {name: value for name, value in first.items() if all(each.get(name) == value for each in policies)}


def _drift(config: Config, cluster: Cluster) -> Layer:
    wanted = config.wanted_for(cluster.name, cluster.labels)
    said, present = plain(msgspec.convert(wanted.policy, Policy)), plain(cluster.policy)
    approvals = list(following.approvals_of(cluster))
    same = cluster.uploaded or set(approvals) == set(wanted.approvals)
    return Layer(
        policy={name: value for name, value in present.items() if value != said[name]},
        standing_approvals=None if same else _grouped(approvals),
    )


def _grouped(approvals: list[Approval]) -> tuple[Standing, ...]:
    groups: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for rule, namespace, approver in sorted(approvals):
        groups[rule, approver, bool(namespace)].append(namespace)
    return tuple(
        Standing(rule, approver, tuple(namespaces) if narrow else ())
        for (rule, approver, narrow), namespaces in groups.items()
    )
