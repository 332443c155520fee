"""Signs people in with one-time links and rate-limited passwords."""

import secrets
from datetime import datetime, timedelta

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth import authenticate
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from fleet.models import PasswordThrottle, Role, SignInLink, User
from fleet.services.admin.accounts import people
from fleet.services.admin.accounts.tokens import digest_of
from fleet.services.core import access, audit
from fleet.services.core.errors import Denied, Invalid, Refused, ServiceError

# This is hard-coded, because `reverse` would make each command that prints a link import every view.
LINK_PATH = "accounts/link/"
LINK_LIFE = timedelta(hours=24)
THROTTLE_WINDOW = timedelta(minutes=15)
# The lowest limit applies to one name from one address, so that a single stranger cannot lock the user out.
TRIES_FOR_NAME_AT_ADDRESS = 5
TRIES_FOR_NAME = 25
TRIES_FOR_ADDRESS = 50


class Throttled(ServiceError):
    status = 429

    def __init__(self, sentence: str) -> None:
        super().__init__("throttled", sentence)


def uses_oidc(user: User) -> bool:
    return bool(SocialAccount.objects.filter(user=user).exists())


@transaction.atomic
def new_link(actor: User | None, user: User, shown_at: datetime | None = None) -> str:
    """Return a URL that signs the person in once and lets them set a password. Any earlier link is voided."""
    access.require(actor, Role.ADMIN)
    if not user.is_active:
        raise Refused("user-deactivated", f"{user} is deactivated. Reactivate them first.")
    _refuse_oidc(user)
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    if shown_at and SignInLink.objects.filter(user=user, expires_at__gt=shown_at + LINK_LIFE).exists():
        raise Refused(
            "page-outdated",
            f"A link for {user} was made after that page was opened, and it still works.",
            "To void it and make another, open People again.",
        )
    key = secrets.token_urlsafe(32)
    SignInLink.objects.update_or_create(
        user=user, defaults={"digest": digest_of(key), "expires_at": timezone.now() + LINK_LIFE}
    )
    audit.record(actor, "user.link-made", f"Made a one-time sign-in link for {user}", target=f"User/{user}")
    return f"{settings.PUBLIC_URL}/{LINK_PATH}?key={key}"


@transaction.atomic
def use_link(key: str, address: str = "") -> User:
    """Use up a sign-in link and return its user. Clear the password lockouts of the user and the address."""
    links = SignInLink.objects.filter(
        digest=digest_of(key), expires_at__gt=timezone.now(), user__is_active=True
    )
    link = links.select_related("user").first()
    if link is None or not links.delete()[0]:
        raise Denied(
            "This sign-in link has been used, has expired or is incomplete.",
            "Ask an administrator for another, or run `fleetkeeper user link NAME` on the server.",
        )
    theirs = Q(key__startswith=_name_key(link.user.username))
    PasswordThrottle.objects.filter(theirs | Q(key=_address_key(address))).delete()
    return link.user


def check_password(name: str, password: str, address: str) -> User:
    """Return the user if the password is right. A wrong name raises the same error as a wrong password."""
    limits = {
        _name_key(name) + _address_key(address): TRIES_FOR_NAME_AT_ADDRESS,
        _name_key(name): TRIES_FOR_NAME,
        _address_key(address): TRIES_FOR_ADDRESS,
    }
    _count_try(limits)
    known = people.find(name)
    user = authenticate(username=known.username if known else "", password=password)
    if user is None:
        # Do not log an unknown name, since it is often a password typed into the wrong box.
        audit.record(
            audit.ANONYMOUS,
            "user.sign-in-failed",
            f"A wrong password for {known}" if known else "Someone tried to sign in with an unknown name",
            target=f"User/{known}" if known else "",
            data={"address": address},
        )
        raise Invalid("The name or the password is wrong.")
    PasswordThrottle.objects.filter(key=next(iter(limits))).delete()
    for key in limits:
        PasswordThrottle.objects.filter(key=key, tries__gt=0).update(tries=F("tries") - 1)
    return user


@transaction.atomic
def set_password(user: User, password: str) -> None:
    """Set the user's password, which also ends their other sessions."""
    _refuse_oidc(user)
    user.set_password(password)
    user.save(update_fields=["password"])
    SignInLink.objects.filter(user=user).delete()
    audit.record(user, "user.password-set", f"{user} set their password", target=f"User/{user}")


def record_sign_in(user: User, method: str, address: str) -> None:
    data = {"method": method, "address": address}
    audit.record(user, "user.signed-in", f"{user} signed in by {method}", target=f"User/{user}", data=data)


def _name_key(name: str) -> str:
    return digest_of(f"name {name.lower()}")[:32]


def _address_key(address: str) -> str:
    return digest_of(f"address {address}")[:32]


def _count_try(limits: dict[str, int]) -> None:
    """Count an attempt, or raise Throttled. Counting before the check stops guesses made in parallel."""
    PasswordThrottle.objects.filter(started_at__lt=timezone.now() - THROTTLE_WINDOW).delete()
    with transaction.atomic():
        for key, limit in limits.items():
            PasswordThrottle.objects.get_or_create(key=key)
            if not PasswordThrottle.objects.filter(key=key, tries__lt=limit).update(tries=F("tries") + 1):
                raise Throttled(
                    f"Too many wrong passwords. Try again in {THROTTLE_WINDOW.seconds // 60} minutes, "
                    "or ask an administrator for a sign-in link."
                )


def _refuse_oidc(user: User) -> None:
    if uses_oidc(user):
        raise Refused(
            "single-sign-on-only",
            f"{user} signs in through {settings.OIDC_NAME}, which a password or link would bypass.",
        )
