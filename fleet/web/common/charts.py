"""Thirty days as bars. The server works out the shapes, since the page allows no script to draw them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from django.utils import timezone

from fleet.models import Cluster, User
from fleet.services.reports import trends
from reconciler.model.quantity import format_bytes

DAYS = 30
BAR_PITCH = 10
HEIGHT = 100


@dataclass(frozen=True)
class Bar:
    day: date
    x: int
    height: int
    # Empty for a day on which nothing was read, which is not the same as zero.
    text: str

    @property
    def y(self) -> int:
        return HEIGHT - self.height


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[Bar]
    peak: str
    change: str

    @property
    def today(self) -> Bar:
        return self.bars[-1]


def trend_charts(user: User, cluster: Cluster | None = None) -> list[Chart]:
    days = trends.daily(user, DAYS, cluster)
    if not days:
        return []
    return [
        chart("Blocked replicas", {day.day: day.blocked_replicas for day in days}, "{:,}".format),
        chart("Open findings", {day.day: day.findings for day in days}, "{:,}".format),
        chart("Storage to reclaim", {day.day: day.bytes for day in days}, format_bytes),
    ]


def chart(title: str, values: dict[date, int], write: Callable[[int], str]) -> Chart:
    today = timezone.now().date()
    peak = max(values.values())
    bars = []
    for index in range(DAYS):
        day = today - timedelta(days=DAYS - 1 - index)
        value = values.get(day)
        height = max(round(HEIGHT * value / peak), 4) if value else 2
        bars.append(Bar(day, index * BAR_PITCH, height, "" if value is None else write(value)))
    first, last = min(values), max(values)
    change = values[last] - values[first]
    trend = f"{'Up' if change > 0 else 'Down'} {write(abs(change))}" if change else "No change"
    return Chart(
        title,
        bars,
        write(peak),
        f"{trend} since {first.day} {first:%b}" if first < last else "One day so far",
    )
