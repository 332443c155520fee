"""Signing in and out."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, logout
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods, require_POST

from fleet.models import User
from fleet.services.admin.accounts import sign_in
from fleet.services.core import audit
from fleet.services.core.errors import ServiceError
from fleet.web.common.request import Request

# In the session of someone who came by a link, and so may choose a password without knowing the old one.
CAME_BY_LINK = "came_by_link"


class SignInForm(forms.Form):
    username = forms.CharField(
        label="Name",
        max_length=150,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none", "autofocus": True}),
    )
    password = forms.CharField(
        max_length=1000, strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def with_password(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _page(request, SignInForm())
    form = SignInForm(request.POST)
    if not form.is_valid():
        return _page(request, form, status=400)
    try:
        user = sign_in.check_password(
            form.cleaned_data["username"], form.cleaned_data["password"], client_address(request)
        )
    except ServiceError as error:
        return _page(request, form, error.reasons, error.status)
    return enter(request, user, "password", request.GET.get("next"))


@login_not_required
@require_http_methods(["GET", "POST"])
def with_link(request: HttpRequest) -> HttpResponse:
    # A chat or a mail scanner opens each link that it can reach, and would be given the session.
    if request.method == "GET" and not settings.ON_LOOPBACK:
        return render(request, "accounts/link.html")
    try:
        user = sign_in.use_link(request.GET.get("key", "").strip(), client_address(request))
    except ServiceError as error:
        if request.user.is_authenticated:
            messages.warning(
                request, f"That link no longer works. You are still signed in as {request.user}."
            )
            return redirect("overview")
        return refuse(request, error)
    response = enter(request, user, "link", None)
    request.session[CAME_BY_LINK] = True
    messages.info(
        request, "That link cannot be used again. To sign in later, set a password on the Account page."
    )
    return response


@require_POST
def sign_out(request: Request) -> HttpResponse:
    audit.record(request.user, "user.signed-out", f"{request.user} signed out", target=f"User/{request.user}")
    logout(request)
    return redirect("account_login")


def enter(request: HttpRequest, user: User, method: str, next_url: str | None) -> HttpResponse:
    sign_in.record_sign_in(user, method, client_address(request))
    request.session.flush()
    login(request, user)
    if next_url and next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None):
        return redirect(next_url)
    return redirect("overview")


def refuse(request: HttpRequest, error: ServiceError) -> HttpResponse:
    return _page(request, SignInForm(), error.reasons, error.status)


def client_address(request: HttpRequest) -> str:
    """Return the client's IP address, as the outermost trusted proxy saw it.

    Each trusted proxy appends an address to X-Forwarded-For. Any earlier entry could be forged.
    """
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.META.get("REMOTE_ADDR", "")]
    hops = [hop.strip()[:64] for hop in hops if hop.strip()]
    return hops[-min(settings.TRUSTED_PROXIES + 1, len(hops))] if hops else ""


def _page(
    request: HttpRequest, form: SignInForm, reasons: tuple[str, ...] = (), status: int = 200
) -> HttpResponse:
    context = {
        "form": form,
        "reasons": reasons,
        "next": request.GET.get("next", ""),
        "provider": settings.OIDC_NAME if settings.OIDC_ISSUER else "",
    }
    return render(request, "accounts/sign_in.html", context, status=status)
