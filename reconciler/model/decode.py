"""Decodes the API server's JSON into model objects. Fields that the structs do not declare are never kept."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import force_setattr

from reconciler.model import kinds
from reconciler.model.custom import reduce_custom
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Wire, group_of
from reconciler.model.namespace import Namespace
from reconciler.model.node import Node
from reconciler.model.pod import Pod
from reconciler.model.podgroup import PodGroup
from reconciler.model.storage import Attachment, Claim
from reconciler.model.wire.registry import WIRE_TYPES

T = TypeVar("T")
Json = bytes | msgspec.Raw

# What msgspec raises for bytes that are not the JSON asked for.
MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_TYPES: dict[Kind, Any] = {
    kinds.POD: Pod,
    kinds.NODE: Node,
    kinds.NAMESPACE: Namespace,
    kinds.CLAIM: Claim,
    kinds.ATTACHMENT: Attachment,
    **dict.fromkeys(kinds.POD_GROUPS, PodGroup),
    **WIRE_TYPES,
}
# Unmodelled kinds of these built-in groups are never kept. They use no PVC, and some contain secrets.
_OWN_GROUPS = frozenset(
    {"", "events.k8s.io", "apiextensions.k8s.io", "rbac.authorization.k8s.io", "coordination.k8s.io"}
)


class Undecodable(ValueError):
    """An object could not be decoded. The message names the object and the field."""


class _Name(Wire, frozen=True):
    name: Any = ""
    namespace: Any = ""


class _Named(Wire, frozen=True):
    metadata: _Name = _Name()


class Header(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""


class ListMeta(Wire, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct, Generic[T]):
    # Both fields are required, so that other JSON is not mistaken for an empty list.
    metadata: ListMeta
    items: list[T] | None


def without_nulls(value: Any) -> Any:
    """Return the value without its nulls, which Kubernetes treats as absent fields."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [without_nulls(inner) for inner in value if inner is not None]
    return value


def kind_to_keep(api_version: str, name: str) -> Kind | None:
    """Return the Kind to decode as: a modelled one, else a custom one. None means that it is never kept."""
    group = group_of(api_version)
    return kinds.kind_of(api_version, name) or (None if group in _OWN_GROUPS else Kind(group, name, "", ()))


def decode_object(manifest: dict[str, Any] | bytes) -> Object | None:
    """Decode a manifest that has `apiVersion` and `kind`.

    Return None for a kind never kept, such as Secret.
    """
    data = manifest if isinstance(manifest, bytes) else msgspec.json.encode(manifest)
    try:
        header = msgspec.json.decode(data, type=Header)
    except MALFORMED as error:
        raise Undecodable(f"an object could not be decoded: {error}") from None
    kind = kind_to_keep(header.api_version, header.kind)
    return decode_item(kind, header.api_version, data) if kind else None


def decode_item(kind: Kind, api_version: str, data: Json) -> Object:
    """Decode one object whose kind is already known, as in a list or a watch."""
    wire, finish = _recipe(kind, api_version)
    try:
        try:
            item = finish(_decoder(wire).decode(data))
        except msgspec.ValidationError:
            cleaned = msgspec.json.encode(without_nulls(msgspec.json.decode(data)))
            item = finish(_decoder(wire).decode(cleaned))
    except (ValueError, RecursionError) as error:
        raise Undecodable(f"{kind.name} {_name_in(data)} could not be decoded: {error}") from None
    if not item.name:
        raise Undecodable(f"a {kind.name} has no name")
    return item


def decode_page(kind: Kind, api_version: str, body: bytes) -> tuple[list[Object], ListMeta]:
    wire, finish = _recipe(kind, api_version)
    try:
        page = _decoder(_List[wire]).decode(body)  # type: ignore[valid-type]
        return _sharing([finish(item) for item in page.items or ()]), page.metadata
    except (ValueError, RecursionError):
        pass
    # Decode again, one object at a time, to repair the faulty object or to name it in the error.
    try:
        page = _decoder(_List[msgspec.Raw]).decode(body)
    except MALFORMED as error:
        raise Undecodable(f"the reply is not a whole list: {error}") from None
    return [decode_item(kind, api_version, item) for item in page.items or ()], page.metadata


def peek_next_page(body: bytes) -> str:
    """Return the page's `continue` token if it precedes the items, as for built-in kinds, or else ""."""
    opening = body[:4096].partition(b',"items":')[0] + b',"items":[]}'
    try:
        return msgspec.json.decode(opening, type=_List[None]).metadata.next_page
    except MALFORMED:
        return ""


def _sharing(objects: list[Object]) -> list[Object]:
    """Make the objects share equal owner references and tolerations.

    That saves a fifth of each pod's memory.
    """
    seen: dict[Any, Any] = {}
    for item in objects:
        owners = item.metadata.owner_references
        force_setattr(item.metadata, "owner_references", seen.setdefault(owners, owners))
        if isinstance(item, Pod):
            tolerations = item.spec.tolerations
            force_setattr(item.spec, "tolerations", seen.setdefault(tolerations, tolerations))
    return objects


@cache
def _decoder(wire: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(wire)


def _recipe(kind: Kind, api_version: str) -> tuple[Any, Callable[[Any], Object]]:
    """Return the type to decode into, and the function that turns the result into a model object."""
    if kind not in _TYPES:
        header = {"apiVersion": api_version, "kind": kind.name}
        return dict[str, Any], lambda manifest: reduce_custom(manifest | header)
    if kind in WIRE_TYPES:
        return _TYPES[kind], lambda wire: wire.normalised(api_version)
    if kind in kinds.POD_GROUPS:
        return PodGroup, lambda group: msgspec.structs.replace(group, api_version=api_version)
    return _TYPES[kind], lambda item: item


def _name_in(data: Json) -> str:
    try:
        metadata = msgspec.json.decode(data, type=_Named).metadata
    except MALFORMED:
        metadata = _Name()
    return "/".join(str(part)[:253] for part in (metadata.namespace, metadata.name) if part) or "(unnamed)"
