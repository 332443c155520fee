"""Gives, confirms, voids and removes standing authorities.

A standing authority is an admin's approval in advance. It is either a standing approval, which covers a
remedy that loses no data, or a standing purge, which covers destroying PVs once their quarantine is over. It
becomes void when the person who gave it stops being an admin.
"""

from collections.abc import Iterable
from typing import TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from fleet.models import Cluster, Plan, Role, StandingAuthority, User
from fleet.services.core import access, audit
from fleet.services.core.errors import Refused
from fleet.services.plans import lifecycle
from reconciler.model.reasons import MaybeReason, Reason

A = TypeVar("A", bound=StandingAuthority)


def give(actor: User | None, new: A, same: Iterable[A], summary: str) -> A:
    """Save a new authority, and delete the void ones in `same`, which cover the same objects.

    Raise if one of those is not void. Call this inside `gate_lock`.
    """
    for other in same:
        if not other.voided_at:
            raise Refused("already-given", f"{other.approver} has already given a {other.noun} of {other}.")
        _delete(other)
    new.save()
    _record(actor, new, "saved", summary)
    return new


def remove(actor: User | None, given: StandingAuthority) -> None:
    """Remove an authority. The plans that it approved stop, unless they have done more than retain PVs."""
    access.require(actor, Role.ADMIN, given.cluster, given.namespace)
    with lifecycle.gate_lock():
        end(actor, given, f"Removed the {given.noun} of {given}.")


def end(actor: User | None, given: StandingAuthority, summary: str) -> None:
    """Remove an authority with no check of the actor's role, and audit that with this summary."""
    if _delete(given):
        _record(actor, given, "removed", summary)


def obstacle(given: StandingAuthority) -> MaybeReason:
    """Return why the authority cannot approve anything now, or an empty string if it can.

    This checks roles in the database, so it is right even if `void_lapsed` has not run yet.
    """
    now = _current(given)
    if now is None:
        return Reason("standing-void", f"The {given.noun} has been removed.")
    gave = f"{now.approver} gave the {now.noun}"
    if now.voided_at or not _is_admin(now.approver, now):
        return Reason("standing-void", f"{gave}, and no longer has the admin role that it needs.")
    if now.approver.lapsed:
        return Reason(
            "approver-lapsed", f"{gave}, and the identity provider has not recently confirmed their account."
        )
    if now.cluster.policy.second_person and not _is_confirmed(now):
        return Reason(
            "second-person",
            f"{now.cluster} requires a second person, and no other admin has confirmed the {now.noun}.",
        )
    if now.cluster.policy.second_person and now.unsigned:
        return Reason(
            "second-person",
            f"{now.cluster} requires two people, and {now.approver} has not yet confirmed the {now.noun} "
            "that the fleet's file gave in their name.",
        )
    return ""


def confirm(actor: User, given: A) -> A:
    """Record the actor's confirmation of the authority, and return the updated authority.

    The actor is normally the second admin. If the fleet's file gave the authority in the actor's name, they
    confirm it as their own instead. Confirming works before `second_person` is turned on, so that turning it
    on need not interrupt the authority.
    """
    access.require(actor, Role.ADMIN, given.cluster, given.namespace)
    with lifecycle.gate_lock():
        now = _current(given)
        if now is None or now.voided_at:
            raise Refused("standing-void", f"That {given.noun} is void or has been removed. Give it again.")
        if now.approver_id == actor.pk and now.unsigned:
            now.unsigned = False
            now.save(update_fields=["unsigned"])
            _record(
                actor,
                now,
                "signed",
                f"Confirmed as their own the {now.noun} of {now}, which the fleet's file gave.",
            )
            return now
        if now.approver_id == actor.pk:
            raise Refused("second-person", f"You gave this {now.noun}, so another admin must confirm it.")
        if _is_confirmed(now):
            waits = f" {now.approver} has yet to confirm it." if now.unsigned else ""
            raise Refused(
                "already-given", f"{now.confirmed_by} has already confirmed this {now.noun}.{waits}"
            )
        now.confirmed_by, now.confirmed_at = actor, timezone.now()
        now.save(update_fields=["confirmed_by", "confirmed_at"])
        _record(actor, now, "confirmed", f"Confirmed {now.approver}'s {now.noun} of {now}.")
    return now


def may_confirm(user: User, given: StandingAuthority) -> bool:
    open_to_it = given.unsigned if given.approver_id == user.pk else not _is_confirmed(given)
    return open_to_it and not given.voided_at and _is_admin(user, given)


def void_lapsed(cluster: Cluster | None = None) -> None:
    """Void each authority whose giver is no longer an admin, and drop confirmations by former admins."""
    scope = {"cluster": cluster} if cluster else {}
    for given in _rows(StandingAuthority).filter(voided_at=None, **scope):
        row = StandingAuthority.objects.filter(pk=given.pk, voided_at=None)
        subject, second = f"The {given.noun} of {given}", given.confirmed_by
        if not _is_admin(given.approver, given):
            with transaction.atomic():
                if row.update(voided_at=timezone.now()):
                    _record(None, given, "voided", f"{subject} is void: {given.approver} is no longer admin.")
        elif second and not _is_admin(second, given):
            with transaction.atomic():
                if row.filter(confirmed_by=second).update(confirmed_by=None, confirmed_at=None):
                    summary = f"{subject} is unconfirmed: {second} is no longer admin."
                    _record(None, given, "unconfirmed", summary)


def _delete(given: StandingAuthority) -> bool:
    """Delete the authority, and return whether it still existed.

    Its unstarted plans would be stopped anyway when a worker picks them up. They get a stop reason here so
    that their pages show it at once.
    """
    unstarted = Plan.objects.filter(standing=given, state=Plan.State.APPROVED)
    unstarted.update(stop_reason=f"The {given.noun} that approved this plan was removed.")
    return bool(StandingAuthority.objects.filter(pk=given.pk).delete()[0])


def _record(actor: User | None, given: StandingAuthority, event: str, summary: str) -> None:
    if given.purges:
        name, terms = (
            "standing-purge",
            {"scope": given.saved_scope, "quarantine_seconds": given.quarantine_seconds},
        )
    else:
        name, terms = "standing", {"rule": given.rule, "remedy": given.remedy}
    data = {"id": given.number, **terms}
    audit.record(
        actor, f"{name}.{event}", summary, cluster=given.cluster, namespace=given.namespace, data=data
    )


def _current(given: A) -> A | None:
    return _rows(type(given)).filter(pk=given.pk).first()


def _rows(model: type[A]) -> QuerySet[A]:
    return model.objects.prefetch_related("cluster", "approver", "confirmed_by")


def _is_confirmed(given: StandingAuthority) -> bool:
    second = given.confirmed_by
    return second is not None and not second.lapsed and _is_admin(second, given)


def _is_admin(user: User, given: StandingAuthority) -> bool:
    return access.can(user, Role.ADMIN, given.cluster, given.namespace)
