"""Parses YAML into JSON values, with limits on nesting and aliases.

PyYAML's loaders have no such limits, let a repeated key hide the first, quote the source in their errors, and
keep several copies of a document in memory. So this module uses only PyYAML's parser.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

MAX_DEPTH = 200
# How many values aliases may repeat in one file. A string counts one extra for every 100 characters.
MAX_ALIASED_VALUES = 1_000_000

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}")
# kubectl and Helm read YAML 1.1, in which `yes` is true and 0644 is octal.
_OLD_WORDS = {
    spelling: truth
    for truth, words in ((True, ("y", "yes", "on")), (False, ("n", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_BASED = re.compile(r"[+-]?0(x[0-9a-f]{1,15}|b[01]{1,62}|o?[0-7]{1,20})", re.IGNORECASE)
_DECIMAL = re.compile(r"[+-]?([0-9]{1,18}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?[0-9]{1,2})?")


class BadYaml(ValueError):
    """The YAML is invalid. The message says where, but never quotes the text, which may be a credential."""


def yaml_documents(text: bytes, *, as_kubectl: bool = False) -> Iterator[Any]:
    """Yield each document. The entries of a top-level `items` are raw JSON, which takes far less memory.

    `as_kubectl` is for manifests that people write. It gives plain values throughout, read as kubectl and
    Helm read them. Below the top level, the last of a repeated key then wins.
    """
    try:
        yield from _Builder(text, as_kubectl).documents()
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadYaml(f"{error.problem}{line}") from None
    except yaml.reader.ReaderError as error:
        number = text.count(b"\n", 0, error.position) + 1
        raise BadYaml(f"it contains bytes that are not text at line {number}") from None


class _Builder:
    def __init__(self, text: bytes, as_kubectl: bool) -> None:
        self._as_kubectl = as_kubectl
        self._next = yaml.CSafeLoader(text).get_event
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0
        self._deepest = 0
        self._aliased = 0

    def documents(self) -> Iterator[Any]:
        while (event := self._next()) is not None:
            if type(event) is not yaml.DocumentStartEvent:
                continue
            event = self._next()
            if type(event) is not yaml.MappingStartEvent:
                yield self._value(event, 0)
                continue
            document: dict[str, Any] = {}
            while (key := self._key(event := self._next())) is not None:
                # `cat a.yaml b.yaml` joins two documents with no line between them.
                if key in document and key == next(iter(document)) and not self._as_kubectl:
                    yield document
                    document = {}
                self._put(document, key, event, 1)
            yield document

    def _key(self, event: Any) -> str | None:
        if type(event) is yaml.MappingEndEvent:
            return None
        if type(event) is not yaml.ScalarEvent:
            raise _refusal("a key is not plain text", event)
        self._size += len(event.value) // 100
        return str(event.value)

    def _put(self, mapping: dict[str, Any], key: str, key_event: Any, depth: int) -> None:
        if key in mapping and (depth == 1 or not self._as_kubectl):
            raise _refusal("a key is repeated", key_event)
        event = self._next()
        if depth == 1 and key == "items" and type(event) is yaml.SequenceStartEvent and not self._as_kubectl:
            mapping[key] = [msgspec.Raw(msgspec.json.encode(item)) for item in self._entries(depth)]
        else:
            mapping[key] = self._value(event, depth)

    def _entries(self, depth: int) -> Iterator[Any]:
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            yield self._value(event, depth + 1)

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._build(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, event: Any, depth: int) -> Any:
        self._size += 1
        if type(event) is yaml.ScalarEvent:
            text = event.value
            self._size += len(text) // 100
            if not event.implicit[0]:
                return text
            if text in _WORDS:
                return _WORDS[text]
            if _INTEGER.fullmatch(text):
                return int(text)
            return _as_yaml_1_1(text) if self._as_kubectl else text
        self._reach(depth + 1, event)
        if type(event) is yaml.SequenceStartEvent:
            return list(self._entries(depth))
        mapping: dict[str, Any] = {}
        while (key := self._key(key_event := self._next())) is not None:
            self._put(mapping, key, key_event, depth + 1)
        return _merged(mapping, event) if "<<" in mapping else mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal("an alias has no finished anchor before it", event)
        value, size, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _refusal(f"aliases repeat more than {MAX_ALIASED_VALUES:,} values", event)
        return value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise _refusal(f"it is nested more than {MAX_DEPTH} levels deep", event)


def _as_yaml_1_1(text: str) -> Any:
    if text[0] not in "+-.0123456789":
        return _OLD_WORDS.get(text, text)
    digits = text.replace("_", "")
    if based := _BASED.fullmatch(digits):
        return int(digits, 8 if based[1].isdigit() else 0)
    if _DECIMAL.fullmatch(digits):
        number = float(digits)
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _merged(mapping: dict[str, Any], event: Any) -> dict[str, Any]:
    bases = mapping.pop("<<")
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, dict):
            raise _refusal("`<<` merges something that is not a mapping", event)
        for key, value in base.items():
            mapping.setdefault(key, value)
    return mapping


def _refusal(problem: str, event: Any) -> BadYaml:
    return BadYaml(f"{problem} at line {event.start_mark.line + 1}")
