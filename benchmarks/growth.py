"""Reports many pieces of work, each of which was timed at a usual size and at ten times that."""

import math
import sys
from statistics import median
from typing import NamedTuple

from benchmarks.measure import Row

# Work that grows faster than its input. The margin is for noise, and for sorting.
MOST_GROWTH = 15
NAMED = 3


class Cost(NamedTuple):
    cpu_seconds: float
    # Of a request.
    queries: int | None = None
    reply_bytes: int | None = None
    # Of a command, from its start to its exit.
    seconds: float | None = None

    def __str__(self):
        cpu = f"{1000 * self.cpu_seconds:6,.0f} ms"
        if self.queries is None:
            return f"{cpu} in {self.seconds:5.1f} s"
        return f"{cpu} {self.queries:4,} queries {self.reply_bytes / 1000:6,.0f} KB"


class Pair(NamedTuple):
    usual: Cost
    large: Cost

    @classmethod
    def of(cls, rounds):
        """Return the median cost at each size, given a pair of costs for each round."""
        return cls(*(sorted(costs)[(len(costs) - 1) // 2] for costs in zip(*rounds, strict=True)))

    @property
    def growth(self):
        return self.large.cpu_seconds / self.usual.cpu_seconds

    def __str__(self):
        usual, large = (1000 * each.cpu_seconds for each in self)
        return f"{usual:,.0f} and {large:,.0f} ms of CPU, {self.growth:.2f} times"


def print_all(title, pairs):
    """Print a line for each piece of work, the slowest first."""
    print(f"\n{title}: CPU at the usual size | at ten times that | growth", file=sys.stderr)
    for label in _slowest_first(pairs):
        pair = pairs[label]
        print(f"{pair.usual} | {pair.large} | {pair.growth:5.1f}  {label}", file=sys.stderr)


def summary(work, pairs):
    """Return a row with the median and the 95th percentile at each size, and the slowest by name."""
    sizes = [sorted(1000 * cost.cpu_seconds for cost in costs) for costs in zip(*pairs.values(), strict=True)]
    middle = " and ".join(f"{median(each):,.0f}" for each in sizes)
    high = " and ".join(f"{each[math.ceil(0.95 * len(each)) - 1]:,.0f}" for each in sizes)
    slowest = ", ".join(
        f"`{label}` {1000 * pairs[label].large.cpu_seconds:,.0f} ms"
        for label in _slowest_first(pairs)[:NAMED]
    )
    steepest = max(pair.growth for pair in pairs.values())
    return Row(
        f"{len(pairs)} {work}",
        f"median {middle} ms of CPU, 95th percentile {high} ms. Slowest: {slowest}. "
        f"None grows more than {steepest:.1f} times",
        f"none grows more than {MOST_GROWTH} times",
        steepest <= MOST_GROWTH,
    )


def _slowest_first(pairs):
    return sorted(pairs, key=lambda label: -pairs[label].large.cpu_seconds)
