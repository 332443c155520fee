"""Brings an earlier read up to date by short watches, so that only the changes are transferred.

Nothing proves that these watches have caught up, and the kinds are not read in order. So the result is only
for display: a remedy needs a read from `live.py`.
"""

import time
from collections.abc import Collection, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import msgspec

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.decode import MALFORMED, ListMeta, Undecodable, decode_item, decode_page
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object
from reconciler.model.packing import Cursor, Mirror, reusing
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import BadReply, ClusterError, Unreachable
from reconciler.sources.listing import Listing, list_kind, list_near
from reconciler.sources.live import read_snapshot

# The shortest watch that the API server accepts. All kinds are watched at once, so this is paid only once.
WATCH_SECONDS = 1
# A stream that was silent for this long before it closed is taken to have had no backlog.
QUIET_SECONDS = 0.5
MOST_ROUNDS = 10
# Our own limit, in case a proxy drops `timeoutSeconds` and so never ends a busy stream.
LONGEST_WATCH_SECONDS = 15
MOST_STREAMS = 32
# A kind with up to this many objects is listed. A watch needs its own connection, which costs both ends more.
MOST_LISTED = 10
# These kinds are watched even if they are small. Only a watch shows a deleted pod's or PV's last state, and
# the PVCs must be as fresh as the PVs.
_ALWAYS_WATCHED = (kinds.POD.key, kinds.VOLUME.key, kinds.CLAIM.key)
# Try several watches, since a busy API server may be slow to report a deletion that a list has shown.
MOST_REPLAYS = 3
# The API server sends a bookmark about two seconds before a watch ends, so a shorter one gets none.
REPLAY_SECONDS = 3


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Bookmark(msgspec.Struct):
    metadata: ListMeta


class _Failure(msgspec.Struct):
    code: int = 410


class Event(NamedTuple):
    version: str
    # None for a bookmark.
    item: Object | None
    deleted: bool


class _Changes:
    def __init__(self, resource_version: str) -> None:
        self.resource_version = resource_version
        # By UID. None stands for a deletion.
        self.latest: dict[str, Object | None] = {}
        self.departed: list[Pod | Volume] = []

    def applied_to(self, objects: list[Object]) -> list[Object]:
        if not self.latest:
            return objects
        kept = [item for item in objects if item.metadata.uid not in self.latest]
        return kept + [item for item in self.latest.values() if item is not None]


class _MustList(Exception):
    """The watch cannot give every change since the cursor."""


def list_all(connection: Connection, policy: Policy) -> Mirror:
    """Read the cluster with lists, in the safe order, and return a Mirror that `catch_up` can continue."""
    return catch_up(connection, policy, {}, {})


def catch_up(
    connection: Connection,
    policy: Policy,
    objects: dict[str, list[Object]],
    cursors: dict[str, Cursor],
    forbidden: Collection[str] = (),
    earlier: Snapshot | None = None,
) -> Mirror:
    """Return an updated Mirror, by watching the kinds that had many objects and listing the rest.

    It raises as `read_snapshot` does.
    """
    with ThreadPoolExecutor(MOST_STREAMS, "watch") as pool:
        reader = _Reader(pool, objects, cursors)
        snapshot = read_snapshot(
            connection,
            policy,
            forbidden=forbidden,
            earlier=earlier,
            fetch=reader.fetch,
            fetch_near=reader.fetch_near,
        )
    kept = {
        key: _as_stored(snapshot, items, objects.get(key, []), watched=key in reader.watched)
        for key, items in reader.objects.items()
    }
    snapshot = Snapshot(chain.from_iterable(kept.values()), snapshot.coverage)
    return Mirror(snapshot, kept, reader.cursors, reader.watched, reader.departed)


def claims_deleted_since(
    connection: Connection, version: str, expected: Collection[str] | None
) -> list[Claim] | None:
    """Return the last state of each PVC that was deleted after that resourceVersion, in order.

    It stops once it has seen the `expected` UIDs. If `expected` is None, it returns every deletion up to now,
    and raises ClusterError unless the server proves that there are no more.

    Return None if the server has forgotten the version, or allows no watch. Raise ClusterError for a failure
    where another try may succeed.
    """
    found = _replay(connection, kinds.CLAIM, version, expected)
    return None if found is None else [each for each in found if isinstance(each, Claim)]


