"""The two switches that stop all writes: the fleet-wide freeze, and a cluster's read-only setting."""

from datetime import datetime

from django.utils import timezone

from fleet.models import Cluster, Freeze, Plan, Role, User
from fleet.models.plan import PlanQuerySet
from fleet.services.core import access, audit
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle
from reconciler.model.reasons import MaybeReason, Reason

MAX_REASON = 1000


def current_freeze() -> Freeze | None:
    return Freeze.objects.filter(since__isnull=False).first()


def freeze(actor: User | None, reason: str = "") -> Freeze:
    """Freeze the fleet: refuse every approval, and stop each approved plan before its next step."""
    access.require(actor, Role.ADMIN)
    if len(reason) > MAX_REASON:
        raise Invalid(f"The reason is too long. Keep it to {MAX_REASON} characters.")
    with lifecycle.gate_lock() as state:
        if state.since:
            return state
        state.since = timezone.now()
        state.by = actor.username if actor else "The server's command line"
        state.reason = reason.strip()
        state.save()
        count = _stop(Plan.objects.all(), str(state))
        audit.record(actor, "fleet.frozen", str(state), data={"reason": state.reason, "stopped": count})
    return state


def unfreeze(actor: User | None, shown_at: datetime | None = None) -> None:
    access.require(actor, Role.ADMIN)
    with lifecycle.gate_lock() as state:
        if state.since and shown_at and state.since > shown_at:
            raise Refused(
                "page-outdated",
                f"This page shows an earlier freeze. Since then, {state}",
                "Reload the page to lift the current freeze.",
            )
        if state.since:
            Freeze(pk=state.pk).save()
            audit.record(
                actor, "fleet.unfrozen", "Lifted the freeze. The plans that it stopped stay stopped."
            )


def why_no_writes(cluster: Cluster) -> MaybeReason:
    """Return why nothing may be written to the cluster now, or an empty string."""
    if frozen := current_freeze():
        return Reason("frozen", str(frozen))
    return "" if cluster.allow_writes else Reason("read-only", _read_only(cluster))


def stop_plans_of(cluster: Cluster) -> None:
    """Stop the approved plans of a cluster whose writes were turned off, even if they are turned on again."""
    _stop(Plan.objects.filter(cluster=cluster), _read_only(cluster))


def _stop(plans: PlanQuerySet, reason: str) -> int:
    """Ask the approved and running plans to stop, and return how many were asked.

    The reason is stored on each plan, so that a plan which is asleep throughout a short freeze still stops.
    """
    return plans.active().filter(stop_reason="").update(stop_reason=reason, wake_at=timezone.now())


def _read_only(cluster: Cluster) -> str:
    return f"{cluster} is read-only. An admin can allow writes in its settings."
