"""Single sign-on. django-allauth runs the OIDC protocol, and this module decides who is let in.

allauth's own pages for signing up and linking accounts are never reached.
"""

import logging
from typing import Any, NoReturn
from urllib.parse import parse_qs, urlsplit

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac
from django.views.decorators.http import require_GET
from requests import RequestException

from fleet.services.admin.accounts import oidc_accounts, oidc_rechecks
from fleet.services.core.errors import Denied, Invalid, ServiceError
from fleet.web.accounts.sign_in import enter, refuse

logger = logging.getLogger(__name__)


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        # Providers differ in which of the two holds the groups.
        token, info = (sociallogin.account.extra_data.get(part, {}) for part in ("id_token", "userinfo"))
        try:
            if not token.get("sub") or token["sub"] != info.get("sub"):
                raise Denied("The provider's ID token is missing, or is about someone else.")
            if token.get("nonce") != _nonce(request.GET.get("state", "")):
                raise Denied("The provider's ID token was made for another sign-in. Try again.")
            user = oidc_accounts.admit({**token, **info})
        except ServiceError as error:
            raise ImmediateHttpResponse(refuse(request, error)) from None
        # allauth's name for the refresh token.
        oidc_rechecks.remember(user, sociallogin.token.token_secret)
        raise ImmediateHttpResponse(enter(request, user, "OIDC", sociallogin.state.get("next")))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, **_: Any
    ) -> NoReturn:
        raise ImmediateHttpResponse(_failed(request, exception))

    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return False


@login_not_required
@require_GET
def start(request: HttpRequest, provider_id: str) -> HttpResponse:
    """Redirect to the provider. This is a GET, as the content security policy stops a form's redirect."""
    response = _through(views.login, request, provider_id)
    # allauth sends no nonce, and some providers insist on one.
    if states := parse_qs(urlsplit(response.get("Location", "")).query).get("state"):
        response["Location"] += f"&nonce={_nonce(states[0])}"
    return response


@login_not_required
@require_GET
def finish(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _through(views.callback, request, provider_id)


def _nonce(state: str) -> str:
    return salted_hmac("oidc-nonce", state, algorithm="sha256").hexdigest()


def _through(view: Any, request: HttpRequest, provider_id: str) -> HttpResponse:
    if not settings.OIDC_ISSUER or provider_id != oidc_accounts.PROVIDER:
        raise Http404
    if settings.BROWSER_HOST:
        # allauth makes the callback's address from the host, and the provider knows only FLEETKEEPER_URL.
        request.META["HTTP_HOST"] = urlsplit(settings.PUBLIC_URL).netloc
    try:
        response: HttpResponse = view(request, provider_id)
    except (RequestException, OAuth2Error, KeyError) as error:
        # allauth lets these through when the provider's discovery document is unreachable or incomplete.
        return _failed(request, error)
    return response


def _failed(request: HttpRequest, error: Exception | None) -> HttpResponse:
    if error is None:
        return refuse(
            request, Invalid(f"Signing in with {settings.OIDC_NAME} was cancelled or expired. Try again.")
        )
    logger.warning("OIDC sign-in failed: %s: %s", type(error).__name__, error)
    reason = f"Signing in with {settings.OIDC_NAME} failed. Try again; the server's log has the cause."
    return refuse(request, Invalid(reason))
