"""Keeps a worker's last read of each cluster in memory, so that its next need not decode or work out all.

What is kept is never wrong, whichever workers read the cluster in between. A shard is used only if the
database still has its digest, and a result only if the objects that it rests on are unchanged.
"""

import threading
import time
from typing import NamedTuple

from django.conf import settings

from reconciler.model.memo import Remembering
from reconciler.model.meta import Object

MOST_OBJECTS: int = settings.CACHED_OBJECTS
IDLE_SECONDS = 900

# The objects of each shard, by its kind and digest.
Decoded = dict[tuple[str, str], list[Object]]


class Kept(NamedTuple):
    shards: Decoded
    snapshot: Remembering


_entries: dict[int, tuple[Kept, float]] = {}
_lock = threading.Lock()


def take(cluster_id: int) -> Kept | None:
    """Remove the cluster's last read from the cache, and return it."""
    with _lock:
        return _entries.pop(cluster_id, (None,))[0]


def has_room(objects: int) -> bool:
    """Return whether a read of this many objects fits, once those of idle clusters are dropped.

    No other read is ever dropped. Clusters are read in rotation, so the oldest is the next one needed.
    """
    now = time.monotonic()
    with _lock:
        for idle in [pk for pk, (_, kept_at) in _entries.items() if now - kept_at > IDLE_SECONDS]:
            del _entries[idle]
        return objects + sum(len(kept.snapshot.objects) for kept, _ in _entries.values()) <= MOST_OBJECTS


def keep(cluster_id: int, kept: Kept) -> None:
    """Cache the read, unless the cache is full."""
    if has_room(len(kept.snapshot.objects)):
        with _lock:
            _entries[cluster_id] = kept, time.monotonic()
