"""The phrases that every layer words its sentences with. They give times, not ages, so they stay the same."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from reconciler.model.meta import Object, Ref, plausible

# Control characters, and those that reorder or break the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text with its control characters spelled out, for a terminal or a file."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str | Ref], limit: int = 5) -> str:
    every = list(names)
    shown = ", ".join(name if isinstance(name, str) else name.name for name in every[:limit])
    return f"{shown} and {len(every) - limit:,} more" if len(every) > limit else shown


def when(moment: datetime | None) -> str:
    moment = plausible(moment)
    return f"{moment.astimezone(UTC).isoformat(' ')[:16]} UTC" if moment else "an unknown time"


def quoted(message: str, limit: int = 500) -> str:
    """A controller's own words, on one line."""
    line = " ".join(message[: limit + 1].split())
    return f'"{line[:limit]}…"' if len(message) > limit else f'"{line}"'


def titled(item: Object) -> str:
    return f"{item.ref.kind} {item.name}"


def not_judged(young: int, undated: int) -> list[str]:
    """Of the objects that would be findings if they were known to be old enough."""
    sentences = (
        young and f"Left out as younger than min_age_seconds: {count(young, 'object')}.",
        undated
        and f"Left out for want of a creation time: {count(undated, 'object')}. "
        "With min_age_seconds at 0, age does not count.",
    )
    return [sentence for sentence in sentences if sentence]
