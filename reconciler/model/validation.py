"""Rewords msgspec's validation errors for the person who typed the setting."""

import re
from typing import Any, NamedTuple

import msgspec

from reconciler.model import globs, policy, windows

_PATTERNS = {
    globs.GLOB.pattern: globs.ADVICE,
    windows.WINDOW.pattern: windows.ADVICE,
    policy.NAME_PATTERN: "Write a Kubernetes name, in lower-case letters, digits, dots and dashes",
    policy.LABEL_KEY_PATTERN: "Write the key of a label, such as team or example.com/team",
}
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}
_PLACE = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$(.*)`)?", re.DOTALL)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


class Fault(NamedTuple):
    reason: str
    # Field names and list positions, down to the value at fault or as near to it as is known.
    path: tuple[str | int, ...]

    def __str__(self) -> str:
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return f"{place.removeprefix('.')}: {self.reason}" if place else self.reason


def explain(error: msgspec.ValidationError, given: Any) -> Fault:
    parts = _PLACE.fullmatch(str(error))
    assert parts
    reason, place = parts[1], (parts[2] or "").partition("[...]")[0]
    path = tuple(name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place))
    if unknown := _UNKNOWN.fullmatch(reason):
        return Fault("There is no such field.", (*path, unknown[1][:80]))
    for pattern, advice in _PATTERNS.items():
        if repr(pattern) in reason:
            value = _at(given, path)
            lead = f"{value[:80]!r} is not valid. " if isinstance(value, str) else ""
            return Fault(f"{lead}{advice}.", path)
    reason = reason.replace("Invalid enum value", "It cannot be")
    reason = reason.replace("Object missing required field", "This needs").replace(" | null", "")
    return Fault(re.sub(r"`(\w+)`", lambda word: _TYPES.get(word[1], word[1]), reason) + ".", path)


def _at(value: Any, path: tuple[str | int, ...]) -> Any:
    for part in path:
        value = value[part]
    return value
