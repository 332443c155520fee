"""Parses a label selector written as for `kubectl -l`, as a map of labels, or as in a manifest."""

import re
from typing import Any

import msgspec

from reconciler.model.meta import Requirement, Selector

Written = str | dict[str, Any]

ADVICE = "Write a label selector as for kubectl, such as app=db,tier!=cache"
_MOST_REQUIREMENTS = 50
_LONGEST_TEXT = 4000
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
KEY = rf"(?:[a-z0-9.-]{{1,253}}/)?{_WORD}"
_TERM = re.compile(r"(!?)\s*([^\s!=()]+)(?:\s*(==|=|!=)\s*(\S*)|\s+(in|notin)\s*\((.*)\))?")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")


class _Expression(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class _Manifest(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Expression, ...] = ()


def parse(written: Written) -> Selector:
    """Return the selector, or raise ValueError. A misread selector would protect the wrong PVs."""
    requirements = _of_text(written) if isinstance(written, str) else _of_mapping(written)
    if len(requirements) > _MOST_REQUIREMENTS:
        raise ValueError(f"A selector may have up to {_MOST_REQUIREMENTS} conditions")
    for each in requirements:
        if each.operator not in (("In", "NotIn") if each.values else ("Exists", "DoesNotExist")):
            raise ValueError("Use In or NotIn with values, or Exists or DoesNotExist without values")
        if not re.fullmatch(KEY, each.key) or not all(re.fullmatch(f"({_WORD})?", v) for v in each.values):
            raise ValueError(f"The condition on {each.key[:80]!r} has an invalid key or value. {ADVICE}")
    return Selector(match_expressions=tuple(requirements))


def as_text(selector: Selector) -> str:
    def term(each: Requirement) -> str:
        negated = each.operator in ("NotIn", "DoesNotExist")
        if len(each.values) > 1:
            return f"{each.key} {'notin' if negated else 'in'} ({','.join(each.values)})"
        return f"{each.key}{'!' * negated}={each.values[0]}" if each.values else "!" * negated + each.key

    return ",".join(map(term, selector.match_expressions))


def _of_text(text: str) -> list[Requirement]:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"A selector may have up to {_LONGEST_TEXT:,} characters")
    return [_of_term(term.strip()) for term in _COMMA_OUTSIDE_BRACKETS.split(text)] if text.strip() else []


def _of_term(term: str) -> Requirement:
    parts = _TERM.fullmatch(term)
    if not parts or (parts[1] and (parts[3] or parts[5])):
        raise ValueError(f"{term[:80]!r} is not valid. {ADVICE}")
    absent, key, equality, value, membership, values = parts.groups()
    if equality:
        return Requirement(key, "NotIn" if equality == "!=" else "In", (value,))
    if membership:
        listed = tuple(each.strip() for each in values.split(","))
        return Requirement(key, "NotIn" if membership == "notin" else "In", listed)
    return Requirement(key, "DoesNotExist" if absent else "Exists")


def _of_mapping(mapping: dict[str, Any]) -> list[Requirement]:
    whole = "matchLabels" in mapping or "matchExpressions" in mapping
    try:
        given = msgspec.convert(mapping if whole else {"matchLabels": mapping}, _Manifest)
    except msgspec.ValidationError:
        raise ValueError(
            "A selector has labels with their values in quotes, or matchLabels and matchExpressions"
        ) from None
    return [
        *(Requirement(key, "In", (value,)) for key, value in given.match_labels.items()),
        *(Requirement(each.key, each.operator, each.values) for each in given.match_expressions),
    ]
