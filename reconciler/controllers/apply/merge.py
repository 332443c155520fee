"""Merges a manifest into a live object, given the fields that were applied last time (a three-way merge).

| The field is                                 | Result                                       |
|----------------------------------------------|----------------------------------------------|
| in the new manifest                          | it gets the manifest's value                 |
| not in it, but was applied last time         | it is dropped, unless `Record.shared` has it |
| in neither, such as replicas that an HPA set | it keeps its live value                      |
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from reconciler.controllers.apply.schema import LIST_KEYS
from reconciler.model.decode import MALFORMED
from reconciler.model.manifest import Json

# A set of paths, as a tree of field names and of the keys of list items.
Fields = dict[Hashable, "Fields"]
# Two special leaves, compared with `is`. WHOLE is a field with everything under it. NULL is a field that was
# applied as null.
WHOLE: Fields = {}
NULL: Fields = {}

# managedFields shows both an atomic map and a map that was applied empty as a leaf. The maps named here are
# not atomic, so for them a leaf means "applied empty".
_OFTEN_EMPTY = frozenset(
    {
        *("metadata", "labels", "annotations", "resources", "securityContext"),
        *("strategy", "updateStrategy", "rollingUpdate", "scaleStrategy"),
    }
)


@dataclass(frozen=True)
class Record:
    """The fields that a tool applied last time, and how it applied them."""

    applied: Fields = field(default_factory=dict)
    # The fields that another manager owns too. They stay when the manifest drops them.
    shared: Fields | None = None
    # Whether `applied` comes from managedFields, which also lists empty structs that the server added.
    owned: bool = False
    server_side: bool = False


def fields_of(manifest: Any, name: str = "") -> Fields:
    if isinstance(manifest, dict):
        return {key: fields_of(value, key) for key, value in manifest.items()}
    if items := _by_key(manifest, name):
        return {key: fields_of(item) for key, item in items.items()}
    return NULL if manifest is None else WHOLE


def owned_fields(tree: Any, name: str = "") -> Fields:
    """Return the fields that the `fieldsV1` tree of a managedFields entry lists."""
    if not isinstance(tree, dict) or not tree:
        return WHOLE if name and name not in _OFTEN_EMPTY else {}
    found: Fields = {}
    for step, inner in tree.items():
        if step.startswith("f:"):
            found[step[2:]] = owned_fields(inner, step[2:])
        elif step.startswith("k:") and name in LIST_KEYS:
            try:
                found[_key(msgspec.json.decode(step[2:], type=Json), name)] = owned_fields(inner)
            except MALFORMED:
                continue
    return found


def union(sets: Iterable[Fields]) -> Fields:
    parts: dict[Hashable, list[Fields]] = {}
    for fields in sets:
        if fields is WHOLE:
            return WHOLE
        for key, inner in fields.items():
            parts.setdefault(key, []).append(inner)
    return {key: each[0] if len(each) == 1 else union(each) for key, each in parts.items()}


def under(fields: Fields | None, *path: Hashable) -> Fields | None:
    for key in path:
        if fields is None or fields is WHOLE:
            break
        fields = fields.get(key)
    return fields


def merge(live: Json, manifest: Json, record: Record, *, built_in: bool) -> Json:
    """Return the live object as it is after the manifest is applied.

    A custom kind's lists are replaced whole, unless its managedFields show that their items have keys.
    """
    return _Merge(record, built_in).maps(live, manifest, record.applied, record.shared)


class _Merge:
    def __init__(self, record: Record, built_in: bool) -> None:
        self._record, self._built_in = record, built_in

    def maps(self, live: Json, new: Json, applied: Fields | None, shared: Fields | None) -> Json:
        merged = {}
        for name in live | new:
            old, value = live.get(name), new.get(name)
            mine, theirs = under(applied, name), under(shared, name)
            if value is not None:
                value = self._values(old, value, mine, theirs, name)
            elif name in new and not (self._record.server_side and isinstance(old, dict | list)):
                # A JSON merge patch (custom kinds) sends a null only the first time. A strategic merge patch
                # sends it every time.
                value = old if mine is NULL and not self._built_in else None
            elif mine is None or (self._record.owned and old and not mine and mine is not WHOLE):
                value = old
            else:
                value = _only(old, theirs, name)
            if value is not None:
                merged[name] = value
        return merged

    def _values(self, old: Any, new: Any, mine: Fields | None, theirs: Fields | None, name: str) -> Any:
        if isinstance(new, dict):
            return self.maps(old if isinstance(old, dict) else {}, new, mine, theirs)
        keyed = self._built_in or (self._record.server_side and bool(mine))
        before, after = _by_key(old, name), _by_key(new, name)
        if not keyed or before is None or after is None:
            return new
        # An item that only the live list has keeps its place after the item that precedes it now.
        following: dict[Hashable, list[Json]] = {key: [] for key in (None, *after)}
        last: Hashable = None
        for key, item in before.items():
            if key in after:
                last = key
            elif under(mine, key) is None or under(theirs, key) is not None:
                following[last].append(item)
        merged = following[None]
        for key, item in after.items():
            merged.append(self.maps(before.get(key, {}), item, under(mine, key), under(theirs, key)))
            merged += following[key]
        return merged


def _only(value: Any, fields: Fields | None, name: str) -> Any:
    if fields is None:
        return None
    if fields is not WHOLE and isinstance(value, dict):
        parts = {key: _only(inner, fields.get(key), key) for key, inner in value.items()}
        return {key: inner for key, inner in parts.items() if inner is not None}
    if fields and (items := _by_key(value, name)):
        return [item for key, item in items.items() if key in fields]
    return value


def _key(item: Json, name: str) -> Hashable:
    return tuple(str(item.get(part) or ("TCP" if part == "protocol" else "")) for part in LIST_KEYS[name])


def _by_key(items: Any, name: str) -> dict[Hashable, Json] | None:
    """Return the list's items by their merge keys, or None if it has no merge key or repeats one."""
    if name not in LIST_KEYS or not isinstance(items, list) or not all(isinstance(i, dict) for i in items):
        return None
    found = {_key(item, name): item for item in items}
    return found if len(found) == len(items) else None
