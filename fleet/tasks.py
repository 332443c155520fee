"""What a worker can be woken for. Each task is safe to lose and safe to deliver twice."""

from datetime import datetime

from fleet.celery import app
from fleet.services.accounts import oidc_rechecks
from fleet.services.notices import delivery
from fleet.services.operations import health, retention
from fleet.services.plans import applying
from fleet.services.reads import reconcile


@app.task
def reconcile_cluster(cluster_id: int) -> None:
    reconcile.reconcile(cluster_id, only_if_due=True)


@app.task
def apply_plan(plan_id: int) -> None:
    applying.run(plan_id)


@app.task
def answer_probe(queue: str, sent_at: str) -> None:
    health.answer_probe(queue, datetime.fromisoformat(sent_at))


@app.task
def notify() -> None:
    try:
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
