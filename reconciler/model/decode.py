"""JSON into the model. A page goes straight into structs, so undeclared fields are never held."""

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
# Of the kinds that are not modelled, those of Kubernetes itself use no claim, and some hold secrets.
_OWN_GROUPS = frozenset(
    {"", "events.k8s.io", "apiextensions.k8s.io", "rbac.authorization.k8s.io", "coordination.k8s.io"}
)


class Undecodable(ValueError):
    """The message names the object and the field."""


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
    # Both are required: a reply that is some other JSON must not pass for an empty list.
    metadata: ListMeta
    items: list[T] | None


def without_nulls(value: Any) -> Any:
    """Kubernetes reads a null as a field left out."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [without_nulls(inner) for inner in value if inner is not None]
    return value


def kind_to_keep(api_version: str, name: str) -> Kind | None:
    """Its modelled kind, a stand-in that makes it a custom resource, or None if it is never kept."""
    group = group_of(api_version)
    return kinds.kind_of(api_version, name) or (None if group in _OWN_GROUPS else Kind(group, name, "", ()))


def decode_object(manifest: dict[str, Any] | bytes) -> Object | None:
    """Any manifest that says what it is. None for kinds that are never kept, such as Secret."""
    data = manifest if isinstance(manifest, bytes) else msgspec.json.encode(manifest)
    try:
        header = msgspec.json.decode(data, type=Header)
    except MALFORMED as error:
        raise Undecodable(f"an object could not be decoded: {error}") from None
    kind = kind_to_keep(header.api_version, header.kind)
    return decode_item(kind, header.api_version, data) if kind else None


def decode_item(kind: Kind, api_version: str, data: Json) -> Object:
    """One object whose kind is already known, as in a typed list or a watch."""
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
    # Again, one at a time, to mend the object at fault or to name it.
    try:
        page = _decoder(_List[msgspec.Raw]).decode(body)
    except MALFORMED as error:
        raise Undecodable(f"the reply is not a whole list: {error}") from None
    return [decode_item(kind, api_version, item) for item in page.items or ()], page.metadata


def peek_next_page(body: bytes) -> str:
    """The `continue` token if it comes before the items, as it does for built-in kinds. Else empty."""
    opening = body[:4096].partition(b',"items":')[0] + b',"items":[]}'
    try:
        return msgspec.json.decode(opening, type=_List[None]).metadata.next_page
    except MALFORMED:
        return ""


def _sharing(objects: list[Object]) -> list[Object]:
    """Neighbours mostly have the same owner and tolerations. One copy of each saves a fifth of a pod."""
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
    """The type to decode into, and what makes a model object of that."""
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
