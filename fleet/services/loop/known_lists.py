"""Keeps the long lists that a plan has seen from one of its turns to the next, in this worker's memory.

They only save traffic. A worker that lacks them makes the lists again.
"""

import threading
import time

from fleet.models import Plan
from fleet.services.inventory import snapshots
from reconciler.sources.known_lists import KnownLists

# Another worker may end the plan, and this one then never hears of it.
KEPT_SECONDS = 600

_kept: dict[tuple[int, str], tuple[float, KnownLists]] = {}
_lock = threading.Lock()


def take(plan: Plan) -> KnownLists:
    """Return the lists of the plan's last turn here. A quarantine starts from the stored read's pods."""
    with _lock:
        now = time.monotonic()
        for key in [key for key, (until, _) in _kept.items() if until < now]:
            del _kept[key]
        if kept := _kept.pop((plan.pk, plan.digest), None):
            return kept[1]
    return snapshots.known_pods(plan.cluster, [plan.namespace] if plan.traits.confined else [])


def keep(plan: Plan, lists: KnownLists) -> None:
    with _lock:
        _kept[plan.pk, plan.digest] = time.monotonic() + KEPT_SECONDS, lists
