"""The fleet-wide freeze."""

from datetime import datetime

from django.utils import timezone

from fleet.models import Cluster, Freeze, Plan, Role, User
from fleet.services.core import access, audit
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle

MAX_REASON = 1000


def current_freeze() -> Freeze | None:
    return Freeze.objects.filter(since__isnull=False).first()


def freeze(actor: User | None, reason: str = "") -> Freeze:
    """Refuse every approval, and stop each approved plan before its next step."""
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
        # Written on each plan, so that one which sleeps through a short freeze still stops.
        stopped = Plan.objects.active().filter(stop_reason="")
        count = stopped.update(stop_reason=str(state), wake_at=state.since)
        audit.record(actor, "fleet.frozen", str(state), data={"reason": state.reason, "stopped": count})
    return state


def unfreeze(actor: User | None, shown_at: datetime | None = None) -> None:
    access.require(actor, Role.ADMIN)
    with lifecycle.gate_lock() as state:
        if state.since and shown_at and state.since > shown_at:
            raise Refused(
                "page-outdated",
                f"This page shows an earlier freeze. Since then, {state}",
                "Reload it to lift that one.",
            )
        if state.since:
            Freeze(pk=state.pk).save()
            audit.record(
                actor, "fleet.unfrozen", "Lifted the freeze. The plans that it stopped stay stopped."
            )


def why_no_writes(cluster: Cluster) -> str:
    """Return why nothing may be written to the cluster now, or an empty string."""
    if not cluster.allow_writes:
        return f"{cluster} is read-only. An admin can allow writes in its settings."
    return str(current_freeze() or "")
