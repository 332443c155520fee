"""API tokens: a person's own, and everyone's for an admin of the fleet."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from fleet.models import User
from fleet.services.admin.accounts import tokens
from fleet.services.core.errors import Refused
from fleet.web.common.forms import posted, refusals_shown_on, shown_at, status_of
from fleet.web.common.request import Request


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What the token is for, such as prometheus.")
    days = forms.IntegerField(
        label="Days until it expires", min_value=1, max_value=tokens.MAX_DAYS, initial=tokens.DEFAULT_DAYS
    )
    read_only = forms.BooleanField(
        label="Read-only",
        required=False,
        initial=True,
        help_text="A read-only token cannot propose or approve plans.",
    )


@require_http_methods(["GET", "HEAD", "POST"])
def list_tokens(request: Request) -> HttpResponse:
    form, secret = TokenForm(posted(request)), ""
    if form.is_valid():
        with refusals_shown_on(form), transaction.atomic():
            _refuse_repeat(request, form.cleaned_data["name"])
            # Shown in this reply and never again: a redirect would have to store it somewhere.
            _, secret = tokens.create(request.user, request.user, **form.cleaned_data)
            form = TokenForm()
    active = Q(revoked_at__isnull=True, expires_at__gt=timezone.now())
    rows = tokens.visible_to(request.user).annotate(active=active).order_by("-active", "-pk")
    context = {
        "form": form,
        "secret": secret,
        "page": Paginator(rows, 50).get_page(request.GET.get("page")),
        "example": f'curl -H "Authorization: Bearer $TOKEN" {settings.PUBLIC_URL}/api/v1/findings/',
    }
    return render(request, "accounts/tokens.html", context, status=status_of(form))


@require_POST
def revoke_token(request: Request, pk: int) -> HttpResponse:
    token = get_object_or_404(tokens.visible_to(request.user), pk=pk)
    tokens.revoke(request.user, token)
    messages.success(request, f"Revoked {token.name}. Calls that use it are refused from now on.")
    return redirect("tokens")


def _refuse_repeat(request: Request, name: str) -> None:
    # Locked, so that of two requests at once the second sees the first's token.
    user, since = User.objects.select_for_update(no_key=True).get(pk=request.user.pk), shown_at(request)
    if since and user.tokens.filter(name=name, created_at__gt=since, revoked_at=None).exists():
        raise Refused(
            "already-made",
            f"This form has already made the token {name}. If it is lost, revoke it and make another.",
        )