def volumes_deleted_since(connection: Connection, version: str, expected: Collection[str]) -> list[Volume]:
    """Return the deleted PVs, as `claims_deleted_since` does for PVCs, but [] instead of None."""
    found = _replay(connection, kinds.VOLUME, version, expected) or []
    return [each for each in found if isinstance(each, Volume)]


def _replay(
    connection: Connection, kind: Kind, version: str, expected: Collection[str] | None
) -> list[Object] | None:
    """Return the objects deleted since `version`, by watching until an event or bookmark reaches the present.

    Silence does not prove that the watch has caught up.
    """
    deleted: dict[str, Object] = {}
    try:
        if not can_resume(version, newest := newest_version(connection, kind, "v1")):
            return None
        # Before Kubernetes 1.31, a quiet kind's watches stay at its last change while lists move on.
        cached = _cached_version(connection, kind)
        goal = newest if has_reached(cached, newest) else cached
        if goal != newest and expected is None:
            goal = _quiet_cache_version(connection, kind) or newest
        if has_reached(version, goal):
            return []
        for _ in range(MOST_REPLAYS):
            for event in filter(None, events(connection, kind, "v1", version, REPLAY_SECONDS)):
                version = event.version
                if event.deleted and event.item:
                    deleted[event.item.uid] = event.item
                if has_reached(version, goal) or (expected and all(uid in deleted for uid in expected)):
                    return list(deleted.values())
    except (Undecodable, *MALFORMED):
        return None
    except ClusterError as error:
        if error.passing:
            raise
        return None
    if expected is None:
        raise Unreachable(
            f"The API server did not replay the history of {kind.key} up to now, so standing purges wait."
        )
    return list(deleted.values())


def _cached_version(connection: Connection, kind: Kind) -> str:
    """Return the resourceVersion that the server's watch cache has reached. The list matches no object."""
    body = connection.get(kind.path("v1"), resourceVersion="0", fieldSelector="metadata.name=-")
    return decode_page(kind, "v1", body)[1].resource_version


def _quiet_cache_version(connection: Connection, kind: Kind) -> str:
    """Return how far the cache has come, or "" if it differs from a consistent list, as when it stalls."""
    listed = list_kind(connection, kind, "v1")
    cached, meta = decode_page(kind, "v1", connection.get(kind.path("v1"), resourceVersion="0"))
    ours, theirs = ({(e.uid, e.metadata.resource_version) for e in each} for each in (listed.objects, cached))
    return meta.resource_version if ours == theirs else ""


def _as_stored(
    snapshot: Snapshot, objects: list[Object], old: list[Object], *, watched: bool
) -> list[Object]:
    """Return one kind's objects for the Mirror, reusing the old instances of those that are unchanged."""
    if objects is not old and objects and type(objects[0]) is CustomResource:
        # Take the snapshot's copies, whose `words` are resolved. The hashes mean nothing to another process.
        objects = [snapshot.by_uid[item.uid] for item in objects]
    return reusing({each.uid: each for each in old}, objects) if old and not watched else objects


class _Reader:
    def __init__(
        self, pool: ThreadPoolExecutor, objects: dict[str, list[Object]], cursors: dict[str, Cursor]
    ) -> None:
        self._pool = pool
        self._old_objects = objects
        self._old_cursors = {
            key: cursor
            for key, cursor in cursors.items()
            if len(objects.get(key, ())) > (0 if key in _ALWAYS_WATCHED else MOST_LISTED)
        }
        self._watches: dict[str, Future[_Changes]] = {}
        self.objects: dict[str, list[Object]] = {}
        self.cursors: dict[str, Cursor] = {}
        self.watched: set[str] = set()
        self.departed: list[Pod | Volume] = []

    def fetch(self, connection: Connection, kind: Kind, api_version: str, namespace: str) -> Listing:
        listing = self._caught_up(connection, kind, api_version) or list_kind(connection, kind, api_version)
        return self._keep(kind, api_version, listing)

    def fetch_near(
        self, connection: Connection, kind: Kind, api_version: str, namespaces: frozenset[str]
    ) -> Listing:
        cursor = self._old_cursors.get(kind.key)
        covered = cursor and (cursor.namespaces is None or namespaces <= cursor.namespaces)
        listing = self._caught_up(connection, kind, api_version) if covered else None
        return self._keep(kind, api_version, listing or list_near(connection, kind, api_version, namespaces))

    def _keep(self, kind: Kind, api_version: str, listing: Listing) -> Listing:
        self.objects[kind.key] = listing.objects
        # With no version, a watch would start from now and miss what happened in between.
        if listing.resource_version not in ("", "0"):
            self.cursors[kind.key] = Cursor(kind, api_version, listing.resource_version, listing.namespaces)
        return listing

    def _caught_up(self, connection: Connection, kind: Kind, api_version: str) -> Listing | None:
        # Start all watches at the first fetch and no sooner, since by then the cluster has answered
        # discovery.
        if not self._watches:
            self._watches = {
                key: self._pool.submit(_follow, connection, cursor)
                for key, cursor in self._old_cursors.items()
            }
        cursor = self._old_cursors.get(kind.key)
        if cursor is None or cursor.api_version != api_version:
            return None
        try:
            changes = self._watches[kind.key].result()
        except (_MustList, ClusterError, Undecodable, *MALFORMED):
            # Fall back to a list. It works despite a 410 or a missing `watch` permission, and raises for
            # anything else.
            return None
        self.watched.add(kind.key)
        self.departed += changes.departed
        objects = changes.applied_to(self._old_objects.get(kind.key, []))
        return Listing(objects, changes.resource_version, cursor.namespaces)


