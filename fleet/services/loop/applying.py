"""Runs approved plans, a turn at a time. A turn ends when the plan does, or when it has to wait."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from fleet.models import ObjectLock, Plan
from fleet.services.approvals import gate
from fleet.services.approvals.gate import Stage
from fleet.services.core import audit, connections
from fleet.services.core.leases import LeaseLost
from fleet.services.inventory import saved_volumes
from fleet.services.inventory.schedule import catch_up_soon
from fleet.services.loop.journal import Journal
from fleet.services.notices import news
from fleet.services.plans import lifecycle, outcomes
from reconciler.executor.context import only_retained
from reconciler.executor.progress import Progress
from reconciler.executor.run import abandon, advance
from reconciler.sources.errors import ClusterError

RETRY_SECONDS = 3.0
# After this many broken turns in a row the plan is stopped, and after as many again its put-backs are too.
MOST_BROKEN_TURNS = 4
# A plan that has written is given longer, since it may have something to finish or put back.
PATIENCE = {False: timedelta(minutes=2), True: timedelta(minutes=30)}

logger = logging.getLogger(__name__)


def run(plan_id: int) -> None:
    """Give the plan one turn. Only the holder of its lease does anything, so this is always safe to call."""
    journal = Journal.claim(plan_id)
    if journal is None:
        return
    with suppress(LeaseLost):
        try:
            if _may_go_on(journal):
                _take_turn(journal)
        except LeaseLost:
            raise
        except Exception:
            logger.exception("A turn of plan %s broke off", plan_id)
            journal.hand_back(RETRY_SECONDS)


def _may_go_on(journal: Journal) -> bool:
    plan = journal.plan
    if plan.broken_turns > 2 * MOST_BROKEN_TURNS:
        _give_up(journal, "The worker broke off each time that it took this plan up. Its log has the cause.")
        return False
    if plan.wrote or plan.saved_progress.get("ending"):
        return True
    with lifecycle.gate_lock():
        journal.lease.hold()
        plan = journal.plan = lifecycle.locked(plan.pk)
        if plan.expires_at <= timezone.now():
            lifecycle.expire(plan)
        elif found := gate.why_not(plan, Stage.STARTING):
            lifecycle.finish(
                None, plan, found.ends_as, f"{found.reasons[0].rstrip('.')}. Nothing was written."
            )
        else:
            return plan.state == Plan.State.APPLYING or _start(journal)
    return False


def _start(journal: Journal) -> bool:
    """Take the plan's objects, or wait for the plan that has one of them."""
    plan = journal.plan
    held = ObjectLock.objects.filter(held=True, identity=plan.identity, uid__in=plan.locks.values("uid"))
    if other := held.first():
        message = f"Waits for plan {other.plan_id}, which is acting on {other.label}."
        journal.hand_back(RETRY_SECONDS, message=message, broken_turns=0)
        return False
    plan.locks.update(held=True)
    journal.lease.hold(state=Plan.State.APPLYING, started_at=timezone.now(), message="")
    lifecycle.record(None, plan, "started", "A worker began to check the plan against the cluster.")
    return True


def _take_turn(journal: Journal) -> None:
    plan = journal.plan
    progress = plan.progress
    if plan.broken_turns > MOST_BROKEN_TURNS and progress.state == "applying" and not progress.ending:
        progress.ending = "failed"
        progress.message = "The worker broke off several times in a row on this plan. Its log has the cause."
    retaining = not progress.ending and plan.wrote and only_retained(plan.detail, progress)
    if retaining and (found := gate.why_not(plan, Stage.RETAINING)):
        progress.ending = "stale" if found.ends_as == Plan.State.STALE else "cancelled"
        progress.message = str(found.reasons[0])
    # Otherwise a worker died between the last step and recording the end.
    if progress.state == "applying":
        try:
            with journal.lease.renewing(), connections.connect(plan.cluster) as connection:
                connections.check_identity(plan.cluster, connection)
                if plan.cluster.identity != plan.identity:
                    raise ClusterError(
                        f"{plan.cluster} is no longer the cluster that this plan was made for."
                    )
                unlisted = saved_volumes.for_plan(plan)
                progress = advance(
                    connection, plan.detail, plan.cluster.policy, progress, journal, unlisted=unlisted
                )
        except ClusterError as error:
            _out_of_reach(journal, error)
            return
    if progress.state == "applying":
        journal.save(progress)
        journal.hand_back(progress.wait_seconds, broken_turns=0, unreachable_since=None)
    else:
        _end(journal, progress)


def _out_of_reach(journal: Journal, error: ClusterError) -> None:
    plan, now = journal.plan, timezone.now()
    since = plan.unreachable_since or now
    if error.passing and now - since < PATIENCE[plan.wrote]:
        message = f"Waits for {plan.cluster} to answer: {error}"
        journal.hand_back(
            RETRY_SECONDS, message=audit.storable(message), broken_turns=0, unreachable_since=since
        )
    else:
        _give_up(journal, str(error))


def _give_up(journal: Journal, message: str) -> None:
    """End the plan without another call to the cluster. Every Retain and pause stays (safety rule 8)."""
    plan = Plan.objects.get(pk=journal.plan.pk)
    try:
        progress = abandon(plan.detail, plan.progress, message)
    except Exception:
        # Whatever broke the turns may break this too, and the plan must still end.
        logger.exception("What plan %s left could not be worked out", plan.pk)
        progress = Progress(
            state="failed", message=message, left=["The audit log lists every write it made."]
        )
    _end(journal, progress)


def _end(journal: Journal, progress: Progress) -> None:
    with lifecycle.gate_lock():
        journal.save(progress)
        plan = lifecycle.locked(journal.plan.pk)
        message = plan.message or plan.summary
        if progress.state == "succeeded":
            outcomes.credit(plan, progress)
        lifecycle.finish(
            None, plan, progress.state, message, left=progress.left, observed=progress.comparisons
        )
        if plan.state == Plan.State.FAILED:
            news.plan_failed(plan)
    # Outside the gate's lock, since a read that is being stored holds the cluster's row.
    catch_up_soon(plan.cluster)
