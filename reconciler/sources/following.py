"""Follows the changes to one kind indefinitely, by one watch after another."""

import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from reconciler.model.decode import MALFORMED, Undecodable
from reconciler.model.history import Position
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import BadReply, ClusterError
from reconciler.sources.watch import can_resume, events, newest_version

# The least time between the starts of two watches, in case something ends each of them at once.
LEAST_PAUSE_SECONDS = 0.5


class Change(NamedTuple):
    item: Object
    deleted: bool


class Progress(NamedTuple):
    position: Position
    change: Change | None = None
    # If set, the changes between this time and the position's were missed, and cannot be replayed.
    unknown_since: datetime | None = None
    # The server has just accepted a watch.
    opened: bool = False


def follow(
    connection: Connection,
    kind: Kind,
    position: Position | None,
    stop: threading.Event,
    seconds: Callable[[], int],
    **query: Query,
) -> Iterator[Progress]:
    """Yield every change after `position`, or from now on if it is None. Also yield when a watch opens.

    Raise ClusterError when a watch fails. Call again with the last position, and nothing is missed. `seconds`
    gives the length of each watch. The next watch reuses the same connection.
    """
    try:
        newest = newest_version(connection, kind, "v1")
        if position is None or not can_resume(position.version, newest):
            since = position.heard_at if position else None
            position = Position(newest, datetime.now(UTC))
            yield Progress(position, unknown_since=since)
        while not stop.is_set():
            began = time.monotonic()
            try:
                for event in events(connection, kind, "v1", position.version, seconds(), **query):
                    if event is None:
                        yield Progress(position, opened=True)
                    else:
                        position = Position(event.version, datetime.now(UTC))
                        yield Progress(position, Change(event.item, event.deleted) if event.item else None)
            except ClusterError as error:
                if error.status != 410:
                    raise
                since = position.heard_at
                position = Position(newest_version(connection, kind, "v1"), datetime.now(UTC))
                yield Progress(position, unknown_since=since)
            stop.wait(began + LEAST_PAUSE_SECONDS - time.monotonic())
    except (Undecodable, *MALFORMED) as error:
        raise BadReply(f"a watch of {kind.key} could not be decoded: {error}") from None
