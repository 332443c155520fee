"""Approves, rejects and cancels plans."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from django.utils import timezone

from fleet.models import ObjectLock, Plan, Role, StandingAuthority, User
from fleet.services.approvals import confirming, gate
from fleet.services.approvals.checks import Batch
from fleet.services.core import access, connections
from fleet.services.core.errors import Invalid, Refused, ServiceError
from fleet.services.plans import lifecycle
from fleet.services.plans.batch import Outcome, check_size
from reconciler.executor.handlers.nodes import lease_is_renewed
from reconciler.model import windows
from reconciler.model.reasons import Reason
from reconciler.planner.plan import Change


def approve(
    actor: User | None,
    plan: Plan,
    digest: str,
    confirm: str = "",
    *,
    standing: StandingAuthority | None = None,
) -> Plan:
    """Approve the plan and hand it to the workers, or raise with the reasons why it cannot be approved.

    `digest` shows which plan the approver read. `confirm` is the name that they typed, if the plan needs one.
    """
    _check_before_locking(actor, plan, digest, confirm)
    with lifecycle.gate_lock():
        return _approve_locked(actor, lifecycle.locked(plan.pk), standing, Batch())


def _check_before_locking(actor: User | None, plan: Plan, digest: str, confirm: str) -> None:
    check_approver(actor, plan, digest)
    if plan.state == Plan.State.PROPOSED:
        _check_confirmation(plan, confirm)
        if reasons := _living_nodes(plan):
            raise Refused.of(reasons)


def _approve_locked(actor: User | None, plan: Plan, standing: StandingAuthority | None, batch: Batch) -> Plan:
    if found := gate.why_not(plan, gate.Stage.APPROVING, actor, standing=standing, batch=batch):
        raise Refused.of(found.reasons)
    plan.approved_by, plan.approved_at = actor, timezone.now()
    plan.standing, plan.unattended = standing, standing is not None
    admit(plan, unattended=standing is not None)
    # This plan now counts against the caps.
    batch.used.clear()
    lifecycle.queue(plan, notify=False)
    lifecycle.record(
        actor,
        plan,
        "approved",
        f"Approved{' by a standing approval' if standing else ''}: {plan.summary}",
        digest=plan.digest,
        confirmed=plan.confirmation,
        standing_approval=standing.number if standing and not standing.purges else None,
        standing_purge=standing.number if standing and standing.purges else None,
    )
    return plan


def check_approver(actor: User | None, plan: Plan, digest: str) -> None:
    for namespace in plan.namespaces:
        access.require(actor, Role.APPROVER, plan.cluster, namespace)
    if digest != plan.digest:
        raise Refused(
            "digest-mismatch",
            f"That is not the digest of {plan}. Read the plan again, and approve what it shows.",
        )


def admit(plan: Plan, *, unattended: bool) -> None:
    """Mark a locked plan that has passed its checks as approved, so that a worker picks it up."""
    now, policy = timezone.now(), plan.cluster.policy
    plan.state, plan.message, plan.wake_at = Plan.State.APPROVED, "", now
    plan.confirmed_run = confirming.confirmed_run(plan)
    plan.expires_at = now + timedelta(seconds=policy.plan_expiry_seconds)
    if unattended and (opening := windows.next_opening(policy.maintenance_windows, now)):
        # The maintenance window may have closed in the instant since it was checked.
        plan.expires_at = min(plan.expires_at, opening.end if opening.start <= now else now)
    approval = ["approved_by", "approved_at", "standing", "unattended"]
    plan.save(update_fields=[*approval, "state", "message", "wake_at", "confirmed_run", "expires_at"])
    touched = {ref.uid: str(ref) for ref in plan.detail.touched if ref.uid}
    ObjectLock.objects.bulk_create(
        ObjectLock(plan=plan, identity=plan.identity, uid=uid, label=label) for uid, label in touched.items()
    )


def approve_many(actor: User | None, approvals: Sequence[tuple[Plan, str, str]]) -> list[Outcome]:
    """Approve each plan separately, with its own digest and confirmation, and return an outcome for each."""
    check_size(approvals)
    results: dict[int, Plan | ServiceError] = {}
    checked: dict[int, int] = {}
    for index, (plan, digest, confirm) in enumerate(approvals):
        try:
            _check_before_locking(actor, plan, digest, confirm)
            checked[index] = plan.pk
        except ServiceError as error:
            results[index] = error

    def approver(plan_ids: Sequence[int]) -> Callable[[int], Plan]:
        plans, batch = lifecycle.Locked(plan_ids), Batch()
        return lambda pk: _approve_locked(actor, plans[pk], None, batch)

    results |= zip(
        checked, lifecycle.each_under_gate([*checked.values()], approver, ServiceError), strict=True
    )
    return [Outcome.of(plan, results[index]) for index, (plan, _, _) in enumerate(approvals)]


def role_to_stop(actor: User | None, plan: Plan) -> Role:
    """Return the role needed to reject or cancel the plan: operator for one's own, and otherwise approver."""
    return Role.OPERATOR if actor and plan.requested_by_id == actor.pk else Role.APPROVER


