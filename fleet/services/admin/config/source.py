"""Parses the fleet's file, and remembers each value's line for error messages.

A scalar stays text until its field is known, so a namespace `2024` or a label `gpu: true` needs no quotes.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from fleet.services.admin.config.shape import Place
from fleet.services.core.errors import Invalid, ServiceError
from reconciler.model.validation import Fault
from reconciler.sources.yaml_values import BadYaml, yaml_documents

MOST_BYTES = 1024**2
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NULL = "tag:yaml.org,2002:null"


class Source:
    def __init__(self, data: bytes) -> None:
        if len(data) > MOST_BYTES:
            raise Invalid("The file is over the limit of 1 MiB.")
        documents = [node for node in _composed(data) if node.tag != _NULL]
        if not documents:
            raise Invalid(
                "line 1: The file is empty. To clear every setting, apply one that says `version: 1`."
            )
        if len(documents) > 1:
            raise Invalid(f"line {_line(documents[1])}: A second document begins. Give the file only one.")
        self._lines: dict[Place, int] = {(): _line(documents[0])}
        self.values = self._value(documents[0], ())

    def error(self, place: Place, reason: str) -> Invalid:
        known = next(place[:end] for end in range(len(place), -1, -1) if place[:end] in self._lines)
        return Invalid(f"line {self._lines[known]}: {Fault(reason, place)}")

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Add the line number of this place in the file to any ServiceError raised in the block."""
        try:
            yield
        except ServiceError as error:
            raise self.error(place, str(error)) from None

    def _value(self, node: yaml.Node, place: Place) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self._inner(item, item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return {key.value: self._inner(key, item, (*place, key.value)) for key, item in _pairs(node)}
        if _CONTROL.search(node.value):
            raise self.error(place, "The value has a line break or a control character in it.")
        return None if node.tag == _NULL else node.value

    def _inner(self, start: yaml.Node, node: yaml.Node, place: Place) -> Any:
        self._lines[place] = _line(start)
        return self._value(node, place)


def _composed(data: bytes) -> list[yaml.Node]:
    try:
        # Parse twice: our parser limits nesting and aliases, and PyYAML's gives the line numbers.
        list(yaml_documents(data))
        return list(yaml.compose_all(data, yaml.CSafeLoader))
    except BadYaml as error:
        raise Invalid(f"The file is not valid YAML: {error}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Invalid(f"The file is not valid YAML: {error.context} at line {line}.") from None


def _pairs(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    """Return a mapping's keys and values: its own first, and then those that `<<` merges in."""
    pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, item in node.value:
        if key.value in pairs:
            raise Invalid(f"The file is not valid YAML: a key is repeated at line {_line(key)}.")
        pairs[key.value] = key, item
    if "<<" in pairs:
        bases = pairs.pop("<<")[1]
        for base in bases.value if isinstance(bases, yaml.SequenceNode) else [bases]:
            for key, item in _pairs(base):
                pairs.setdefault(key.value, (key, item))
    return list(pairs.values())


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