def _follow(connection: Connection, cursor: Cursor) -> _Changes:
    changes = _Changes(cursor.resource_version)
    goal = ""
    for _ in range(MOST_ROUNDS):
        if _watch_once(connection, cursor, changes):
            return changes
        # A busy kind never falls silent, so follow it only as far as the cluster has come by now.
        goal = goal or newest_version(connection, cursor.kind, cursor.api_version)
        if has_reached(changes.resource_version, goal):
            return changes
    raise _MustList


def _watch_once(connection: Connection, cursor: Cursor, changes: _Changes) -> bool:
    """Add the events of one watch to `changes`. Return whether the stream was silent when it closed."""
    started = heard_at = time.monotonic()
    stream = events(connection, cursor.kind, cursor.api_version, changes.resource_version, WATCH_SECONDS)
    for version, item, deleted in filter(None, stream):
        changes.resource_version = version
        if item:
            changes.latest[item.uid] = None if deleted else item
            if deleted and isinstance(item, Pod | Volume):
                changes.departed.append(item)
            heard_at = time.monotonic()
        if time.monotonic() - started > LONGEST_WATCH_SECONDS:
            return False
    return time.monotonic() - heard_at >= QUIET_SECONDS


def events(
    connection: Connection,
    kind: Kind,
    api_version: str,
    version: str,
    seconds: int,
    namespace: str = "",
    /,
    **query: Query,
) -> Generator[Event | None, None, None]:
    """Yield None once the server has accepted a watch from that version, and then the watch's events.

    Raises ClusterError, with the status 410 if the server no longer has the changes since that version.
    """
    query |= {"resourceVersion": version, "allowWatchBookmarks": True, "timeoutSeconds": seconds}
    for line in connection.stream(kind.path(api_version, namespace), watch=True, **query):
        if not line:
            yield None
            continue
        event, item = msgspec.json.decode(line, type=_Event), None
        if event.type == "BOOKMARK":
            version = msgspec.json.decode(event.object, type=_Bookmark).metadata.resource_version
        elif event.type in ("ADDED", "MODIFIED", "DELETED"):
            item = decode_item(kind, api_version, event.object)
            version = item.metadata.resource_version
        else:
            # A 410 arrives as an ERROR event inside a 200 stream.
            status = msgspec.json.decode(event.object, type=_Failure).code
            raise connection.rejection(status, bytes(event.object))
        if not version:
            raise BadReply("an event of a watch has no resourceVersion")
        yield Event(version, item, event.type == "DELETED")


def newest_version(connection: Connection, kind: Kind, api_version: str, namespace: str = "") -> str:
    body = connection.get(kind.path(api_version, namespace), limit=1)
    return decode_page(kind, api_version, body)[1].resource_version


def can_resume(version: str, newest: str) -> bool:
    """Return whether a watch can resume from `version`.

    After etcd is restored from a backup, the version may be ahead of the newest, and the watch would stay
    silent.
    """
    return bool(version) and (version == newest or not has_reached(version, newest))


def has_reached(version: str, goal: str) -> bool:
    """Return whether `version` is at or past `goal`.

    Only numeric versions, as etcd's are, can be compared.
    """
    return version.isdecimal() and goal.isdecimal() and (len(version), version) >= (len(goal), goal)
