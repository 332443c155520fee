"""Finds the objects that an audit entry mentions in its data.

This uses only the entry itself, so old and new entries are indexed alike, and no hash changes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reconciler.model.meta import Ref

_REF_FIELDS = ("kind", "namespace", "name", "uid")


class Mention(NamedTuple):
    namespace: str
    name: str
    # The same plan's other entries with this target are about the object too.
    via: str


def mentions_in(target: str, data: Any) -> set[Mention]:
    """Return the objects that the entry mentions, each with the target whose entries are about it.

    A plan's decisions and its end have the plan's target, and each step's entries have that step's target.
    """
    steps = data.get("content", {}).get("steps", ()) if isinstance(data, dict) else ()
    parts = [(target, data), *((str(_ref(step["target"])), step) for step in steps)]
    return {Mention(ref.namespace[:63], ref.name[:253], via) for via, part in parts for ref in _refs_in(part)}


def _refs_in(value: Any) -> Iterator[Ref]:
    if isinstance(value, dict):
        if all(isinstance(value.get(field), str) for field in _REF_FIELDS):
            yield _ref(value)
            return
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _refs_in(item)


def _ref(value: dict[str, str]) -> Ref:
    return Ref(*(value[field] for field in _REF_FIELDS))
