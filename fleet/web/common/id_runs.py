"""Writes a set of ids as runs, such as `7-1006.1010`, so that a thousand of them fit in a URL.

Scattered ids would still outgrow a proxy's limit on headers. Their runs are kept in the user's session, and
the URL has only a key.
"""

import hashlib
import re
from collections.abc import Iterable
from itertools import groupby

from django.contrib.sessions.backends.base import SessionBase

from fleet.services.core.errors import Invalid
from fleet.services.plans.batch import MAX_BATCH

# The review page repeats the text in a link for each plan.
LONGEST_IN_URL = 200
MOST_KEPT = 20

_KEY_PREFIX = "kept-"
_RUN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def write(session: SessionBase, ids: Iterable[int]) -> str:
    groups = groupby(enumerate(sorted(set(ids))), lambda pair: pair[1] - pair[0])
    runs = ([pk for _, pk in group] for _, group in groups)
    text = ".".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    if len(text) <= LONGEST_IN_URL:
        return text
    key, kept = _KEY_PREFIX + hashlib.sha256(text.encode()).hexdigest()[:16], session.get("id_runs", [])
    if [key, text] not in kept:
        session["id_runs"] = [*kept, [key, text]][-MOST_KEPT:]
    return key


def read(session: SessionBase, text: str) -> list[int]:
    """Return the ids. More than a batch of them is refused before they are counted out."""
    if text.startswith(_KEY_PREFIX) and not (text := dict(session.get("id_runs", [])).get(text, "")):
        raise Invalid("This list of plans has expired, or was made in another login. Choose the plans again.")
    ids: list[int] = []
    for part in text.split("."):
        if (run := _RUN.fullmatch(part)) is None:
            raise Invalid("The list of plans in this address is damaged. Choose the plans again.")
        first, last = int(run[1]), int(run[2] or run[1])
        if len(ids) + last - first >= MAX_BATCH:
            raise Invalid(f"This address names too many plans. Choose at most {MAX_BATCH:,} at a time.")
        ids += range(first, last + 1)
    return ids
