"""The watches on one cluster. Their threads wait on the network, and leave what they see for a reaction."""

import logging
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
from reconciler.model.kinds import Kind
from reconciler.sources import live
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError
from reconciler.sources.following import Change, Position, Progress, follow

# With the field selector of each.
KINDS = {kinds.VOLUME: None, kinds.CLAIM: None, kinds.NAMESPACE: "status.phase=Terminating"}
# With more than this waiting, the watches pause until the reactions have caught up.
MOST_WAITING = 10_000
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10
# Asking again more often would only fill the cluster's audit log.
PAUSE_AFTER_REFUSAL_SECONDS = 120
# A watch that had worked for this long when it broke off was cut by something on the way.
HEALTHY_SECONDS = 2

logger = logging.getLogger(__name__)


@dataclass
class Batch:
    """What the watches saw since the last reaction, and how they stand."""

    changes: list[Change] = field(default_factory=list)
    gaps: list[tuple[datetime, datetime]] = field(default_factory=list)
    # A watch has begun from the present, so only a read can tell what came before.
    began_anew: bool = False
    positions: dict[str, Position] = field(default_factory=dict)
    working_since: datetime | None = None
    error: str = ""


class Streams:
    def __init__(
        self, cluster: Cluster, positions: dict[str, Position], react_soon: Callable[["Streams"], object]
    ) -> None:
        """`react_soon` must have `take` called until that returns None. It is not called again before."""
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
        """Return what is waiting for a reaction."""
        with self._lock:
            batch, self._batch = None if self.stopped.is_set() else self._batch, None
            if batch:
                batch.positions, batch.working_since = dict(self._positions), self._working_since
                batch.error = max(self._errors.values(), default="")
            self._reacting = batch is not None
            self._lock.notify_all()
            return batch

    def settled_positions(self) -> dict[str, Position] | None:
        """Return the positions, unless some event before them still waits for its reaction."""
        with self._lock:
            return None if self._reacting or self.stopped.is_set() else dict(self._positions)

    def _keep_following(self, kind: Kind) -> None:
        failures = 0
        while not self.stopped.is_set():
            began, opened = time.monotonic(), False
            try:
                connection, position = self._connected(), self._positions.get(kind.key)
                for progress in follow(connection, kind, position, self.stopped, fieldSelector=KINDS[kind]):
                    if self.stopped.is_set():
                        return
                    opened |= progress.opened
                    self._advance(kind, progress)
            except Exception as error:
                failures = 0 if opened and time.monotonic() - began > HEALTHY_SECONDS else failures + 1
                self._fail(kind, error, failures)

    def _connected(self) -> Connection:
        """After any failure the address may lead to another cluster, whose events must not count."""
        with self._connecting:
            connection = self._connection = self._connection or connections.connect(self.cluster)
        if self.cluster.identity and live.cluster_identity(connection) != self.cluster.identity:
            raise connections.WrongCluster("The credentials now lead to a different cluster.")
        return connection

    def _advance(self, kind: Kind, progress: Progress) -> None:
        with self._lock:
            is_new = kind.key not in self._positions
            self._positions[kind.key] = progress.position
            if progress.change:
                self._waiting().changes.append(progress.change)
            if is_new or progress.unknown_since:
                self._waiting().began_anew = True
            if progress.unknown_since and kind != kinds.NAMESPACE:
                self._waiting().gaps.append((progress.unknown_since, progress.position.heard_at))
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
            # A kubeconfig on the server may have been mended since it was read.
            self._connection = None
        # Even a refusal is tried again soon at first: an API server that is starting has no roles yet.
        longest = LONGEST_PAUSE_SECONDS if error.passing else PAUSE_AFTER_REFUSAL_SECONDS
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
        """Return the batch that is being collected, and see that it gets a reaction."""
        self._batch = self._batch or Batch()
        if not self._reacting and not self.stopped.is_set():
            self._reacting = True
            self._react_soon(self)
        return self._batch
