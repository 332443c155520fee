"""Bar charts of the last 30 days. The server computes the bars, so the pages need no chart script."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta

from django.utils import timezone

from fleet.services.reports import shares, trends
from fleet.services.reports.safety import DAYS, Flow, Safety
from reconciler.model.phrases import count
from reconciler.model.quantity import format_bytes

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
    # Says what a full bar stands for.
    scale: str
    # The large figure, and the note beside it.
    value: str
    change: str
    tone: str = ""


def trend_charts(days: list[trends.Day], *, read_in_full: bool) -> list[Chart]:
    """Return the charts of findings.

    Only a recent, complete read proves a zero. Without one, a chart that would end at zero is left out.
    """
    if not days:
        return []
    levels: list[tuple[str, dict[date, int], Callable[[int], str]]] = [
        ("Blocked replicas", {day.day: day.blocked_replicas for day in days}, "{:,}".format),
        ("Open findings", {day.day: day.findings for day in days}, "{:,}".format),
        ("Storage to reclaim", {day.day: day.bytes for day in days}, format_bytes),
    ]
    return [
        chart(title, values, write) for title, values, write in levels if read_in_full or values[days[-1].day]
    ]


def safety_charts(safety: Safety, days: list[trends.Day]) -> list[Chart]:
    percents = {d.day: shares.percent_of(d.protected_bytes, d.bound_bytes) for d in days if d.bound_bytes}
    found = []
    if percents:
        share = chart(
            "Data protected", percents, "{}%".format, top=100, write_change=lambda n: count(n, "point")
        )
        found.append(replace(share, tone="ok"))
    if percents or safety.share.bytes or safety.rescued.volumes or safety.lost.volumes:
        back = f", {format_bytes(safety.restored_bytes)} restored" if safety.restored_bytes else ""
        found.append(_flow_chart("Data rescued in 30 days", safety.rescued, days, "ok", back))
        found.append(_flow_chart("Data lost in 30 days", safety.lost, days, "danger"))
    return found


def _flow_chart(title: str, flow: Flow, days: list[trends.Day], tone: str, more: str = "") -> Chart:
    """Return a chart of what happened on each day. Its large figure is the sum of its bars."""
    read = [day.day for day in days] or [timezone.now().date()]
    bars = chart(title, dict.fromkeys(read, 0) | flow.bytes_by_day, format_bytes)
    note = f"{count(flow.volumes, 'PV')}{more}"
    return replace(bars, value=format_bytes(flow.bytes), change=note, tone=tone if flow.volumes else "")


def chart(
    title: str,
    values: dict[date, int],
    write: Callable[[int], str],
    top: int = 0,
    write_change: Callable[[int], str] | None = None,
) -> Chart:
    """Return a chart of a level on each day. `top` is the value of a full bar, by default the largest."""
    today = timezone.now().date()
    peak = top or max(values.values())
    bars = []
    for index in range(DAYS):
        day = today - timedelta(days=DAYS - 1 - index)
        value = values.get(day)
        height = max(round(HEIGHT * value / peak), 4) if value else 2
        bars.append(Bar(day, index * BAR_PITCH, height, "" if value is None else write(value)))
    first, last = min(values), max(values)
    change = values[last] - values[first]
    trend = (
        f"{'Up' if change > 0 else 'Down'} {(write_change or write)(abs(change))}" if change else "No change"
    )
    return Chart(
        title,
        bars,
        f"Out of {write(top)}" if top else f"Peak {write(peak)}",
        bars[-1].text or "Not read today",
        f"{trend} since {first.day} {first:%b}" if first < last else "First day of data",
    )
