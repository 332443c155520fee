"""A plan's changes of state.

Each takes the gate's lock first and the audit log's last, so on PostgreSQL no two can deadlock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.utils import timezone

from fleet.models import Freeze, Plan, QuarantinedVolume, User
from fleet.services.core import audit
from fleet.services.core.errors import Refused
from fleet.services.notices import news
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.planner.request import FixFinding


@contextmanager
def gate_lock() -> Iterator[Freeze]:
    """Open a transaction that takes its turn with every other approval, start, end and freeze."""
    with transaction.atomic():
        yield Freeze.objects.select_for_update().get_or_create(pk=1)[0]


def locked(plan_id: int) -> Plan:
    """Lock the plan's row and return the plan as it is now. Call it under the gate's lock."""
    plan = Plan.objects.select_for_update(of=["self"]).select_related("cluster").filter(pk=plan_id).first()
    if plan is None:
        raise Refused("cluster-removed", f"Plan {plan_id} has been removed with its cluster.")
    return plan


def record(actor: User | None, plan: Plan, event: str, summary: str, **data: Any) -> None:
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
    """Return the former PVC of a plan on a PV, so that the plan's audit entry shows in that PVC's history.

    No step names that PVC in a restore under a new name.
    """
    if plan.finding:
        return plan.finding.former_claim
    kept = QuarantinedVolume.objects.filter(cluster=plan.cluster, uid=plan.uid).first()
    return {"claim": Ref(kinds.CLAIM.name, kept.namespace, kept.claim_name, "")} if kept else {}


def queue(plan: Plan, *, notify: bool) -> None:
    """Put the plan in the approvers' queue, and audit its proposal. Until now it was only a preview."""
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
    """End a locked plan and free its objects. A worker that still has it finds its lease gone."""
    # Whatever made this one fail would meet the next: a workload must not lose its claims one by one.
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
        # A failure has a message of its own.
        news.standing_plan_ended(plan)
    # A preview that lapses was never anyone's decision.
    if plan.queued or actor:
        record(actor, plan, state, message, **data)
    for follower in followers:
        reason = f"It waited behind {plan}, which failed. Nothing was written."
        finish(None, follower, Plan.State.CANCELLED, reason)


def stop(actor: User | None, plan: Plan, reason: str) -> None:
    """Cancel a locked plan. One that has started stops before its next step, and runs its put-backs."""
    if plan.state != Plan.State.APPLYING:
        finish(actor, plan, Plan.State.CANCELLED, f"{reason} Nothing was written.")
    elif not plan.stop_reason:
        plan.stop_reason = reason
        plan.wake_at = timezone.now()
        plan.save(update_fields=["stop_reason", "wake_at"])
        record(actor, plan, "cancel-requested", "Asked the plan to stop before its next step.")


def _waiting_behind(plan: Plan) -> Iterator[Plan]:
    held = plan.locks.filter(held=True).values("uid")
    waiting = Plan.objects.filter(state=Plan.State.APPROVED, identity=plan.identity, locks__uid__in=held)
    return map(locked, set(waiting.values_list("pk", flat=True)))


def expire(plan: Plan) -> None:
    late = "It was not approved in time." if plan.approved_at is None else "It did not start in time."
    late = plan.outdated or late
    if plan.state == Plan.State.SCHEDULED:
        late = f"It did not pass the gate in time. {plan.message}".strip()
    finish(None, plan, Plan.State.EXPIRED, f"{late} Nothing was written. Propose it again if it is wanted.")
