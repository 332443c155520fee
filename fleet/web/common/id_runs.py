"""Writes a set of ids as runs, such as `7-1006.1010`, so that a thousand of them fit in a URL."""

import re
from collections.abc import Iterable
from itertools import groupby

from fleet.services.core.errors import Invalid
from fleet.services.plans.batch import MAX_BATCH

_RUN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def write(ids: Iterable[int]) -> str:
    groups = groupby(enumerate(sorted(set(ids))), lambda pair: pair[1] - pair[0])
    runs = ([pk for _, pk in group] for _, group in groups)
    return ".".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def read(text: str) -> list[int]:
    """Return the ids. More than a batch of them is refused before they are counted out."""
    ids: list[int] = []
    for part in text.split("."):
        if (run := _RUN.fullmatch(part)) is None:
            raise Invalid("The list of plans in this address is damaged. Choose the plans again.")
        first, last = int(run[1]), int(run[2] or run[1])
        if len(ids) + last - first >= MAX_BATCH:
            raise Invalid(f"This address names too many plans. Choose at most {MAX_BATCH:,} at a time.")
        ids += range(first, last + 1)
    return ids
