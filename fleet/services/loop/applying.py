"""Runs approved plans, one turn at a time.

A turn is one stretch of work by one worker. It lasts until the plan ends or has to wait, for example for a
pod to start. A turn is "broken" if the worker raised an exception or was killed during it.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from django.utils import timezone

from fleet.models import ObjectLock, Plan
from fleet.services.approvals import gate
from fleet.services.approvals.checks import Batch
from fleet.services.approvals.gate import Stage
from fleet.services.core import audit, connections, leases
from fleet.services.core.leases import LeaseLost
from fleet.services.inventory import saved_volumes
from fleet.services.inventory.schedule import catch_up_soon, read_after_rest
from fleet.services.loop import known_lists
from fleet.services.loop.journal import Journal
from fleet.services.notices import news
from fleet.services.plans import lifecycle, outcomes
from reconciler.executor import lockstep
from reconciler.executor.context import only_retained
from reconciler.executor.progress import Progress
from reconciler.executor.run import abandon, advance
from reconciler.sources.errors import ClusterError

RETRY_SECONDS = 3.0
# While more batches wait, the cluster's reads are this many times their own length apart.
REST_BETWEEN_READS = 4
# After this many broken turns in a row, the plan is stopped. After as many again, its rollbacks are given up
# too.
MOST_BROKEN_TURNS = 4
# How long to wait for an unreachable cluster, by whether the plan has written. One that has written gets
# longer, since it may have something to finish or roll back.
PATIENCE = {False: timedelta(minutes=2), True: timedelta(minutes=30)}

logger = logging.getLogger(__name__)


def run(*plan_ids: int) -> None:
    """Give a plan, or a batch of one cluster's plans, one turn.

    Only the holder of a plan's lease does anything for it, so this is always safe to call.
    """
    if not (journals := Journal.claim(*plan_ids)):
        return
    with leases.renewing(*(each.lease for each in journals)):
        turns = []
        for journal in _admitted(journals):
            with _containing_failure(journal):
                turns.append(_Turn(journal, _progress_at_start(journal.plan)))
        # The state is already final if a worker died between the last step and recording the plan's end.
        going = [each for each in turns if each.progress.state == "applying"]
        advanced = dict(zip((each.journal for each in going), _advance(going), strict=True)) if going else {}
        ended = []
        for journal, progress in turns:
            with _containing_failure(journal):
                if final := _conclude(journal, advanced.get(journal, progress)):
                    ended.append(_Turn(journal, final))
        _end(ended)


class _Turn(NamedTuple):
    journal: Journal
    progress: Progress


@contextmanager
def _containing_failure(*journals: Journal) -> Iterator[None]:
    """Keep a failure of these plans from the others of their batch. They are tried again soon."""
    try:
        yield
    except LeaseLost:
        pass
    except Exception:
        logger.exception("A turn of plan %s broke off", ", ".join(each.plan_id for each in journals))
        for journal in journals:
            journal.hand_back(RETRY_SECONDS)


def _under_gate(
    journals: Sequence[Journal], prepare: Callable[[Sequence[Journal]], Callable[[Journal], bool]]
) -> list[Journal]:
    """Do some work for each plan under the gate's lock, and return the plans for which it answered True."""
    passed = []
    with _containing_failure(*journals):
        results = lifecycle.each_under_gate(journals, prepare, Exception)
        for journal, result in zip(journals, results, strict=True):
            with _containing_failure(journal):
                if isinstance(result, Exception):
                    raise result
                passed += [journal] * result
    return passed


def _admitted(journals: list[Journal]) -> list[Journal]:
    """Return the plans whose steps this turn should run. The others have been ended, or must wait."""
    under_way, unchecked, hopeless = [], [], []
    for journal in journals:
        plan = journal.plan
        if plan.broken_turns > 2 * MOST_BROKEN_TURNS:
            why = "The worker crashed each time that it ran this plan. The worker's log has the cause."
            with _containing_failure(journal):
                hopeless.append(_Turn(journal, _given_up(journal, why)))
        elif plan.wrote or plan.saved_progress.get("ending"):
            under_way.append(journal)
        else:
            unchecked.append(journal)
    _end(hopeless)

    def starter(group: Sequence[Journal]) -> Callable[[Journal], bool]:
        return partial(_may_start, lifecycle.Locked([each.plan.pk for each in group]), Batch())

    return under_way + _under_gate(unchecked, starter)


def _may_start(plans: lifecycle.Locked, batch: Batch, journal: Journal) -> bool:
    """Check a plan that has written nothing, and return whether it may run. If it never may, end it."""
    journal.lease.hold()
    plan = journal.plan = plans[journal.plan.pk]
    if plan.expires_at <= timezone.now():
        lifecycle.expire(plan)
    elif found := gate.why_not(plan, Stage.STARTING, batch=batch):
        lifecycle.finish(None, plan, found.ends_as, f"{found.reasons[0].rstrip('.')}. Nothing was written.")
    else:
        return plan.state == Plan.State.APPLYING or _start(journal)
    return False


