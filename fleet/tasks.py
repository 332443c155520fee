"""The Celery tasks. It is safe for any task's message to be lost or delivered twice."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from celery import bootsteps
from django.db import DatabaseError, InterfaceError, connection

from fleet.celery import app
from fleet.services.admin.accounts import oidc_rechecks
from fleet.services.admin.operations import retention
from fleet.services.core import health
from fleet.services.loop import applying, reconcile, standstill, waking
from fleet.services.notices import delivery


class Arriving(bootsteps.StartStopStep):
    """Marks a worker's queues as alive each time that it connects, since the broker may have lost probes."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, parent: Any) -> None:
        with suppress(DatabaseError, InterfaceError):
            for queue in parent.task_consumer.queues:
                health.worked(queue.name)
        connection.close()


app.steps["consumer"].add(Arriving)


@app.task
def reconcile_cluster(cluster_id: int) -> None:
    reconcile.reconcile(cluster_id, only_if_due=True)
    health.worked(health.READS)


@app.task
def apply_plan(plan_id: int) -> None:
    for pressing in waking.ahead_of(plan_id):
        applying.run(*waking.batch_of(pressing))
    applying.run(*waking.batch_of(plan_id))
    health.worked(health.APPLIES)


@app.task
def answer_probe(queue: str, sent_at: str) -> None:
    health.answer_probe(queue, datetime.fromisoformat(sent_at))


@app.task
def notify() -> None:
    try:
        standstill.announce()
        delivery.deliver()
    finally:
        health.seen("notify")


@app.task
def recheck_people() -> None:
    try:
        oidc_rechecks.recheck_due()
    finally:
        health.seen("recheck")


@app.task
def prune() -> None:
    retention.prune()
    health.seen("prune")
