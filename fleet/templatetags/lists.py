"""Template tags that lists share: sorting, filters, and the labels of rules and of clusters' health."""

from typing import Any

from django import template
from django.template.defaulttags import querystring
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from fleet.models import Health
from fleet.templatetags.ui import badge, icon
from fleet.web.parts import covers
from reconciler.planner.catalog import rule_named
from reconciler.planner.claims.protection import Cover

register = template.Library()

HEALTH = {
    Health.OK: ("ok", "check"),
    Health.PARTIAL: ("warn", "warning"),
    Health.FAILING: ("danger", "stop"),
    Health.STALE: ("warn", "clock"),
    Health.PENDING: ("info", "clock"),
    Health.UPLOADED: ("muted", "upload"),
}
# What a change does to a workload's PVCs.
VERDICTS = {
    "deletes": ("Deletes PVCs", "danger", "trash"),
    "may-delete": ("May delete PVCs", "warn", "warning"),
    "waits": ("Waits for approval", "info", "shield"),
    "keeps": ("Keeps PVCs", "ok", "check"),
    "no-pvcs": ("No PVCs to lose", "muted", "dash"),
    "unknown": ("Not known", "warn", "warning"),
}


@register.simple_tag
def verdict(name: str) -> SafeString:
    return badge(*VERDICTS[name])


@register.simple_tag
def cover(name: str) -> SafeString:
    title, tone, fate = covers.WORDS[Cover(name)]
    return format_html('<span title="{}">{}</span>', fate, badge(title, tone))


@register.simple_tag
def claim_url(cluster: str, namespace: str, name: str) -> str:
    return reverse("cluster-claim", args=[cluster], query={"namespace": namespace, "claim": name})


@register.simple_tag
def rule(name: str) -> SafeString:
    named = rule_named(name)
    return format_html('<span class="rule">{}{}</span>', icon(named.icon), named.title)


@register.filter
def rule_title(name: str) -> str:
    return rule_named(name).title


@register.simple_tag
def health(value: Health) -> SafeString:
    return badge(value.label, *HEALTH[value])


@register.simple_tag(takes_context=True)
def sort_by(context: template.Context, text: str, column: str, css: str = "") -> SafeString:
    """Return a column heading that sorts by `column` when clicked, and in reverse when clicked again."""
    present = context["request"].GET.get("sort", "")
    if present.lstrip("-") != column.lstrip("-"):
        url = querystring(context, sort=column, page=None)
        return format_html(
            '<th scope="col" class="{}"><a href="{}">{} {}</a></th>', css, url, text, icon("sort")
        )
    falling = present.startswith("-")
    return format_html(
        '<th scope="col" class="{}" aria-sort="{}"><a href="{}">{} {}</a></th>',
        css,
        "descending" if falling else "ascending",
        querystring(context, sort=present[1:] if falling else f"-{present}", page=None),
        text,
        icon("down" if falling else "up"),
    )


@register.inclusion_tag("components/filters.html", takes_context=True)
def filter_bar(context: template.Context, *shown: str) -> dict[str, Any]:
    """Show controls for the filters in `shown`, and for any others in the URL, so that none is hidden."""
    request, form = context["request"], context["list"].form
    held = [name for name in form.fields if request.GET.get(name) and name not in ("q", "sort", *shown)]
    return {
        "request": request,
        "clusters": context.get("clusters", ()),
        "open": any(request.GET.get(name) for name in (*shown, *held)),
        "fields": [form[name] for name in (*shown, *held)],
    }
