"""The dashboard's components, and filters that format sizes and times with the exact value on hover."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import humanize
from django import template
from django.conf import settings
from django.middleware.csrf import get_token
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import slugify

from fleet.web.glossary import MEANINGS
from reconciler.model.quantity import format_bytes

register = template.Library()

TONE_ICONS = {"ok": "check", "warn": "warning", "danger": "stop", "info": "info", "muted": "dash"}

# Each state has a word and an icon of its own, so colour is never the only sign.
STATES = {
    "proposed": ("warn", "clock", "Awaits approval"),
    "preview": ("muted", "search", "Preview"),
    "outdated": ("muted", "warning", "Can no longer work"),
    "scheduled": ("info", "clock", "Approved for a date"),
    "approved": ("info", "check", "Approved"),
    "applying": ("info", "spinner", "Applying"),
    "succeeded": ("ok", "check", "Succeeded"),
    "failed": ("danger", "stop", "Failed"),
    "stale": ("warn", "warning", "Stale"),
    "rejected": ("muted", "cross", "Rejected"),
    "expired": ("muted", "clock", "Expired"),
    "cancelled": ("muted", "cross", "Cancelled"),
    "pending": ("muted", "circle", "Not started"),
    "running": ("info", "spinner", "Running"),
    "done": ("ok", "check", "Done"),
    "stopped": ("warn", "pause", "Stopped"),
    "put-back": ("warn", "undo", "Rolled back"),
    "open": ("warn", "circle", "Open"),
    "snoozed": ("muted", "moon", "Snoozed"),
    "dismissed": ("muted", "cross", "Dismissed"),
    "data destroyed": ("danger", "stop", "Data destroyed"),
    "resolved": ("ok", "check", "Resolved"),
}


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon icon-{0}" aria-hidden="true"><use href="{1}#{0}"/></svg>',
        name,
        static("fleet/icons.svg"),
    )


@register.simple_tag
def badge(text: str, tone: str = "muted", icon_name: str = "") -> SafeString:
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(icon_name or TONE_ICONS[tone]), text)


@register.simple_tag
def term(word: str, text: str = "") -> SafeString:
    """Return `text`, or else the word itself, as a link to the word's entry in the glossary."""
    return format_html(
        '<a class="term" href="{}#{}" title="{}">{}</a>',
        reverse("glossary"),
        slugify(word),
        MEANINGS[word].replace("`", ""),
        text or word,
    )


@register.simple_tag
def state(name: str) -> SafeString:
    tone, icon_name, text = STATES[name]
    return badge(text, tone, icon_name)


@register.simple_block_tag
def notice(content: SafeString, tone: str = "info", title: str = "") -> SafeString:
    heading = format_html('<strong class="notice-title">{}</strong>', title) if title else ""
    return format_html(
        '<div class="notice {}">{}<div>{}{}</div></div>', tone, icon(TONE_ICONS[tone]), heading, content
    )


@register.simple_block_tag
def empty(content: SafeString, title: str, icon_name: str = "inbox") -> SafeString:
    return format_html(
        '<div class="empty">{}<p class="empty-title">{}</p><div>{}</div></div>',
        icon(icon_name),
        title,
        content,
    )


@register.simple_block_tag(takes_context=True)
def action(
    context: template.Context, content: SafeString, url: str, id: str = "", css: str = "", result: str = ""
) -> SafeString:
    """Return a form that posts through htmx. A refusal is shown inside the form, so typed text is kept.

    `result` is the id of the element that shows the reply. It is emptied when the reply is outdated.
    """
    return format_html(
        '<form method="post" action="{0}" hx-post="{0}" hx-swap="none" hx-sync="this:drop" '
        'class="action {1}"{2}><input type="hidden" name="csrfmiddlewaretoken" value="{3}" data-keep>{5}{4}'
        '<div class="refusal" role="alert" data-keep></div></form>',
        url,
        css,
        format_html_join("", ' {}="{}"', (each for each in (("id", id), ("data-result", result)) if each[1])),
        get_token(context["request"]),
        content,
        shown_at(context),
    )


@register.simple_tag(takes_context=True)
def shown_at(context: template.Context) -> SafeString:
    """Return a hidden field that tells the view when the form's page was rendered."""
    began = getattr(context["request"], "began_at", None) or timezone.now()
    return format_html('<input type="hidden" name="shown_at" value="{}">', began.isoformat())


@register.simple_tag
def history_url(cluster: str, namespace: str, name: str) -> str:
    given = f"{namespace}/{name}" if namespace else name
    return reverse("audit-list", query={"object": given, "cluster": cluster, "sort": "at"})


@register.simple_block_tag
def live(content: SafeString, seconds: int = 10) -> SafeString:
    """Wrap the part of a page that reloads itself from the page's URL every `seconds`, or never if 0."""
    return format_html(
        '<div id="live" class="stack" hx-get="" hx-trigger="refresh" hx-select="#live" hx-swap="morph" '
        'hx-sync="this:drop" hx-disinherit="*" data-seconds="{}">{}</div>',
        seconds,
        content,
    )


@register.inclusion_tag("components/field.html")
def field(bound: Any, css: str = "") -> dict[str, Any]:
    return {"field": bound, "css": css}


@register.filter
def with_code(text: str) -> SafeString:
    """Return a message as HTML, with text in backticks as code. The command line shows the same messages."""
    return SafeString(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def size(count: int | None) -> SafeString:
    count = count or 0
    return format_html('<span class="nowrap" title="{} bytes">{}</span>', f"{count:,}", format_bytes(count))


@register.filter
def number(count: int | None) -> str:
    return f"{count or 0:,}"


@register.filter
def money(amount: float) -> str:
    return f"{settings.CURRENCY}{amount:,.2f}"


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return a mapping's sorted items. In a template, `labels.items` could give a label named "items"."""
    return sorted(mapping.items())


@register.filter
def cores(millis: int) -> str:
    return f"{millis / 1000:,.3f}".rstrip("0").rstrip(".")


@register.filter
def duration(span: timedelta | float) -> str:
    return humanize.naturaldelta(span)


@register.filter
def setting(seconds: int) -> str:
    """Format a configured duration without rounding, so that 36 hours is not shown as "a day"."""
    return humanize.precisedelta(seconds, suppress=["months", "years"])


@register.filter
def exact(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


@register.filter
def ago(moment: datetime | None) -> str:
    """Format a time relative to now, such as `5 minutes ago` or `in 2 days`."""
    if moment is None:
        return "never"
    span = timezone.now() - moment
    if abs(span) < timedelta(seconds=5):
        return _time(moment, "just now")
    return _time(moment, f"{duration(span)} ago" if span > timedelta() else f"in {_nearest(-span)}")


@register.filter
def age(moment: datetime) -> SafeString:
    return _time(moment, duration(timezone.now() - moment))


def _nearest(wait: timedelta) -> str:
    """Format a wait, rounded to its largest unit. Truncating would show a new 7-day wait as "6 days"."""
    units = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=1))
    unit = next((each for each in units if wait >= each), timedelta(seconds=1))
    return humanize.naturaldelta(round(wait / unit) * unit, months=False)


def _time(moment: datetime, text: str) -> SafeString:
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact(moment), text)
