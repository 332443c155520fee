"""Leases, with which one worker at a time owns a cluster or a plan (safety rule 10).

A lease is a token and an expiry time on the row. The worker keeps renewing it, so if the worker dies the
lease expires and another worker can take over.
"""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models.leased import Leased

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker has the lease now, or the plan or cluster has ended or been removed."""


@dataclass(frozen=True)
class Terms:
    seconds: float
    renew_seconds: float
    # Renewal stops after this long, so that a worker which is alive but stuck also loses the lease.
    longest_seconds: float = math.inf

    def end(self) -> datetime:
        return timezone.now() + timedelta(seconds=self.seconds)


def unheld() -> Q:
    """Return a filter for the rows that have no lease, or an expired one."""
    return Q(lease_until=None) | Q(lease_until__lt=timezone.now())


def unsent(drained_to: datetime | None) -> Q:
    """Return a filter for the rows with no message on its way: none was sent, or it has left the queue."""
    return Q(woken_at=None) | Q(woken_at__lt=drained_to) if drained_to else Q(woken_at=None)


def wake(due: QuerySet[Any], pk: int, send: Callable[[int], bool], also: Sequence[int] = ()) -> bool:
    """Send one message for the row, and for those that a worker `also` takes up with it.

    Return False if the broker is down. The rows are marked first, so that of two beats only one sends.
    """
    if _update_free(due, [pk, *also], woken_at=timezone.now()) and not send(pk):
        due.model.objects.filter(pk__in=[pk, *also]).update(woken_at=None)
        return False
    return True


def _update_free(rows: QuerySet[Any], pks: Sequence[int], **fields: object) -> set[int]:
    """Update those of `pks` that are among `rows`, and return them.

    Of several rows it skips any that is locked. Waiting for one while it holds others could deadlock.
    """
    if len(pks) == 1:
        return set(pks) if rows.filter(pk=pks[0]).update(**fields) else set()
    with transaction.atomic():
        free = set(rows.filter(pk__in=pks).select_for_update(skip_locked=True).values_list("pk", flat=True))
        rows.filter(pk__in=free).update(**fields)
    return free


@dataclass(frozen=True)
class Lease:
    model: type[Leased]
    pk: int
    token: str
    terms: Terms

    @classmethod
    def claim(cls, rows: QuerySet[Any], pk: int, terms: Terms, **fields: object) -> Self | None:
        """Take the row's lease. Return None if another worker has the row, or it is not among `rows`."""
        return next(iter(cls.claim_each(rows, [pk], terms, **fields)), None)

    @classmethod
    def claim_each(
        cls, rows: QuerySet[Any], pks: Sequence[int], terms: Terms, **fields: object
    ) -> list[Self]:
        """Take the leases of those rows that are free and among `rows`. They all get the same token."""
        token = secrets.token_hex(16)
        fields |= {"lease_token": token, "lease_until": terms.end(), "woken_at": None}
        held = _update_free(rows.filter(unheld()), pks, **fields)
        return [cls(rows.model, pk, token, terms) for pk in pks if pk in held]

    def hold(self, **fields: object) -> None:
        """Renew the lease and set the fields. First in a transaction, that locks the row until its end."""
        hold_all([self], **fields)

    def release(self, **fields: object) -> None:
        """Give the lease up and set the fields. This does nothing if it has been lost."""
        _update([self], lease_token="", lease_until=None, **fields)


def hold_all(leases: Sequence[Lease], **fields: object) -> None:
    """Do as `Lease.hold` for leases that were claimed together. Raise LeaseLost if any is lost."""
    if _update(leases, lease_until=leases[0].terms.end(), **fields) < len(leases):
        raise LeaseLost


@contextmanager
def renewing(*leases: Lease) -> Iterator[None]:
    """Renew the leases, from a thread, while the block runs."""
    terms = leases[0].terms
    done, deadline = threading.Event(), time.monotonic() + terms.longest_seconds

    def keep() -> None:
        while not done.wait(terms.renew_seconds) and time.monotonic() < deadline:
            try:
                # One at a time, so that it never holds one row while it waits for another.
                if not sum(_update([each], lease_until=terms.end()) for each in leases):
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


def _update(leases: Sequence[Lease], **fields: object) -> int:
    rows = leases[0].model._default_manager.filter(pk__in=[each.pk for each in leases])
    return rows.filter(lease_token=leases[0].token).update(**fields)