def _start(journal: Journal) -> bool:
    """Lock the plan's objects and mark it started. Return False if another plan has one of them locked."""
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


def _progress_at_start(plan: Plan) -> Progress:
    """Return the plan's saved progress, with an ending if it must now stop and roll back."""
    progress = plan.progress
    if plan.broken_turns > MOST_BROKEN_TURNS and progress.state == "applying" and not progress.ending:
        progress.ending = "failed"
        progress.message = (
            "The worker crashed several times in a row on this plan. The worker's log has the cause."
        )
    retaining = not progress.ending and plan.wrote and only_retained(plan.detail, progress)
    if retaining and (found := gate.why_not(plan, Stage.RETAINING)):
        progress.ending = "stale" if found.ends_as == Plan.State.STALE else "cancelled"
        progress.message = str(found.reasons[0])
    return progress


def _advance(turns: list[_Turn]) -> list[Progress | BaseException]:
    """Advance the plans side by side, and return each one's progress, or what it raised."""
    first = turns[0].journal.plan
    cluster = first.cluster
    try:
        with connections.connect(cluster) as connection:
            connections.check_identity(cluster, connection)
            lists = known_lists.take(first)
            unlisted = saved_volumes.for_plans(*(each.journal.plan for each in turns))

            def job(journal: Journal, progress: Progress) -> Progress:
                if cluster.identity != journal.plan.identity:
                    raise ClusterError(f"{cluster} is no longer the cluster that this plan was made for.")
                detail, policy = journal.plan.detail, cluster.policy
                return advance(connection, detail, policy, progress, journal, unlisted=unlisted, lists=lists)

            jobs = [partial(job, *each) for each in turns]
            results = [each.exception() or each.result() for each in lockstep.run_together(jobs)]
    except Exception as error:
        return [error] * len(turns)
    for turn in turns:
        if turn.progress.state == "applying":
            known_lists.keep(turn.journal.plan, lists)
    return results


def _conclude(journal: Journal, result: Progress | BaseException) -> Progress | None:
    """Return the progress with which the plan ends, or hand the plan back for another turn."""
    if isinstance(result, ClusterError):
        return _out_of_reach(journal, result)
    if isinstance(result, BaseException):
        raise result
    if result.state != "applying":
        return result
    journal.save(result)
    journal.hand_back(result.wait_seconds, broken_turns=0, unreachable_since=None)
    return None


def _out_of_reach(journal: Journal, error: ClusterError) -> Progress | None:
    """Retry later if the error may be temporary and has not lasted too long. Otherwise give the plan up."""
    plan, now = journal.plan, timezone.now()
    since = plan.unreachable_since or now
    if not error.passing or now - since >= PATIENCE[plan.wrote]:
        return _given_up(journal, str(error))
    message = audit.storable(f"Waits for {plan.cluster} to answer: {error}")
    journal.hand_back(RETRY_SECONDS, message=message, broken_turns=0, unreachable_since=since)
    return None


def _given_up(journal: Journal, message: str) -> Progress:
    """Return the progress of a plan that fails with no more calls. Every Retain and pause stays (rule 8)."""
    plan = Plan.objects.get(pk=journal.plan.pk)
    try:
        return abandon(plan.detail, plan.progress, message)
    except Exception:
        # The bug that broke the turns may break this too, and the plan must still end.
        logger.exception("Could not work out what plan %s left behind in the cluster", plan.pk)
        return Progress(
            state="failed", message=message, left=["The audit log lists every write that the plan made."]
        )


def _end(turns: list[_Turn]) -> None:
    """Record the end of these plans of one cluster, and have that cluster read."""
    endings = dict(turns)
    if not (ended := _under_gate(list(endings), lambda _: lambda each: _finish(each, endings[each]))):
        return
    # This locks the cluster's row, which a read may be holding while it stores. So do it outside `gate_lock`.
    cluster = ended[0].plan.cluster
    if ended[0].in_batch and Plan.objects.filter(cluster=cluster, state=Plan.State.APPROVED).exists():
        read_after_rest(cluster, REST_BETWEEN_READS)
    else:
        catch_up_soon(cluster)


def _finish(journal: Journal, progress: Progress) -> bool:
    journal.save(progress)
    plan = journal.plan = lifecycle.locked(journal.plan.pk)
    message = plan.message or plan.summary
    if progress.state == "succeeded":
        outcomes.credit(plan, progress)
    lifecycle.finish(None, plan, progress.state, message, left=progress.left, observed=progress.comparisons)
    if plan.state == Plan.State.FAILED:
        news.plan_failed(plan)
    return True
