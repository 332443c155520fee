"""Validates everything in the fleet's file that can be checked without the database."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from fleet.services.admin.config.shape import Config, Layer, Override, Place, plain
from fleet.services.admin.config.source import Source
from fleet.services.approvals import standing
from fleet.services.core import names
from reconciler.model.policy import Policy
from reconciler.model.quantity import typed_size
from reconciler.model.validation import explain

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")
_NO_SECRETS = (
    "The file must not contain a URL. Put the URL in an environment variable, and give the variable's name "
    "as url_env."
)


def checked(source: Source) -> Config:
    """Validate the file and return its content, with each policy value in the form that is stored."""
    try:
        config = msgspec.convert(source.values, Config, strict=False)
    except msgspec.ValidationError as error:
        fault = explain(error, source.values)
        is_url = fault.path[:1] == ("routes",) and fault.path[2:] == ("url",)
        raise source.error(fault.path, _NO_SECRETS if is_url else fault.reason) from None
    for place, layer in config.layers():
        _check_approvals(source, (*place, "standing_approvals"), layer)
        if isinstance(layer, Override):
            _check_choice(source, place, layer)
    _check_unique(source, (((route.name,), ("routes", i, "name")) for i, route in enumerate(config.routes)))
    for index, route in enumerate(config.routes):
        if not _VARIABLE.fullmatch(route.url_env):
            raise source.error(("routes", index, "url_env"), _NO_SECRETS)
    defaults, *overrides = (
        replace(layer, policy={f: _field(source, (*place, "policy"), f, v) for f, v in layer.policy.items()})
        for place, layer in config.layers()
    )
    return replace(config, defaults=defaults, overrides=tuple(overrides))


def _field(source: Source, place: Place, field: str, value: Any) -> Any:
    if value is None and field in Policy.__struct_fields__:
        return None
    if field == "max_bytes_per_hour" and isinstance(value, str):
        value = typed_size(value) or value
    try:
        return plain(getattr(msgspec.convert({field: value}, Policy, strict=False), field))
    except msgspec.ValidationError as error:
        fault = explain(error, {field: value})
        raise source.error((*place, *(fault.path or (field,))), fault.reason) from None


def _check_choice(source: Source, place: Place, override: Override) -> None:
    if not override.cluster_labels and not override.clusters:
        raise source.error(
            place, "An override needs cluster_labels or clusters. Put settings for every cluster in defaults."
        )
    with source.at(*place, "cluster_labels"):
        names.checked_labels(override.cluster_labels)
    for index, name in enumerate(override.clusters):
        with source.at(*place, "clusters", index):
            names.check_cluster_name(name)


def _check_approvals(source: Source, place: Place, layer: Layer) -> None:
    scopes = [
        ((each.rule, namespace), (*place, index))
        for index, each in enumerate(layer.standing_approvals or ())
        for namespace in each.namespaces or ("",)
    ]
    for scope, where in scopes:
        with source.at(*where):
            standing.check(*scope)
    _check_unique(source, scopes)


def _check_unique(source: Source, entries: Iterable[tuple[tuple[str, ...], Place]]) -> None:
    seen = set()
    for key, place in entries:
        if key in seen:
            raise source.error(place, f"{' in '.join(filter(None, key))[:200]} is given twice.")
        seen.add(key)
