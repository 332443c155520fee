"""Helpers that every layer uses to word messages. They give times, not ages, so a message does not change."""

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
    """Return a controller's message in quotes, on one line, and cut off at `limit` characters."""
    line = " ".join(message[: limit + 1].split())
    return f'"{line[:limit]}…"' if len(message) > limit else f'"{line}"'


def titled(item: Object) -> str:
    return f"{item.ref.kind} {item.name}"


def not_judged(young: int, undated: int) -> list[str]:
    """Return sentences about the objects that would be findings if they were known to be old enough."""
    sentences = (
        young
        and f"Too new to report yet: {count(young, 'object')}. Something that looks unused may be about to "
        "be used, so it is reported once it reaches the policy's minimum age, an hour by default.",
        undated
        and f"Not reported, as the creation time is missing: {count(undated, 'object')}. "
        "To report objects of any age, set the policy's min_age_seconds to 0.",
    )
    return [sentence for sentence in sentences if sentence]
