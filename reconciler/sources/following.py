"""Follows one kind of a cluster without end, by one watch after another."""

import random
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from reconciler.model.decode import MALFORMED, Undecodable
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import BadReply, ClusterError
from reconciler.sources.watch import events, newest_version

# Under the minute after which many proxies and NATs drop an idle connection, some without a word. The next
# watch goes over the same connection, and the server sends a bookmark just before each one ends.
WATCH_SECONDS = (40, 55)
# Between the starts of two watches, in case something ends each of them at once.
LEAST_PAUSE_SECONDS = 0.5


class Position(msgspec.Struct, frozen=True):
    """How far a kind has been followed. It is stored."""

    version: str
    # When the server last showed that the watch was current.
    heard_at: datetime


class Change(NamedTuple):
    item: Object
    deleted: bool


class Progress(NamedTuple):
    position: Position
    change: Change | None = None
    # What happened between this time and the position's can no longer be learnt.
    unknown_since: datetime | None = None
    # The server has just accepted a watch.
    opened: bool = False


def follow(
    connection: Connection, kind: Kind, position: Position | None, stop: threading.Event, **query: Query
) -> Iterator[Progress]:
    """Yield every change after that position, or from now on, and the position whenever a watch opens.

    Raises ClusterError when a watch fails. Call it again with the last position, and nothing is missed.
    """
    unknown_since = None
    while not stop.is_set():
        began = time.monotonic()
        try:
            if position is None:
                position = Position(newest_version(connection, kind, "v1"), datetime.now(UTC))
                yield Progress(position, unknown_since=unknown_since)
            seconds = random.randint(*WATCH_SECONDS)
            for event in events(connection, kind, "v1", position.version, seconds, **query):
                if event is None:
                    yield Progress(position, opened=True)
                else:
                    position = Position(event.version, datetime.now(UTC))
                    yield Progress(position, Change(event.item, event.deleted) if event.item else None)
        except (Undecodable, *MALFORMED) as error:
            raise BadReply(f"a watch of {kind.key} could not be decoded: {error}") from None
        except ClusterError as error:
            if error.status != 410 or position is None:
                raise
            unknown_since = position.heard_at
            position = None
        stop.wait(began + LEAST_PAUSE_SECONDS - time.monotonic())
