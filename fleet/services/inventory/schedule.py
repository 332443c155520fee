"""Decides when each cluster is read, and by which worker.

The schedule is in the database. A broker message only wakes a worker (safety rule 10).
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models import Cluster
from fleet.services.core import health, leases
from fleet.services.core.leases import Lease, Terms

LEASE = Terms(seconds=45, renew_seconds=10, longest_seconds=1800)
LONGEST_BACK_OFF_SECONDS = 300
JITTER = 0.1
# A failing cluster may hang until it times out, so only this many may occupy workers at once.
MOST_FAILING_AT_ONCE = 4


def read_soon(cluster: Cluster) -> None:
    """Ask for a full list of the cluster as soon as possible. Do nothing for an uploaded dump."""
    if not cluster.uploaded:
        Cluster.objects.filter(pk=cluster.pk).update(read_requested=True)


def read_next(cluster: Cluster) -> None:
    """Schedule the next read, which may be by watch, to follow the current one at once."""
    Cluster.objects.filter(pk=cluster.pk).update(next_read_at=timezone.now())


def catch_up_soon(cluster: Cluster) -> None:
    """Schedule the next read for now. Where possible it is by watch, and so fetches only what changed."""
    Cluster.objects.filter(pk=cluster.pk).update(next_read_at=timezone.now())


def read_after_rest(cluster: Cluster, rest: float) -> None:
    """Bring the next read forward, but leave a pause of `rest` times the last read's duration.

    However busy a cluster is, its reads thus use a bounded share of a worker. A failing cluster keeps its
    back-off.
    """
    now = timezone.now()
    soonest = max(now, (cluster.last_read_at or now) + timedelta(seconds=rest * cluster.read_seconds))
    Cluster.objects.filter(pk=cluster.pk, failures=0, next_read_at__gt=soonest).update(next_read_at=soonest)


def wake_due(send: Callable[[int], bool]) -> None:
    """Send a message for each cluster that is due, unless an earlier message for it is still on its way."""
    now = timezone.now()
    unsent = leases.unsent(health.drained_to(health.READS))
    due = _live().filter(leases.unheld(), _due(now), unsent)
    busy = Cluster.objects.filter(~unsent | Q(lease_until__gte=now), failures__gt=0)
    room = MOST_FAILING_AT_ONCE - busy.count()
    waiting = due.order_by("-read_requested", "next_read_at").values_list("pk", "failures", "read_requested")
    for pk, failures, requested in waiting:
        if failures and not requested:
            if room <= 0:
                continue
            room -= 1
        if not leases.wake(due, pk, send):
            return


@contextmanager
def lease(cluster_id: int, *, only_if_due: bool) -> Iterator[Cluster | None]:
    """Take the cluster's read lease for the block, and yield the cluster.

    Yield None if another worker has the lease, or if `only_if_due` is set and no read is due.
    """
    cluster = _claim(cluster_id, only_if_due)
    if cluster is None:
        yield None
        return
    with leases.renewing(lease_on(cluster)):
        yield cluster
    # After an exception this is skipped. The lease then expires, which makes the cluster due again.
    lease_on(cluster).release()


def lease_on(cluster: Cluster) -> Lease:
    """Return the read lease of a cluster that `lease` yielded."""
    return Lease(Cluster, cluster.pk, cluster.lease_token, LEASE)


def back_off(cluster: Cluster, failures: int) -> None:
    later = next_read(timezone.now(), cluster.policy.interval_seconds, failures)
    Cluster.objects.filter(pk=cluster.pk, next_read_at=cluster.next_read_at).update(next_read_at=later)


def next_read(now: datetime, interval: int, failures: int) -> datetime:
    wait = min(interval * 2 ** min(max(failures - 1, 0), 10), max(interval, LONGEST_BACK_OFF_SECONDS))
    return now + timedelta(seconds=wait * random.uniform(1 - JITTER, 1 + JITTER))


@transaction.atomic
def _claim(cluster_id: int, only_if_due: bool) -> Cluster | None:
    now = timezone.now()
    claimed = Lease.claim(_live().filter(_due(now) if only_if_due else Q()), cluster_id, LEASE)
    if claimed is None:
        return None
    cluster = Cluster.objects.get(pk=cluster_id)
    # Set this now, because setting it after the read would overwrite a request made during the read.
    cluster.next_read_at = next_read(now, cluster.policy.interval_seconds, failures=0)
    claimed.hold(next_read_at=cluster.next_read_at, read_requested=False)
    return cluster


def _live() -> QuerySet[Cluster]:
    return Cluster.objects.exclude(source=Cluster.Source.UPLOAD)


def _due(now: datetime) -> Q:
    # A token is renewed at the start of a read, and cannot wait for a long interval to pass.
    renewal = Q(credentials_renew=True, credentials_end_at__gt=now, credentials_check_at__lte=now)
    # An expired lease means that a crash cut the read short.
    return Q(next_read_at__lte=now) | Q(read_requested=True) | Q(lease_until__lt=now) | renewal
