"""Creates and updates an account and its roles from the identity provider's OIDC claims."""

import re
from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.utils import timezone

from fleet.models import Cluster, Grant, Role, User
from fleet.services.admin.accounts import people
from fleet.services.admin.accounts.tokens import digest_of
from fleet.services.core import audit
from fleet.services.core.errors import Denied, Invalid
from fleet.services.plans import lifecycle
from reconciler.model.reasons import Reason

PROVIDER = "sso"


def admit(claims: dict[str, Any]) -> User:
    """Return the user for these claims, created if need be. Raise Denied if they may not sign in.

    An account is matched by issuer and subject only, because anyone can claim a name or an email address.
    """
    uid = _uid(claims)
    with lifecycle.gate_lock(), audit.gathered():
        # Under the lock, no cluster that these roles name can be removed.
        wanted = _grants_for(_groups(claims))
        account = SocialAccount.objects.filter(provider=PROVIDER, uid=uid).select_related("user").first()
        user: User | None = account.user if account else _create(uid, claims) if wanted else None
        if user:
            _confirm_access(user, wanted)
    # Refuse outside the transaction, so that the removal of roles is committed and applies to the person's
    # tokens too.
    if user and user.is_active and user.grants.exists():
        return user
    deactivated = user is not None and not user.is_active
    audit.record(
        audit.ANONYMOUS,
        "user.sign-in-failed",
        f"{user or _name_in(claims)} came by OIDC, but {'is deactivated' if deactivated else 'has no role'}",
        target=f"User/{user}" if user else "",
    )
    if deactivated:
        raise Denied(Reason("user-deactivated", "Your account is deactivated. Ask an administrator."))
    raise Denied("None of your groups has a role in Fleetkeeper. Ask an administrator to map one.")


@lifecycle.gate_lock()
def renew(user: User, claims: dict[str, Any], *, whole: bool) -> None:
    """Update a user's roles from claims that were fetched between sign-ins.

    `whole` is False if the claims came without an ID token, and so may lack the groups.
    """
    if not SocialAccount.objects.filter(provider=PROVIDER, uid=_uid(claims), user=user).exists():
        return
    # The groups may be only in the ID token, so their absence without one does not mean that they were
    # removed.
    if whole or _groups_claim(claims) is not None or not user.grants.filter(from_oidc=True).exists():
        _confirm_access(user, _grants_for(_groups(claims)))


def _confirm_access(user: User, wanted: list[Grant]) -> None:
    user.vouched_at = timezone.now()
    user.save(update_fields=["vouched_at"])
    people.follow_groups(user, wanted)


def _uid(claims: dict[str, Any]) -> str:
    return digest_of(f"{settings.OIDC_ISSUER} {claims['sub']}")


def _groups(claims: dict[str, Any]) -> set[str]:
    value = _groups_claim(claims)
    return {group for group in (value if isinstance(value, list) else [value]) if isinstance(group, str)}


def _groups_claim(claims: dict[str, Any]) -> Any:
    """Return the value of the groups claim.

    Its name may be a dotted path, like Keycloak's realm_access.roles, or a URL that contains dots itself.
    """
    name = settings.OIDC_GROUPS_CLAIM
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _grants_for(groups: set[str]) -> list[Grant]:
    mapped = [entry for entry in settings.OIDC_GROUP_ROLES if entry.group in groups]
    clusters = Cluster.objects.in_bulk([entry.cluster for entry in mapped], field_name="name")
    return [
        Grant(role=Role[entry.role.upper()], cluster=clusters.get(entry.cluster), namespace=entry.namespace)
        for entry in mapped
        # A cluster that is not registered must give nothing, and never the whole fleet.
        if not entry.cluster or entry.cluster in clusters
    ]


def _name_in(claims: dict[str, Any]) -> str:
    offered = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
    return re.sub(r"[^A-Za-z0-9@.+_-]+", "-", offered)[:130].strip("@.+_-") or "user"


def _create(uid: str, claims: dict[str, Any]) -> User:
    name = _name_in(claims)
    try:
        people.check_name_is_free(name)
    except Invalid:
        name = f"{name}-{uid[:8]}"
    user = User.objects.create_user(name)
    SocialAccount.objects.create(user=user, provider=PROVIDER, uid=uid)
    data = {"issuer": settings.OIDC_ISSUER, "subject": claims["sub"]}
    audit.record(None, "user.added", f"Added {user} at their first sign-in", target=f"User/{user}", data=data)
    return user
