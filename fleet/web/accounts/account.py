"""A person's own roles and password."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import SetPasswordForm
from django.forms import CharField, PasswordInput
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from fleet.models import User
from fleet.services.admin.accounts import sign_in
from fleet.services.core.errors import Invalid
from fleet.web.accounts.sign_in import CAME_BY_LINK, client_address
from fleet.web.common.forms import posted, refusals_shown_on, status_of
from fleet.web.common.request import Request


@require_http_methods(["GET", "HEAD", "POST"])
def show_account(request: Request) -> HttpResponse:
    user = request.user
    form = _password_form(request)
    if form.is_valid():
        with refusals_shown_on(form):
            if "current" in form.fields:
                _check_current(request, form.cleaned_data["current"])
            sign_in.set_password(user, form.cleaned_data["new_password1"])
            update_session_auth_hash(request, user)
            request.session.pop(CAME_BY_LINK, None)
            messages.success(request, "Your password is set, and your other sessions are signed out.")
            return redirect("account")
    context = {"form": form, "grants": user.grants.select_related("cluster"), "oidc": sign_in.uses_oidc(user)}
    return render(request, "accounts/account.html", context, status=status_of(form))


def _password_form(request: Request) -> "SetPasswordForm[User]":
    form = SetPasswordForm(request.user, posted(request))
    form.fields["new_password1"].help_text = "At least 12 characters, and not a common password."
    form.fields["new_password2"].label, form.fields["new_password2"].help_text = "New password again", ""
    if request.user.has_usable_password() and not request.session.get(CAME_BY_LINK):
        widget = PasswordInput({"autocomplete": "current-password"})
        form.fields["current"] = CharField(label="Current password", strip=False, widget=widget)
        form.order_fields(["current"])
    return form


def _check_current(request: Request, password: str) -> None:
    """Check the current password with a sign-in's rate limit, so a session cannot be used to guess it."""
    try:
        sign_in.check_password(request.user.username, password, client_address(request))
    except Invalid:
        raise Invalid("The current password is wrong.") from None
