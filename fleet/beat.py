"""Celery beat's scheduler, which checks the database each second and sends messages for what is due.

Beat does the check itself, so no tick message can pile up behind a slow worker. It keeps no state, and sends
each message only after a conditional update, so any number of beats may run.
"""

import logging
from datetime import timedelta
from typing import Any

from celery import beat
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection

from fleet.celery import send
from fleet.monitoring import probes
from fleet.services.admin.accounts import oidc_rechecks
from fleet.services.core import health
from fleet.services.inventory import schedule
from fleet.services.loop import waking

logger = logging.getLogger(__name__)

TICK_SECONDS = 1.0
NOTIFY_EVERY = timedelta(seconds=30)
RECHECK_EVERY = timedelta(minutes=1)
PRUNE_EVERY = timedelta(hours=1)


class Scheduler(beat.Scheduler):
    def tick(self, *args: Any, **kwargs: Any) -> float:
        tick()
        return TICK_SECONDS


def tick() -> None:
    for duty in (waking.wake_due, _wake_clusters, _pulse, _start_chores):
        try:
            duty()
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Beat cannot use the database: %s", error)
            connection.close()
            probes.loop.turned(working=False)
            return
        except Exception:
            logger.exception("Beat failed in %s", duty.__name__)
    probes.loop.turned()


def _wake_clusters() -> None:
    schedule.wake_due(lambda cluster_id: send("reconcile_cluster", cluster_id))


def _pulse() -> None:
    health.pulse(lambda queue, now: send("answer_probe", queue, now.isoformat(), queue=queue))


def _start_chores() -> None:
    # This runs with an empty outbox too, as it is what notices that reads or protection have stopped.
    health.start_chore("notify", NOTIFY_EVERY, lambda: send("notify"))
    if settings.OIDC_ISSUER and oidc_rechecks.due().exists():
        health.start_chore("recheck", RECHECK_EVERY, lambda: send("recheck_people"))
    health.start_chore("prune", PRUNE_EVERY, lambda: send("prune"))
