"""A worker's hold on a cluster or a plan, which runs out by itself if the worker dies (safety rule 10)."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from django.db import DatabaseError, InterfaceError, connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models.leased import Leased

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker has it now, or it has ended or been removed."""


@dataclass(frozen=True)
class Terms:
    seconds: float
    renew_seconds: float
    # After this it is no longer renewed, so that a worker which is wedged but alive loses it too.
    longest_seconds: float = math.inf

    def end(self) -> datetime:
        return timezone.now() + timedelta(seconds=self.seconds)


def unheld() -> Q:
    return Q(lease_until=None) | Q(lease_until__lt=timezone.now())


def unsent(drained_to: datetime | None) -> Q:
    """No message is on its way: none was sent, or the queue has been drained past it."""
    return Q(woken_at=None) | Q(woken_at__lt=drained_to) if drained_to else Q(woken_at=None)


def wake(due: QuerySet[Any], pk: int, send: Callable[[int], bool]) -> bool:
    """False if the broker is down. The row is marked first, so that of two beats only one sends."""
    if due.filter(pk=pk).update(woken_at=timezone.now()) and not send(pk):
        due.model.objects.filter(pk=pk).update(woken_at=None)
        return False
    return True


@dataclass(frozen=True)
class Lease:
    model: type[Leased]
    pk: int
    token: str
    terms: Terms

    @classmethod
    def claim(cls, rows: QuerySet[Any], pk: int, terms: Terms, **fields: object) -> Self | None:
        """None if another worker has the row, or it is not among `rows`."""
        token, free = secrets.token_hex(16), rows.filter(unheld(), pk=pk)
        if free.update(lease_token=token, lease_until=terms.end(), woken_at=None, **fields):
            return cls(rows.model, pk, token, terms)
        return None

    def hold(self, **fields: object) -> None:
        """Renews it and sets the fields. First in a transaction, that locks the row until its end."""
        if not self._update(lease_until=self.terms.end(), **fields):
            raise LeaseLost

    def release(self, **fields: object) -> None:
        """Does nothing if it has been lost."""
        self._update(lease_token="", lease_until=None, **fields)

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Holds it from a thread while the block runs."""
        done, deadline = threading.Event(), time.monotonic() + self.terms.longest_seconds

        def keep() -> None:
            while not done.wait(self.terms.renew_seconds) and time.monotonic() < deadline:
                try:
                    self.hold()
                except LeaseLost:
                    return
                except (DatabaseError, InterfaceError) as error:
                    logger.warning("A lease could not be renewed: %s", error)
                finally:
                    connection.close()

        thread = threading.Thread(target=keep, name="lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _update(self, **fields: object) -> int:
        return self.model._default_manager.filter(pk=self.pk, lease_token=self.token).update(**fields)
