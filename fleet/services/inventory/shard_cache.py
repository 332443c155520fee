"""Caches the decoded snapshot shards of a worker's last reads, since decoding is half of a read by watch.

Shards are keyed by a digest of their content, so an entry can never be stale. At worst it goes unused.
"""

import threading
import time
from typing import NamedTuple

from reconciler.model.meta import Object

# About 300 MB.
MOST_OBJECTS = 100_000
IDLE_SECONDS = 900

# By kind and digest.
Decoded = dict[tuple[str, str], list[Object]]


class _Entry(NamedTuple):
    shards: Decoded
    size: int
    kept_at: float


_entries: dict[int, _Entry] = {}
_lock = threading.Lock()


def take(cluster_id: int) -> Decoded:
    with _lock:
        entry = _entries.pop(cluster_id, None)
    return entry.shards if entry else {}


def keep(cluster_id: int, shards: Decoded) -> None:
    """Cache the cluster's shards, unless the cache is full.

    Only idle entries are evicted. Clusters are read in rotation, so the oldest entry is the next one needed.
    """
    size, now = sum(map(len, shards.values())), time.monotonic()
    with _lock:
        for idle in [pk for pk, entry in _entries.items() if now - entry.kept_at > IDLE_SECONDS]:
            del _entries[idle]
        if size + sum(entry.size for entry in _entries.values()) <= MOST_OBJECTS:
            _entries[cluster_id] = _Entry(shards, size, now)
