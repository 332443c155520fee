"""Parses maintenance windows, such as `Mon-Fri 22:00-06:00 Europe/Berlin`. The days are when it opens."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SPAN = "(?:{0})(?:-(?:{0}))?".format("|".join(_DAYS))
_CLOCK = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9]"
WINDOW = re.compile(
    rf"(?ai)\A({_SPAN}(?:, *{_SPAN})*) +({_CLOCK}) *- *({_CLOCK}|24:00)(?: +([\w+-]+(?:/[\w+-]+)*))?\Z"
)
ADVICE = "Write a window as days, hours and a time zone, such as Mon-Fri 22:00-06:00 Europe/Berlin"

Windows = Annotated[
    tuple[Annotated[str, Meta(pattern=WINDOW.pattern, max_length=100)], ...], Meta(max_length=50)
]


class Opening(NamedTuple):
    start: datetime
    end: datetime


class Window(NamedTuple):
    days: frozenset[int]
    # The wall-clock time since the midnight that begins the opening day.
    opens: timedelta
    closes: timedelta
    zone: ZoneInfo

    def openings(self, now: datetime) -> Iterator[Opening]:
        """Yield the window's openings from yesterday until eight days from now."""
        today = datetime.combine(now.astimezone(self.zone).date(), time.min, self.zone)
        for day in (today + timedelta(days=offset) for offset in range(-1, 9)):
            if day.weekday() in self.days:
                yield Opening((day + self.opens).astimezone(UTC), (day + self.closes).astimezone(UTC))


def parse(text: str) -> Window:
    parts = WINDOW.match(text)
    if parts is None:
        raise ValueError(ADVICE)
    days, opens, closes = _days(parts[1]), _clock(parts[2]), _clock(parts[3])
    if opens == closes:
        raise ValueError(f"The window {text} opens and closes at once. A whole day is 00:00-24:00")
    try:
        zone = ZoneInfo(parts[4] or "UTC")
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise ValueError(f"There is no time zone {parts[4]}. Name one such as Europe/Berlin or UTC") from None
    return Window(days, opens, closes if closes > opens else closes + timedelta(days=1), zone)


def next_opening(windows: Iterable[str], now: datetime) -> Opening | None:
    """Return the opening that contains `now`, or else the next one. Openings that overlap are joined.

    Return None if there are no windows, which means that any time is allowed.
    """
    openings = sorted(each for text in windows for each in parse(text).openings(now) if each.end > now)
    if not openings:
        return None
    start, end = openings[0]
    for later in openings:
        if later.start <= end:
            end = max(end, later.end)
    return Opening(start, end)


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for span in text.lower().split(","):
        ends = [_DAYS.index(name) for name in span.strip().split("-")]
        days.update((ends[0] + offset) % 7 for offset in range((ends[-1] - ends[0]) % 7 + 1))
    return frozenset(days)


def _clock(text: str) -> timedelta:
    hours, minutes = text.split(":")
    return timedelta(hours=int(hours), minutes=int(minutes))
