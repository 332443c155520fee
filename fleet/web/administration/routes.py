"""The Notifications page, where an admin adds, tests and removes routes."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from fleet.models import Cluster, Notification, Role, Route
from fleet.services.admin import spelling, stoppages
from fleet.services.core import access
from fleet.services.notices import routes
from fleet.web.administration.forms import LabelsField
from fleet.web.common.forms import ask_first, confirmed, posted, refusals_shown_on, status_of, warn
from fleet.web.common.request import Request


class RouteForm(forms.Form):
    name = forms.CharField(max_length=100)
    url = forms.CharField(
        label="Apprise URL",
        max_length=routes.LONGEST_URL,
        help_text="Such as slack://TokenA/TokenB/TokenC. It is stored encrypted, and never shown again.",
        widget=forms.PasswordInput({"autocomplete": "off"}),
    )
    cluster_labels = LabelsField("Such as env=prod. Leave it empty to match all clusters.")
    namespaces = forms.CharField(
        required=False, help_text="Such as shop, preview-*. Leave it empty to match all."
    )
    owners = forms.CharField(
        required=False, help_text="Comma-separated team names. Leave it empty to match all."
    )
    urgency = forms.ChoiceField(
        choices=[
            ("info", "Everything"),
            ("warning", "Warnings and urgent notifications"),
            ("urgent", "Urgent notifications only"),
        ]
    )

    def clean_namespaces(self) -> list[str]:
        return str(self.cleaned_data["namespaces"]).replace(",", " ").split()

    def clean_owners(self) -> list[str]:
        return [name.strip() for name in self.cleaned_data["owners"].split(",") if name.strip()]


@require_http_methods(["GET", "HEAD", "POST"])
def show_routes(request: Request) -> HttpResponse:
    access.require(request.user, Role.ADMIN)
    form = RouteForm(posted(request))
    if form.is_valid():
        with refusals_shown_on(form):
            fields = dict(form.cleaned_data)
            route = routes.add(
                request.user, fields.pop("name"), fields.pop("url"), routes.conditions_from(fields)
            )
            messages.success(request, f"Added the route {route}. Send a test to check its URL.")
            warn(request, spelling.doubts(request.user, None, form.cleaned_data["namespaces"]))
            warn(request, spelling.of_owners(route.owners))
            labels = [f"{key}={value}" for key, value in route.cluster_labels.items()]
            warn(request, spelling.of_labels(Cluster.objects.all(), labels))
            return redirect("route-list")
    unsent = dict(Notification.objects.values_list("destination").annotate(Count("pk")))
    context = {
        "rows": [(route, unsent.get(route.destination, 0)) for route in Route.objects.all()],
        "for_everything": len(settings.NOTIFY_URLS),
        "form": form,
    }
    return render(request, "administration/routes.html", context, status=status_of(form))


@require_POST
def send_test(request: Request, pk: int) -> HttpResponse:
    routes.send_test(request.user, route := _route(request, pk))
    messages.success(request, f"{route.service} accepted the test message for {route}.")
    return redirect("route-list")


@require_POST
def remove_route(request: Request, pk: int) -> HttpResponse:
    route = _route(request, pk)
    if not confirmed(request) and (stops := stoppages.of_route(route)):
        return ask_first(request, f"Remove the route {route}?", stops, "route-list")
    routes.remove(request.user, route)
    messages.success(request, f"Removed the route {route}.")
    return redirect("route-list")


def _route(request: Request, pk: int) -> Route:
    access.require(request.user, Role.ADMIN)
    return get_object_or_404(Route, pk=pk)