def reject(actor: User | None, plan: Plan, reason: str = "") -> Plan:
    access.require(actor, role_to_stop(actor, plan), plan.cluster, plan.namespace)
    with lifecycle.gate_lock():
        plan = lifecycle.locked(plan.pk)
        if plan.state != Plan.State.PROPOSED:
            advice = "" if plan.finished else " Cancel it instead."
            raise Refused(
                "plan-not-proposed", f"Plan {plan.pk} is {plan.state}, so it cannot be rejected.{advice}"
            )
        message = f"Rejected{_by(actor)}" + (f": {reason.strip()}" if reason.strip() else ".")
        lifecycle.finish(actor, plan, Plan.State.REJECTED, message)
    return plan


def reject_many(actor: User | None, plans: Sequence[Plan], reason: str = "") -> list[Outcome]:
    check_size(plans)
    outcomes = []
    for plan in plans:
        try:
            outcomes.append(Outcome(plan, reject(actor, plan, reason)))
        except ServiceError as error:
            outcomes.append(Outcome(plan, refusal=error))
    return outcomes


def cancel(actor: User | None, plan: Plan) -> Plan:
    """Cancel the plan. If it has started, it stops before its next step and runs its rollbacks."""
    access.require(actor, role_to_stop(actor, plan), plan.cluster, plan.namespace)
    reason = f"Cancelled{_by(actor)}."
    with lifecycle.gate_lock():
        plan = lifecycle.locked(plan.pk)
        if plan.finished:
            raise Refused("plan-ended", f"Plan {plan.pk} has already ended: it is {plan.state}.")
        lifecycle.stop(actor, plan, reason)
    return plan


def _living_nodes(plan: Plan) -> list[Reason]:
    """Return a refusal for each node that the plan would fence but that is still running.

    Fencing a running node could give its PVs two writers. This calls the cluster, so do it before taking
    `gate_lock`.
    """
    nodes = plan.detail.objects(Change.NODE_FENCED)
    if not nodes:
        return []
    text = "is still renewing its Lease, so the machine is running. Power it off before fencing it."
    with connections.reaching(plan.cluster) as connection:
        return [
            Reason("node-alive", f"{node} {text}")
            for node in nodes
            if lease_is_renewed(connection, node.name)
        ]


def _check_confirmation(plan: Plan, confirm: str) -> None:
    if plan.confirmation and confirm.strip() != plan.confirmation:
        attested = plan.traits.attestation
        why = f"To attest that {attested}" if attested else "This plan destroys data. To confirm"
        raise Invalid(Reason("confirmation-needed", f"{why}, type the name {plan.confirmation}."))


def _by(actor: User | None) -> str:
    return f" by {actor.username}" if actor else ""
