"""When each cluster is read, and by whom. The rows decide; a message only wakes a worker (safety rule 10)."""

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
# Failing clusters may hang until a time-out, so only this many take up workers at once.
MOST_FAILING_AT_ONCE = 4


def read_soon(cluster: Cluster) -> None:
    """Has the cluster listed in full at once, or again if a read is running. Nothing reads an upload."""
    if not cluster.uploaded:
        Cluster.objects.filter(pk=cluster.pk).update(read_requested=True)


def read_next(cluster: Cluster) -> None:
    """Has the next read, which may be by watch, follow this one at once."""
    Cluster.objects.filter(pk=cluster.pk).update(next_read_at=timezone.now())


def catch_up_soon(cluster: Cluster) -> None:
    """Brings its next read forward. That is by watch where it can be, and so costs only what changed."""
    Cluster.objects.filter(pk=cluster.pk).update(next_read_at=timezone.now())


def read_after_rest(cluster: Cluster, rest: float) -> None:
    """Bring the next read forward, but leave `rest` times the length of the last one between the two.

    However busy a cluster is, its reads thus take a bounded share of a worker. A failing one keeps its pace.
    """
    now = timezone.now()
    soonest = max(now, (cluster.last_read_at or now) + timedelta(seconds=rest * cluster.read_seconds))
    Cluster.objects.filter(pk=cluster.pk, failures=0, next_read_at__gt=soonest).update(next_read_at=soonest)


def wake_due(send: Callable[[int], bool]) -> None:
    """Sends one message for each cluster that is due, and no more until that one is taken or lost."""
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
    """The cluster as it was when claimed, or None if it is not this worker's to read."""
    cluster = _claim(cluster_id, only_if_due)
    if cluster is None:
        yield None
        return
    with lease_on(cluster).renewing():
        yield cluster
    # After an error the lease is left to run out, which makes the cluster due again.
    lease_on(cluster).release()


def lease_on(cluster: Cluster) -> Lease:
    """The lease under which `lease` gave this cluster."""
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
    # Set now and not at the end, which would overwrite a request that came during the read.
    cluster.next_read_at = next_read(now, cluster.policy.interval_seconds, failures=0)
    claimed.hold(next_read_at=cluster.next_read_at, read_requested=False)
    return cluster


def _live() -> QuerySet[Cluster]:
    return Cluster.objects.exclude(source=Cluster.Source.UPLOAD)


def _due(now: datetime) -> Q:
    # A token is renewed at the start of a read, and cannot wait for a long interval to pass.
    renewal = Q(credentials_renew=True, credentials_end_at__gt=now, credentials_check_at__lte=now)
    # A lease that ran out is a read that a crash cut short.
    return Q(next_read_at__lte=now) | Q(read_requested=True) | Q(lease_until__lt=now) | renewal
