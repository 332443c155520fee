"""Moves a plan from one state to the next, and writes the audit entries for that.

Every change takes `gate_lock` first and the audit log's lock last. Because the order is always the same, two
changes cannot deadlock on PostgreSQL.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import transaction
from django.utils import timezone

from fleet.models import Freeze, Plan, QuarantinedVolume, User
from fleet.services.core import audit
from fleet.services.core.errors import Refused
from fleet.services.notices import news
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.planner.request import FixFinding

T = TypeVar("T")
R = TypeVar("R")
E = TypeVar("E", bound=Exception)

# The most plans that are changed in one transaction. A freeze or a cancel waits for that transaction's end.
MOST_UNDER_ONE_LOCK = 50


@contextmanager
def gate_lock() -> Iterator[Freeze]:
    """Open a transaction under the fleet-wide lock, and yield the freeze's row, which serves as that lock.

    Approvals, freezes, changes to roles and to clusters' settings, and the start and end of every plan take
    this lock, so they happen one at a time.
    """
    with transaction.atomic():
        yield Freeze.objects.select_for_update().get_or_create(pk=1)[0]


def each_under_gate(
    items: Sequence[T], prepare: Callable[[Sequence[T]], Callable[[T], R]], contained: type[E]
) -> list[R | E]:
    """Do some work for each item under `gate_lock`, and return each result, or the `contained` error.

    Several items share a transaction and its append to the audit log. For each such group, `prepare` is
    called under the lock, to load what the items need, and returns the function that does one item's work.
    An item that raises is rolled back alone.
    """
    results: list[R | E] = []
    for start in range(0, len(items), MOST_UNDER_ONE_LOCK):
        group = items[start : start + MOST_UNDER_ONE_LOCK]
        with gate_lock(), audit.gathered() as entries:
            work = prepare(group)
            for item in group:
                earlier = len(entries)
                try:
                    with transaction.atomic():
                        result: R | E = work(item)
                except contained as error:
                    del entries[earlier:]
                    result = error
                results.append(result)
    return results


class Locked(dict[int, Plan]):
    """Locks these plans' rows, and holds the plans as they are now, by id. Use it inside `gate_lock`."""

    def __init__(self, plan_ids: Sequence[int]) -> None:
        super().__init__(Plan.objects.select_for_update(of=["self"]).with_grounds(plan_ids))

    def __missing__(self, plan_id: int) -> Plan:
        raise Refused("cluster-removed", f"Plan {plan_id} has been removed with its cluster.")


def locked(plan_id: int) -> Plan:
    """Lock the plan's row and return the plan as it is stored now. Call this inside `gate_lock`."""
    return Locked([plan_id])[plan_id]


def record(actor: User | None, plan: Plan, event: str, summary: str, **data: Any) -> None:
    """Write an audit entry about the plan, with the action `plan.<event>`."""
    audit.record(
        actor,
        f"plan.{event}",
        summary,
        cluster=plan.cluster,
        namespace=plan.namespace,
        target=str(plan.ref),
        plan_id=plan.pk,
        data=data,
    )


def _former_claim(plan: Plan) -> dict[str, Ref]:
    """Return the audit data that names the PVC which the plan's PV used to be bound to, if there is one.

    This makes the audit entry show in that PVC's history. The steps are not enough for that: when a PV is
    restored under a new name, no step names the former PVC.
    """
    if plan.finding:
        return plan.finding.former_claim
    kept = QuarantinedVolume.objects.filter(cluster=plan.cluster, uid=plan.uid).first()
    return {"claim": Ref(kinds.CLAIM.name, kept.namespace, kept.claim_name, "")} if kept else {}


def queue(plan: Plan, *, notify: bool) -> None:
    """Put the plan in the approvers' queue, and audit its proposal. An unqueued plan is only a preview."""
    if plan.queued:
        return
    plan.queued, actor = True, plan.requested_by
    plan.save(update_fields=["queued"])
    if notify:
        news.plan_waiting(plan)
    evidence = plan.finding.detail.evidence if plan.finding else ()
    data = {"digest": plan.digest, "evidence": evidence, "content": plan.content, **_former_claim(plan)}
    record(actor, plan, "proposed", plan.summary, **data)
    if isinstance(request := plan.detail.request, FixFinding) and request.override:
        summary = f"Overrode the doubts about {plan.ref}: {request.override}"
        record(actor, plan, "overridden", summary, reason=request.override, doubts=request.doubts)


def finish(actor: User | None, plan: Plan, state: str, message: str, **data: Any) -> None:
    """End a locked plan in this state, and release the locks on its objects.

    A worker that is still running the plan loses its lease. If the plan failed, the approved plans that were
    waiting for its objects are cancelled.
    """
    # The waiting plans would probably fail in the same way, and a workload could lose its PVCs one by one.
    followers = list(_waiting_behind(plan)) if state == Plan.State.FAILED else []
    plan.state = state
    plan.message = message
    plan.finished_at = timezone.now()
    plan.wake_at = plan.lease_until = None
    plan.lease_token = ""
    plan.save()
    plan.locks.all().delete()
    if plan.due_at:
        news.cleanup_ended(plan)
    elif plan.unattended and plan.wrote and state != Plan.State.FAILED:
        # A failed plan is announced by `news.plan_failed` instead.
        news.standing_plan_ended(plan)
    # Nobody decided anything about a preview that merely expired, so that is not audited.
    if plan.queued or actor:
        record(actor, plan, state, message, **data)
    for follower in followers:
        reason = f"This plan was waiting for {plan}, which failed. Nothing was written."
        finish(None, follower, Plan.State.CANCELLED, reason)


def stop(actor: User | None, plan: Plan, reason: str) -> None:
    """Cancel a locked plan. If it has started, ask it to stop before its next step and run its rollbacks."""
    if plan.state != Plan.State.APPLYING:
        finish(actor, plan, Plan.State.CANCELLED, f"{reason} Nothing was written.")
    elif not plan.stop_reason:
        plan.stop_reason = reason
        plan.wake_at = timezone.now()
        plan.save(update_fields=["stop_reason", "wake_at"])
        record(actor, plan, "cancel-requested", "Asked the plan to stop before its next step.")


def _waiting_behind(plan: Plan) -> Iterator[Plan]:
    """Lock and return the approved plans that are waiting for an object which this plan has locked."""
    held = plan.locks.filter(held=True).values("uid")
    waiting = Plan.objects.filter(state=Plan.State.APPROVED, identity=plan.identity, locks__uid__in=held)
    return map(locked, set(waiting.values_list("pk", flat=True)))


def expire(plan: Plan) -> None:
    """End a locked plan as expired, with a message that says what did not happen in time."""
    late = (
        "The plan was not approved in time."
        if plan.approved_at is None
        else "The plan did not start in time."
    )
    late = plan.outdated or late
    if plan.state == Plan.State.SCHEDULED:
        late = f"The plan's date came, but it stayed blocked until it expired. {plan.message}".strip()
    finish(
        None,
        plan,
        Plan.State.EXPIRED,
        f"{late} Nothing was written. Propose the plan again if you still want it.",
    )
