"""Whether an approval given ahead of time counts: its admin, and with `second_person` its second admin."""

from typing import Any, TypeVar

from django.apps import apps
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from fleet.models import Cluster, Role, User
from fleet.models.mandate import Mandate
from fleet.services.core import access, audit
from fleet.services.core.errors import Refused
from fleet.services.plans import lifecycle
from reconciler.model.reasons import MaybeReason, Reason

M = TypeVar("M", bound=Mandate)


def obstacle(mandate: Mandate) -> MaybeReason:
    """Why it approves nothing now. It asks the database, so it also holds between two sweeps."""
    now = _current(mandate)
    if now is None:
        return Reason("standing-void", f"The {mandate.NOUN} has been removed.")
    if now.voided_at or not _is_admin(now.approver, now):
        return Reason(
            "standing-void", f"{now.approver} gave the {now.NOUN}, and has since lost the role to do so."
        )
    if now.approver.lapsed:
        return Reason(
            "approver-lapsed",
            f"{now.approver} gave the {now.NOUN}, and the identity provider has not confirmed them lately.",
        )
    if now.cluster.policy.second_person and not _confirmed(now):
        return Reason(
            "second-person",
            f"{now.cluster} requires a second person, and no other admin has confirmed the {now.NOUN}.",
        )
    if now.cluster.policy.second_person and now.unsigned:
        return Reason(
            "second-person",
            f"{now.cluster} requires two people, and {now.approver} has not confirmed what a file gave.",
        )
    return ""


def confirm(actor: User, mandate: M) -> M:
    """It may be confirmed before `second_person` is turned on, so that it never stops."""
    access.require(actor, Role.ADMIN, mandate.cluster, mandate.namespace)
    with lifecycle.gate_lock():
        now = _current(mandate)
        if now is None or now.voided_at:
            raise Refused("standing-void", f"That {mandate.NOUN} is void or has been removed. Give it again.")
        if now.approver_id == actor.pk and now.unsigned:
            now.unsigned = False
            now.save(update_fields=["unsigned"])
            record(actor, now, "signed", f"Confirmed as their own the file's {now.NOUN} of {now}.")
            return now
        if now.approver_id == actor.pk:
            raise Refused("second-person", f"You gave this {now.NOUN}, so another admin must confirm it.")
        if _confirmed(now):
            raise Refused(
                "already-given",
                f"{now.confirmed_by} has already confirmed it."
                + f" It waits for {now.approver}." * now.unsigned,
            )
        now.confirmed_by, now.confirmed_at = actor, timezone.now()
        now.save(update_fields=["confirmed_by", "confirmed_at"])
        record(actor, now, "confirmed", f"Confirmed {now.approver}'s {now.NOUN} of {now}.")
    return now


def may_confirm(user: User, mandate: Mandate) -> bool:
    open_to_it = mandate.unsigned if mandate.approver_id == user.pk else not _confirmed(mandate)
    return open_to_it and not mandate.voided_at and _is_admin(user, mandate)


def void_lapsed(cluster: Cluster | None = None) -> None:
    """What someone gave or confirmed ends with their role, for good."""
    scope = {"cluster": cluster} if cluster else {}
    for model in apps.get_models():
        if issubclass(model, Mandate):
            for mandate in _rows(model).filter(voided_at=None, **scope):
                _sweep(mandate)


def record(actor: User | None, mandate: Mandate, event: str, summary: str) -> None:
    audit.record(
        actor,
        f"{mandate.AUDITED_AS}.{event}",
        summary,
        cluster=mandate.cluster,
        namespace=mandate.namespace,
        data={"id": mandate.pk, **mandate.terms},
    )


def _sweep(mandate: Mandate) -> None:
    row = type(mandate)._default_manager.filter(pk=mandate.pk, voided_at=None)
    subject, second = f"The {mandate.NOUN} of {mandate}", mandate.confirmed_by
    if not _is_admin(mandate.approver, mandate):
        with transaction.atomic():
            if row.update(voided_at=timezone.now()):
                record(None, mandate, "voided", f"{subject} is void: {mandate.approver} is no longer admin.")
    elif second and not _is_admin(second, mandate):
        with transaction.atomic():
            if row.filter(confirmed_by=second).update(confirmed_by=None, confirmed_at=None):
                record(
                    None, mandate, "unconfirmed", f"{subject} is unconfirmed: {second} is no longer admin."
                )


def _current(mandate: M) -> M | None:
    current: M | None = _rows(type(mandate)).filter(pk=mandate.pk).first()
    return current


def _rows(model: type[Any]) -> QuerySet[Any]:
    rows: QuerySet[Any] = model.objects.prefetch_related("cluster", "approver", "confirmed_by")
    return rows


def _confirmed(mandate: Mandate) -> bool:
    second = mandate.confirmed_by
    return second is not None and not second.lapsed and _is_admin(second, mandate)


def _is_admin(user: User, mandate: Mandate) -> bool:
    return access.can(user, Role.ADMIN, mandate.cluster, mandate.namespace)
