"""Manages API tokens. A token acts as its owner, with the roles that they have at the time of each call."""

import hashlib
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from fleet.models import ApiToken, Role, User
from fleet.services.core import access, audit
from fleet.services.core.errors import Denied, Invalid, Refused

DEFAULT_DAYS = 90
MAX_DAYS = 366
# The prefix lets a secret scanner recognise a token.
PREFIX = "fk_"


class Lapsed(Exception):
    def __init__(self, user: User) -> None:
        super().__init__(
            f"The identity provider has not confirmed {user} recently. This token will work once they "
            "sign in again."
        )


def digest_of(secret: str) -> str:
    """Return the SHA-256 of a secret. Secrets are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def visible_to(user: User) -> QuerySet[ApiToken]:
    tokens = ApiToken.objects.select_related("user")
    return tokens if access.can(user, Role.ADMIN) else tokens.filter(user=user)


@transaction.atomic
def create(
    actor: User | None, user: User, name: str = "token", *, days: int = DEFAULT_DAYS, read_only: bool = False
) -> tuple[ApiToken, str]:
    """Create a token, and return it with its secret. Only the secret's hash is stored."""
    if actor is not None and actor.pk != user.pk:
        raise Denied("A token acts under its owner's name, so only they can make one.")
    if not user.is_active:
        raise Refused("user-deactivated", f"{user} is deactivated. Reactivate them first.")
    if not 1 <= days <= MAX_DAYS:
        raise Invalid(f"A token lasts between 1 and {MAX_DAYS} days.")
    if not (name.strip() and name.isprintable() and len(name) <= 100):
        raise Invalid("Give the token a name of up to 100 characters, on one line.")
    secret = PREFIX + secrets.token_urlsafe(32)
    token = ApiToken.objects.create(
        user=user,
        name=name.strip(),
        digest=digest_of(secret),
        hint=secret[:7],
        read_only=read_only,
        expires_at=timezone.now() + timedelta(days=days),
    )
    audit.record(
        actor,
        "token.created",
        f"Made the {'read-only ' if read_only else ''}API token {token.name} for {user}",
        target=f"User/{user}",
        data={"token": token.pk, "read_only": read_only, "expires_at": token.expires_at},
    )
    return token, secret


@transaction.atomic
def revoke(actor: User | None, token: ApiToken) -> None:
    if actor is not None and actor.pk != token.user_id:
        access.require(actor, Role.ADMIN)
    if ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(
            actor,
            "token.revoked",
            f"Revoked the API token {token.name} of {token.user}",
            target=f"User/{token.user}",
            data={"token": token.pk},
        )
    token.refresh_from_db()


def authenticate(secret: str) -> ApiToken | None:
    now = timezone.now()
    token = (
        ApiToken.objects.filter(
            digest=digest_of(secret), revoked_at=None, expires_at__gt=now, user__is_active=True
        )
        .select_related("user")
        .prefetch_related("user__grants")
        .first()
    )
    if token and token.user.lapsed:
        raise Lapsed(token.user)
    # Update this every few minutes at most, so that API reads do not each cause a write.
    if token and (token.last_used_at is None or now - token.last_used_at > timedelta(minutes=5)):
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token
