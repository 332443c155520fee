"""Keeps a watch on every cluster that no other worker watches (safety rule 10).

All of a worker's leases have the same token, so that one SQL statement renews them. When a worker dies and
its leases expire, another worker takes its clusters and resumes from the stored resourceVersions.
"""

import logging
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from django.db import DatabaseError, InterfaceError, close_old_connections, connection, transaction
from django.db.models import F, QuerySet

from fleet.models import Cluster, Watch
from fleet.services.core import leases, rows
from fleet.services.core.leases import Lease, LeaseLost, Terms
from fleet.services.inventory import watches
from fleet.services.loop.watching import reactions
from fleet.services.loop.watching.streams import Streams

LEASE = Terms(seconds=15, renew_seconds=4)
TICK_SECONDS = 1.0
# How often a quiet cluster's positions are saved. Every reaction saves them too.
SAVE_POSITIONS_SECONDS = 60
# This makes workers that start together share the clusters, and keeps a tick shorter than the lease.
MOST_TAKEN_IN_A_TICK = 25
# The limit for one worker. Each cluster takes three threads and three sockets.
MOST_CLUSTERS = 1200
REACTIONS_AT_ONCE = 8
# A change to any of these starts the cluster's watches again.
_ROUTE = ("pk", "name", "identity", "source", "encrypted_kubeconfig", "kubeconfig_path", "context")

logger = logging.getLogger(__name__)


class Watcher:
    def __init__(self) -> None:
        self._token, self._stopping = secrets.token_hex(16), threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._pool = ThreadPoolExecutor(REACTIONS_AT_ONCE, "reaction")
        self._streams: dict[int, Streams] = {}
        self._renewed_at = self._saved_at = 0.0

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Stop watching, and let another worker take the clusters at once."""
        self._stopping.set()
        self._thread.join()
        self._pool.shutdown(cancel_futures=True)

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            pause = TICK_SECONDS
            try:
                self._tick()
            except (DatabaseError, InterfaceError) as error:
                logger.warning("The watches cannot use the database: %s", error)
                connection.close()
            except Exception:
                logger.exception("The watches could not be looked after")
        with suppress(DatabaseError, InterfaceError):
            self._save_positions(list(self._streams.values()))
            self._ours().update(lease_token="", lease_until=None, working_since=None)
        for streams in self._streams.values():
            streams.stopped.set()
        connection.close()

    def _tick(self) -> None:
        now = time.monotonic()
        if self._take_more() or now - self._renewed_at >= LEASE.renew_seconds:
            if self._streams:
                self._ours().update(lease_until=LEASE.end())
            self._follow_leases()
            self._renewed_at = now
        if now - self._saved_at >= SAVE_POSITIONS_SECONDS:
            self._save_positions(list(self._streams.values()))
            self._saved_at = now

    def _ours(self) -> QuerySet[Watch]:
        return Watch.objects.filter(lease_token=self._token)

    def _take_more(self) -> bool:
        """Take clusters that nobody watches, and return whether there were any."""
        room = min(MOST_TAKEN_IN_A_TICK, max(MOST_CLUSTERS - len(self._streams), 0))
        free = Watch.objects.filter(leases.unheld()).exclude(lease_token=self._token)
        wanted = list(free.values_list("pk", flat=True)[:room])
        for pk in wanted:
            # If we watched this cluster before and lost it, the positions that the other worker stored are
            # newer.
            if stale := self._streams.pop(pk, None):
                stale.stopped.set()
        taken = {"lease_token": self._token, "lease_until": LEASE.end(), "working_since": None, "error": ""}
        return bool(wanted and free.filter(pk__in=wanted).update(**taken))

    def _follow_leases(self) -> None:
        """Start and stop watches to match this worker's leases and the clusters' current credentials."""
        # Skip a cluster whose identity was reset. The next read tells whether it is still the same cluster.
        known = self._ours().filter(identity=F("cluster__identity"))
        ours = Cluster.objects.filter(pk__in=known.values("pk")).order_by()
        routes = {route[0]: route for route in ours.values_list(*_ROUTE)}
        for pk, streams in list(self._streams.items()):
            unchanged = routes.get(pk) == tuple(getattr(streams.cluster, name) for name in _ROUTE)
            if streams.stopped.is_set() or not unchanged:
                self._save_positions([streams])
                self._streams.pop(pk).stopped.set()
        for batch in rows.batches([pk for pk in routes if pk not in self._streams]):
            for watch in known.filter(pk__in=batch).select_related("cluster"):
                positions = watches.positions_of(watch)
                streams = self._streams[watch.pk] = Streams(watch.cluster, positions, self._react_soon)
                try:
                    streams.start()
                except RuntimeError:
                    # The process may have run out of threads. The next lease renewal tries again.
                    streams.stopped.set()
                    raise

    def _save_positions(self, watched: list[Streams]) -> None:
        if not watched:
            return
        with transaction.atomic():
            # Locked first, so that no reaction saves newer positions meanwhile.
            ours = set(self._ours().select_for_update().values_list("pk", flat=True))
            saved = [
                Watch(pk=each.cluster.pk, positions=msgspec.to_builtins(at))
                for each in watched
                if each.cluster.pk in ours and (at := each.settled_positions())
            ]
            rows.upsert(Watch, saved, ["cluster"], ["positions"])

    def _react_soon(self, streams: Streams) -> None:
        try:
            self._pool.submit(self._react, streams)
        except RuntimeError:
            # The worker is ending.
            streams.stopped.set()

    def _react(self, streams: Streams) -> None:
        """React to one batch and then requeue, so that a busy cluster does not starve the others.

        After a failure the watches restart from the stored positions, so no event is lost.
        """
        cluster = streams.cluster
        if (batch := streams.take()) is None:
            return
        try:
            close_old_connections()
            reactions.react(Lease(Watch, cluster.pk, self._token, LEASE), cluster.identity, batch)
        except Exception as error:
            streams.stopped.set()
            if not isinstance(error, LeaseLost | Cluster.DoesNotExist):
                logger.exception("A watch's events could not be handled", extra={"cluster": cluster.name})
        finally:
            close_old_connections()
        self._react_soon(streams)
