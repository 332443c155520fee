"""What surrounds every page: the navigation and the banners."""

from typing import Any, NamedTuple

from django import template
from django.urls import reverse

from fleet.models import Role
from fleet.services.approvals import freezing
from fleet.services.core import access, health

register = template.Library()


class Entry(NamedTuple):
    route: str
    text: str
    icon: str


FLEET = (
    Entry("overview", "Overview", "home"),
    Entry("finding-list", "Findings", "search"),
    Entry("plan-list", "Plans", "plan"),
    Entry("workload-list", "Workloads", "workload"),
    Entry("cloneset-list", "CloneSets", "copy"),
    Entry("claim-list", "PVCs", "claim"),
    Entry("fleet-protection", "Protection", "shield"),
    Entry("quarantine-list", "Quarantine", "archive"),
    Entry("savings", "Savings", "volume"),
    Entry("loss-list", "Losses", "warning"),
    Entry("cluster-list", "Clusters", "cluster"),
    Entry("audit-list", "Audit log", "log"),
    Entry("glossary", "Glossary", "info"),
)
PEOPLE = Entry("people", "People", "people")
ROUTES = Entry("route-list", "Notifications", "inbox")
SETTINGS = (
    Entry("standing-list", "Approvals", "lock"),
    ROUTES,
    PEOPLE,
    Entry("tokens", "API tokens", "key"),
    Entry("account", "Account", "person"),
)


@register.inclusion_tag("layout/navigation.html", takes_context=True)
def navigation(context: template.Context) -> dict[str, Any]:
    request = context["request"]
    shown = {
        PEOPLE: access.can_anywhere(request.user, Role.ADMIN),
        ROUTES: access.can(request.user, Role.ADMIN),
    }
    settings = [entry for entry in SETTINGS if shown.get(entry, True)]

    def link(entry: Entry) -> dict[str, Any]:
        url = reverse(entry.route)
        current = request.path == url or (entry.route != "overview" and request.path.startswith(url))
        return {"entry": entry, "url": url, "current": current}

    return {"groups": {"Fleet": [link(e) for e in FLEET], "Settings": [link(e) for e in settings]}}


@register.inclusion_tag("layout/banners.html")
def banners() -> dict[str, Any]:
    return {"problem": health.background_problem(), "freeze": freezing.current_freeze()}
