"""People and their roles. An admin of a cluster or a namespace sees and changes only the grants inside it."""

from typing import Any

from allauth.socialaccount.models import SocialAccount
from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef, Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from fleet.models import Cluster, Role, User
from fleet.services.admin import spelling, stoppages
from fleet.services.admin.accounts import people, sign_in
from fleet.services.core import access
from fleet.services.core.errors import Denied
from fleet.web.common.forms import ask_first, confirmed, posted, refusals_shown_on, shown_at, status_of, warn
from fleet.web.common.request import Request


class GrantForm(forms.Form):
    name = forms.CharField(max_length=150, widget=forms.TextInput({"autocomplete": "off"}))
    role = forms.TypedChoiceField(choices=Role.choices, coerce=lambda value: Role(int(value)))
    cluster = forms.ModelChoiceField(Cluster.objects.none(), to_field_name="name", required=False)
    namespace = forms.CharField(max_length=63, required=False, widget=forms.TextInput({"placeholder": "All"}))

    def __init__(self, admin: User, data: Any = None) -> None:
        super().__init__(data)
        choice: Any = self.fields["cluster"]
        whole_fleet = access.can(admin, Role.ADMIN)
        administered = admin.grants.filter(role=Role.ADMIN).values("cluster")
        choice.empty_label = "The whole fleet" if whole_fleet else None
        choice.queryset = (
            Cluster.objects.all() if whole_fleet else Cluster.objects.filter(pk__in=administered)
        )


@require_http_methods(["GET", "HEAD", "POST"])
def list_people(request: Request) -> HttpResponse:
    if not access.can_anywhere(request.user, Role.ADMIN):
        raise Denied("Only an admin can see people and their roles.")
    form = GrantForm(request.user, posted(request))
    if form.is_valid():
        name, *scope = (form.cleaned_data[field] for field in ("name", "role", "cluster", "namespace"))
        with refusals_shown_on(form):
            doubts = spelling.doubts(request.user, scope[1], scope[2:])
            if "add" in request.POST:
                added = people.add(request.user, name, *scope)
                warn(request, doubts)
                return _with_link(request, added)
            # Asked first, so that a refusal does not tell which names exist.
            access.require(request.user, Role.ADMIN, *scope[1:])
            person = people.named(name)
            try:
                with stoppages.of_person(person, confirmed=confirmed(request)):
                    given = people.grant(request.user, person, *scope)
            except stoppages.Unconfirmed as asked:
                return ask_first(request, f"Lower the role of {person}?", asked.stops, "people")
            messages.success(request, people.outcome_of(request.user, given))
            warn(request, doubts)
            return redirect("people")
    return _page(request, form)


@require_POST
def revoke_grant(request: Request, pk: int) -> HttpResponse:
    given = get_object_or_404(people.grants_administered_by(request.user), pk=pk)
    try:
        with stoppages.of_person(given.user, confirmed=confirmed(request)):
            people.revoke(request.user, given)
    except stoppages.Unconfirmed as asked:
        return ask_first(request, f"Remove {given.user} as {given}?", asked.stops, "people")
    messages.success(request, people.outcome_of(request.user, given, revoked=True))
    return redirect("overview" if given.user == request.user else "people")


@require_POST
def make_link(request: Request, pk: int) -> HttpResponse:
    return _with_link(request, _person(request, pk))


@require_POST
def deactivate(request: Request, pk: int) -> HttpResponse:
    person = _person(request, pk)
    try:
        with stoppages.of_person(person, confirmed=confirmed(request)):
            people.deactivate(request.user, person)
    except stoppages.Unconfirmed as asked:
        return ask_first(request, f"Deactivate {person}?", asked.stops, "people")
    messages.success(request, f"Deactivated {person}. Their sessions, password and tokens no longer work.")
    return redirect("people")


@require_POST
def reactivate(request: Request, pk: int) -> HttpResponse:
    person = _person(request, pk)
    people.reactivate(request.user, person)
    messages.success(
        request, f"Reactivated {person}. They need a new sign-in link, unless they use single sign-on."
    )
    return redirect("people")


def _person(request: Request, pk: int) -> User:
    access.require(request.user, Role.ADMIN)
    return get_object_or_404(User, pk=pk)


def _with_link(request: Request, person: User) -> HttpResponse:
    link = sign_in.new_link(request.user, person, shown_at(request))
    # The page that shows the link knows of it, so its own button may replace it.
    request.began_at = timezone.now()
    return _page(request, GrantForm(request.user), link=link, link_for=person)


def _page(request: Request, form: GrantForm, **context: Any) -> HttpResponse:
    whole_fleet = access.can(request.user, Role.ADMIN)
    grants = people.grants_administered_by(request.user)
    persons = User.objects.all() if whole_fleet else User.objects.filter(pk__in=grants.values("user"))
    search = request.GET.get("q", "").replace("\0", "").strip()[:150]
    rows = (
        persons.filter(username__icontains=search)
        .annotate(oidc=Exists(SocialAccount.objects.filter(user=OuterRef("pk"))))
        .prefetch_related(Prefetch("grants", grants.order_by("-role", "pk"), to_attr="shown_grants"))
        .order_by("-is_active", "username")
    )
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    context |= {"form": form, "page": page, "whole_fleet": whole_fleet, "search": search}
    return render(request, "accounts/people.html", context, status=status_of(form))
