"""Defines the structure of the fleet's file, and works out what it says for one cluster."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from fleet.models import FleetFile
from fleet.services.notices.routes import MOST_ROUTES, Conditions
from reconciler.model.globs import NamespaceGlob

# The path to one value in the file, as field names and list positions.
Place = tuple[str | int, ...]


class Standing(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    rule: str
    approver: str
    # Leave this out to cover every namespace. An empty list is refused, because it would look like none.
    namespaces: Annotated[tuple[NamespaceGlob, ...], Meta(min_length=1, max_length=1000)] = ()


class Layer(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The defaults, or one override. A policy field that is null goes back to its built-in default."""

    policy: dict[str, Any] = {}
    standing_approvals: Annotated[tuple[Standing, ...], Meta(max_length=100)] | None = None

    def covers(self, name: str, labels: dict[str, str]) -> bool:
        return True


class Override(Layer, frozen=True, kw_only=True):
    cluster_labels: dict[str, str] = {}
    clusters: tuple[str, ...] = ()

    def covers(self, name: str, labels: dict[str, str]) -> bool:
        return self.cluster_labels.items() <= labels.items() and (not self.clusters or name in self.clusters)


class RouteEntry(Conditions, frozen=True, kw_only=True):
    name: str
    url_env: str


class Approval(NamedTuple):
    rule: str
    namespace: str
    approver: str

    def __str__(self) -> str:
        return f"{self.rule} in {self.namespace or 'every namespace'}, by {self.approver}"


class Wanted(NamedTuple):
    policy: dict[str, Any]
    # Each approval, with its place in the file.
    approvals: dict[Approval, Place]


class Config(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The whole file. It is stored as JSON, so fields may be added but never renamed."""

    version: Literal[1] = 1
    defaults: Layer = msgspec.field(default_factory=Layer)
    overrides: Annotated[tuple[Override, ...], Meta(max_length=5000)] = ()
    routes: Annotated[tuple[RouteEntry, ...], Meta(max_length=MOST_ROUTES)] = ()

    def layers(self) -> list[tuple[Place, Layer]]:
        return [
            (("defaults",), self.defaults),
            *((("overrides", i), o) for i, o in enumerate(self.overrides)),
        ]

    def wanted_for(self, name: str, labels: dict[str, str]) -> Wanted:
        """Return the policy and standing approvals for a cluster with this name and these labels.

        A later layer replaces each policy field that it sets, and replaces the standing approvals as a whole.
        """
        policy: dict[str, Any] = {}
        approvals: dict[Approval, Place] = {}
        for place, layer in self.layers():
            if not layer.covers(name, labels):
                continue
            policy |= layer.policy
            if layer.standing_approvals is not None:
                approvals = {
                    Approval(each.rule, namespace, each.approver): (*place, "standing_approvals", index)
                    for index, each in enumerate(layer.standing_approvals)
                    for namespace in each.namespaces or ("",)
                }
        return Wanted({field: value for field, value in policy.items() if value is not None}, approvals)


def last_applied() -> Config | None:
    stored = FleetFile.objects.first()
    return msgspec.convert(stored.content, Config) if stored else None


def plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
