"""Rechecks each single sign-on user with the identity provider, so that access here ends when it does there.

Only a successful answer extends a person's access. A refusal removes no roles, because it may only mean that
the refresh token has expired. The access then lapses by itself, until the person signs in again.
"""

import logging
from datetime import datetime, timedelta
from typing import Any

import jwt
import requests
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from fleet.models import RefreshToken, User
from fleet.services.admin.accounts import oidc_accounts
from fleet.services.core import audit, credentials
from reconciler.sources.errors import BadCredentials

EVERY = timedelta(minutes=20)
TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


def remember(user: User, refresh_token: str) -> None:
    if not refresh_token:
        return
    with credentials.keys_held():
        fields = {"issuer": settings.OIDC_ISSUER, "encrypted": credentials.encrypt(refresh_token)}
        RefreshToken.objects.update_or_create(user=user, defaults=fields | {"asked_at": timezone.now()})


def due() -> QuerySet[RefreshToken]:
    """Return the refresh tokens that are due for a recheck, and that came from the current issuer."""
    tokens = RefreshToken.objects.filter(issuer=settings.OIDC_ISSUER, user__is_active=True)
    return tokens.filter(asked_at__lte=timezone.now() - EVERY)


def recheck_due() -> None:
    try:
        provider = _get(f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration")
        for token in due().select_related("user").order_by("asked_at"):
            # Mark the token first, so that it is used only once. A provider treats a second use as theft, and
            # revokes it.
            if due().filter(pk=token.pk).update(asked_at=(now := timezone.now())):
                _recheck(provider, token, now)
    except requests.RequestException as error:
        logger.warning("The identity provider could not be reached to recheck its users: %s", error)


def _recheck(provider: dict[str, Any], token: RefreshToken, asked_at: datetime) -> None:
    # This matches nothing if the person has signed in again in the meantime.
    row = RefreshToken.objects.filter(pk=token.pk, asked_at=asked_at)
    try:
        granted = _refresh(provider, credentials.decrypt(token.encrypted))
        if granted is None:
            _forget(row, token.user)
            return
        if rotated := granted.get("refresh_token"):
            with credentials.keys_held():
                row.update(encrypted=credentials.encrypt(rotated))
        info = _get(provider["userinfo_endpoint"], Authorization=f"Bearer {granted['access_token']}")
        claims = _id_claims(provider, granted)
        if claims.get("sub", info["sub"]) == info["sub"] and row.exists():
            oidc_accounts.renew(token.user, claims | info, whole=bool(claims))
    except (requests.HTTPError, requests.JSONDecodeError, jwt.PyJWTError, BadCredentials, KeyError) as error:
        logger.warning("The identity provider did not confirm %s: %r", token.user, error)


def _refresh(provider: dict[str, Any], refresh_token: str) -> dict[str, Any] | None:
    """Exchange the refresh token and return the reply, or None if the provider no longer accepts it."""
    app: Any = settings.SOCIALACCOUNT_PROVIDERS["openid_connect"]["APPS"][0]
    form, auth = {"grant_type": "refresh_token", "refresh_token": refresh_token}, None
    # The same choice as allauth makes at sign-in.
    methods = provider.get("token_endpoint_auth_methods_supported", [])
    if "client_secret_basic" in methods and "client_secret_post" not in methods:
        auth = (app["client_id"], app["secret"])
    else:
        form |= {"client_id": app["client_id"], "client_secret": app["secret"]}
    reply = requests.post(
        provider["token_endpoint"], form, auth=auth, timeout=TIMEOUT_SECONDS, allow_redirects=False
    )
    if reply.status_code == 400:
        return None
    reply.raise_for_status()
    return dict(reply.json())


def _id_claims(provider: dict[str, Any], granted: dict[str, Any]) -> dict[str, Any]:
    """Return the claims of the reply's ID token, or none if it has no such token.

    As at sign-in, the signature is not checked, because the token came straight from the provider over TLS.
    """
    if "id_token" not in granted:
        return {}
    app: Any = settings.SOCIALACCOUNT_PROVIDERS["openid_connect"]["APPS"][0]
    checks: Any = {"verify_signature": False, "verify_iss": True, "verify_aud": True, "verify_exp": True}
    return jwt.decode(
        granted["id_token"], options=checks, issuer=provider["issuer"], audience=app["client_id"]
    )


@transaction.atomic
def _forget(row: QuerySet[RefreshToken], user: User) -> None:
    if row.delete()[0]:
        summary = f"The identity provider no longer confirms {user}. Their access lapses unless they sign in"
        audit.record(None, "user.unconfirmed", summary, target=f"User/{user}")


def _get(url: str, **headers: str) -> dict[str, Any]:
    reply = requests.get(url, headers=headers, timeout=TIMEOUT_SECONDS)
    reply.raise_for_status()
    return dict(reply.json())
