"""Runs the watches on one cluster. Each thread waits on the network, and collects events for `reactions`."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from fleet.models import Cluster
from fleet.services.core import connections
from reconciler.model import kinds
from reconciler.model.history import Position
from reconciler.model.kinds import Kind
from reconciler.sources import live
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError, TimedOut
from reconciler.sources.following import Change, Progress, follow

# The kinds to watch, each with its field selector.
KINDS = {kinds.VOLUME: None, kinds.CLAIM: None, kinds.NAMESPACE: "status.phase=Terminating"}
# With more events than this waiting, the watches pause until the reactions have caught up.
MOST_WAITING = 10_000
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10
# The longest pause after a refusal, or in an outage of many minutes. Retrying more often would only fill logs
# and cost CPU.
PATIENT_PAUSE_SECONDS = 120
FAILURES_OF_A_LONG_OUTAGE = 60
# If a watch worked for this long before it broke, assume that a proxy cut it and that the cluster is fine.
HEALTHY_SECONDS = 2
# How long a watch lasts. Renewing them is most of what a quiet cluster costs.
WATCH_SECONDS = (100, 140)
# Used after a watch was cut. It is under the minute after which many proxies close an idle connection.
SHORTER_WATCH_SECONDS = (40, 55)
# Used after a watch died silently, because such a watch misses events until it times out.
SHORTEST_WATCH_SECONDS = (8, 12)
SHORTENED_FOR_SECONDS = 3600

logger = logging.getLogger(__name__)


@dataclass
class Batch:
    """The events that the watches saw since the last reaction, with the watches' positions and health."""

    changes: list[Change] = field(default_factory=list)
    # By kind, the start and the end of a period whose events are lost.
    gaps: dict[Kind, tuple[datetime, datetime]] = field(default_factory=dict)
    positions: dict[str, Position] = field(default_factory=dict)
    working_since: datetime | None = None
    error: str = ""


class _Length:
    """Chooses how long the watches of one kind last."""

    def __init__(self) -> None:
        self._cut_at = self._silenced_at = -math.inf

    def seconds(self) -> int:
        since = time.monotonic() - SHORTENED_FOR_SECONDS
        if self._silenced_at > since:
            return random.randint(*SHORTEST_WATCH_SECONDS)
        return random.randint(*(SHORTER_WATCH_SECONDS if self._cut_at > since else WATCH_SECONDS))

    def broke_off(self, error: Exception) -> None:
        if isinstance(error, TimedOut):
            self._silenced_at = time.monotonic()
        else:
            self._cut_at = time.monotonic()


class Streams:
    def __init__(
        self, cluster: Cluster, positions: dict[str, Position], react_soon: Callable[["Streams"], object]
    ) -> None:
        """Prepare the watches, which `start` then starts.

        `react_soon` is called when a batch is waiting. It must arrange for `take` to be called repeatedly
        until that returns None, and it is not called again before then.
        """
        self.cluster, self.stopped = cluster, threading.Event()
        self._react_soon, self._positions = react_soon, positions
        self._lock, self._connecting = threading.Condition(), threading.Lock()
        self._connection: Connection | None = None
        self._batch: Batch | None = None
        self._reacting = False
        # By kind: why its watch fails, or an empty string if it works.
        self._errors: dict[str, str] = {}
        self._working_since: datetime | None = None

    def start(self) -> None:
        for kind in KINDS:
            name = f"watch-{self.cluster.pk}-{kind.key}"
            threading.Thread(target=self._keep_following, args=[kind], name=name, daemon=True).start()

    def take(self) -> Batch | None:
        """Remove and return the batch that is waiting for a reaction, or None if there is none."""
        with self._lock:
            batch, self._batch = None if self.stopped.is_set() else self._batch, None
            if batch:
                batch.positions, batch.working_since = dict(self._positions), self._working_since
                batch.error = max(self._errors.values(), default="")
            self._reacting = batch is not None
            self._lock.notify_all()
            return batch

    def settled_positions(self) -> dict[str, Position] | None:
        """Return the watches' positions, or None if they have stopped or have unhandled events."""
        with self._lock:
            return None if self._reacting or self.stopped.is_set() else dict(self._positions)

    def _keep_following(self, kind: Kind) -> None:
        failures, length = 0, _Length()
        while not self.stopped.is_set():
            began, opened = time.monotonic(), False
            try:
                connection, at = self._connected(), self._positions.get(kind.key)
                for progress in follow(
                    connection, kind, at, self.stopped, length.seconds, fieldSelector=KINDS[kind]
                ):
                    if self.stopped.is_set():
                        return
                    opened |= progress.opened
                    self._advance(kind, progress)
            except Exception as error:
                failures = 0 if opened and time.monotonic() - began > HEALTHY_SECONDS else failures + 1
                if opened:
                    length.broke_off(error)
                self._fail(kind, error, failures)

    def _connected(self) -> Connection:
        """Return a connection, after checking that it still leads to the same cluster.

        After any failure the address may lead to another cluster, whose events must not be used.
        """
        with self._connecting:
            connection = self._connection = self._connection or connections.connect(self.cluster)
        if self.cluster.identity and live.cluster_identity(connection) != self.cluster.identity:
            raise connections.WrongCluster("The credentials now lead to a different cluster.")
        return connection

    def _advance(self, kind: Kind, progress: Progress) -> None:
        with self._lock:
            self._positions[kind.key] = progress.position
            if progress.change:
                self._waiting().changes.append(progress.change)
            # No history of namespaces is kept.
            if (since := progress.unknown_since) and kind != kinds.NAMESPACE:
                gaps = self._waiting().gaps
                gaps[kind] = gaps[kind][0] if kind in gaps else since, progress.position.heard_at
            if progress.opened:
                self._set_error(kind, "")
            while self._batch and len(self._batch.changes) > MOST_WAITING and not self.stopped.is_set():
                self._lock.wait(1)

    def _fail(self, kind: Kind, error: Exception, failures: int) -> None:
        if not isinstance(error, ClusterError):
            logger.error("A watch failed unexpectedly", exc_info=error, extra={"cluster": self.cluster.name})
            error = ClusterError(f"Fleetkeeper failed with {type(error).__name__}. Its log has more.")
        if failures:
            with self._lock:
                self._set_error(kind, f"The watch on {kind.key} failed: {error}")
        if not error.passing:
            # Reconnect, because someone may have fixed the kubeconfig file on the server since it was loaded.
            self._connection = None
        # Even a refusal is retried soon at first, because an API server that is starting has no RBAC roles
        # yet.
        passing = error.passing and failures < FAILURES_OF_A_LONG_OUTAGE
        longest = LONGEST_PAUSE_SECONDS if passing else PATIENT_PAUSE_SECONDS
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(failures, 10), longest) * random.uniform(0.5, 1)
        self.stopped.wait(max(pause, min(error.retry_after, longest)))

    def _set_error(self, kind: Kind, error: str) -> None:
        if self._errors.get(kind.key) != error:
            self._errors[kind.key] = error
            working = len(self._errors) == len(KINDS) and not any(self._errors.values())
            self._working_since = timezone.now() if working else None
            if working or error:
                self._waiting()

    def _waiting(self) -> Batch:
        """Return the batch that is being collected, and make sure that a reaction is scheduled for it."""
        self._batch = self._batch or Batch()
        if not self._reacting and not self.stopped.is_set():
            self._reacting = True
            self._react_soon(self)
        return self._batch
