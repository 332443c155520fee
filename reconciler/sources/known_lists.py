"""Brings a long list of one namespace up to date by a watch, with proof that the watch has caught up.

A new list would show every change that was made before it was requested. These steps guarantee the same:

    1. Listing one object gives the cluster's newest resourceVersion, say 900.
    2. A watch from the earlier list's version, say 700, gives every later change, in order.
    3. An event or a bookmark at 900 or later shows that no change up to 900 is still to come.

Silence proves nothing, so without such an event the objects are listed after all. The proof takes a second or
two, which is why short lists are simply fetched again.
"""

import time
from contextlib import closing, suppress

from reconciler.model.decode import MALFORMED, Undecodable
from reconciler.model.kinds import Kind
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError
from reconciler.sources.listing import Listing, list_kind
from reconciler.sources.watch import can_resume, events, has_reached, newest_version

FEWEST_WATCHED = 100
# The API server sends a bookmark about two seconds before a watch ends, and none to a shorter watch.
WATCH_SECONDS = 3
# Before Kubernetes 1.31, or with an old etcd, bookmarks stay at the kind's last change, so the proof may
# never come. After a watch without proof, only plain lists are used for this long.
LISTS_ONLY_SECONDS = 300


class KnownLists:
    """Remembers a plan's long lists. `listed`, `current` and `last_seen` differ in how fresh they are."""

    def __init__(self) -> None:
        self._lists: dict[tuple[Kind, str], Listing] = {}
        self._lists_only_until = 0.0

    def remember(self, kind: Kind, namespace: str, listing: Listing) -> Listing:
        if len(listing.objects) >= FEWEST_WATCHED and listing.resource_version not in ("", "0"):
            self._lists[kind, namespace] = listing
        else:
            self._lists.pop((kind, namespace), None)
        return listing

    def knows(self, kind: Kind, namespace: str) -> bool:
        return (kind, namespace) in self._lists

    def would_watch(self, kind: Kind, namespace: str) -> bool:
        return self.knows(kind, namespace) and time.monotonic() >= self._lists_only_until

    def listed(self, connection: Connection, kind: Kind, api_version: str, namespace: str) -> Listing:
        """Return a new list."""
        return self.remember(kind, namespace, list_kind(connection, kind, api_version, namespace))

    def current(self, connection: Connection, kind: Kind, api_version: str, namespace: str) -> Listing:
        """Return the objects with every change that was made before this call, by a watch if possible."""
        if self.would_watch(kind, namespace) and (earlier := self._lists.get((kind, namespace))):
            # On any error, fall back to a list. It works despite an expired version or a missing `watch`
            # permission, and raises for anything else.
            with suppress(ClusterError, Undecodable, *MALFORMED):
                if listing := _caught_up(connection, kind, api_version, namespace, earlier):
                    return self.remember(kind, namespace, listing)
                self._lists_only_until = time.monotonic() + LISTS_ONLY_SECONDS
        return self.listed(connection, kind, api_version, namespace)

    def last_seen(self, connection: Connection, kind: Kind, api_version: str, namespace: str) -> Listing:
        """Return the objects as last seen, or else a new list. No write may rely on this alone."""
        return self._lists.get((kind, namespace)) or self.listed(connection, kind, api_version, namespace)


def _caught_up(
    connection: Connection, kind: Kind, api_version: str, namespace: str, earlier: Listing
) -> Listing | None:
    """Return the earlier list brought up to date, or None without proof that no change is missing."""
    version, goal = earlier.resource_version, newest_version(connection, kind, api_version, namespace)
    if version == goal:
        return earlier
    if not can_resume(version, goal):
        return None
    objects = {item.uid: item for item in earlier.objects}
    with closing(events(connection, kind, api_version, version, WATCH_SECONDS, namespace)) as stream:
        for version, item, deleted in filter(None, stream):
            if item and deleted:
                objects.pop(item.uid, None)
            elif item:
                objects[item.uid] = item
            if has_reached(version, goal):
                return Listing(sorted(objects.values(), key=lambda each: each.name), version)
    return None
