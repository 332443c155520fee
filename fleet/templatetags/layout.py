"""What surrounds every page: the navigation and the banners."""

from typing import Any, NamedTuple

from django import template
from django.urls import NoReverseMatch, reverse

from fleet.models import Role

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
    Entry("quarantine-list", "Quarantine", "archive"),
    Entry("cluster-list", "Clusters", "cluster"),
    Entry("audit-list", "Audit log", "log"),
)
APPROVALS = Entry("standing-list", "Approvals", "shield")
PEOPLE = Entry("people", "People", "people")
TOKENS = Entry("tokens", "API tokens", "key")


@register.inclusion_tag("layout/navigation.html", takes_context=True)
def navigation(context: template.Context) -> dict[str, Any]:
    request = context["request"]
    admin = any(grant.role == Role.ADMIN for grant in request.user.grants.all())
    settings = (APPROVALS, PEOPLE, TOKENS) if admin else (TOKENS,)

    def link(entry: Entry) -> dict[str, Any]:
        try:
            url = reverse(entry.route)
        except NoReverseMatch:
            url = "#"
        current = request.path == url or (entry.route != "overview" and request.path.startswith(url))
        return {"entry": entry, "url": url, "current": current}

    return {"groups": {"Fleet": [link(e) for e in FLEET], "Settings": [link(e) for e in settings]}}


@register.inclusion_tag("layout/banners.html", takes_context=True)
def banners(context: template.Context) -> dict[str, Any]:
    return {}
