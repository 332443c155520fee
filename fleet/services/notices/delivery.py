"""Sends the outbox's notifications through Apprise, in its own task so that slow sends delay no read."""

import logging
import re
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from fleet.models import Alert, Notification, Plan, PurgeNotice, Route, Urgency
from fleet.services.core import credentials, rows
from fleet.services.notices.audience import destination_of
from fleet.services.notices.notice import Topic
from reconciler.sources.errors import BadCredentials

logger = logging.getLogger(__name__)

MOST_LINES_A_TOPIC = 10
MOST_INCIDENTS_A_TURN = 20
GIVE_UP_AFTER = timedelta(days=1)
SEVERITIES = {Urgency.INFO: "info", Urgency.WARNING: "warning", Urgency.URGENT: "failure"}


class Message(NamedTuple):
    title: str
    body: str
    # One of Apprise's notification types.
    severity: str


def deliver() -> None:
    """Send each destination one message for each incident that began or ended, and one with all the rest."""
    expendable = Notification.objects.exclude(announces__state=Plan.State.SCHEDULED)
    expendable.filter(created_at__lt=timezone.now() - GIVE_UP_AFTER).delete()
    waiting = set(Notification.objects.values_list("destination", flat=True).distinct())
    alerted = set(Alert.objects.values_list("destination", flat=True).distinct())
    destinations = _destinations()
    expendable.filter(destination__in=waiting - destinations.keys()).delete()
    Alert.objects.filter(destination__in=alerted - destinations.keys()).delete()
    for destination, (name, url) in destinations.items():
        if destination in waiting and (failure := _send_pending(destination, url)):
            logger.warning("Notification %s %s", name, failure)


def post(url: str, message: Message) -> str:
    """Send the message. Return an empty string, or how the destination failed, such as "answered 503"."""
    # Import it late: it loads over a hundred plugins, which only a process with something to send needs.
    import apprise

    # The default asset would make each message link to images on a third party's site. The storage is for
    # Opsgenie, which closes an alert by an id that Apprise must remember.
    asset = apprise.AppriseAsset(
        app_id="Fleetkeeper",
        image_url_mask="",
        image_url_logo="",
        storage_path=str(Path(settings.HOME, "notices")),
        storage_mode=apprise.PersistentStoreMode.FLUSH,
    )
    sender = apprise.Apprise(asset=asset)
    if not sender.add(url):
        return "has no valid Apprise URL"
    with sender.notify(
        title=message.title,
        body=message.body,
        body_format=apprise.NotifyFormat.TEXT,
        notify_type=apprise.NotifyType(message.severity),
        log_level=logging.WARNING,
    ) as result:
        if result:
            return ""
        # The plugins report the HTTP status only in their logs. Take nothing else, as the logs may quote the
        # URL's secret.
        logged = " ".join(entry.message for entry in result.logs())
    if status := re.search(r"error=(\d{3})\b", logged):
        return f"answered {status[1]}"
    return "could not be reached" if "connection error" in logged.lower() else "did not accept the message"


def _destinations() -> dict[str, tuple[str, str]]:
    """Return each destination's name and URL, by its id. The name is for logs, which must not show URLs."""
    found = {
        destination_of(url): (f"destination {position}", url)
        for position, url in enumerate(settings.NOTIFY_URLS, 1)
    }
    for route in Route.objects.all():
        try:
            url = credentials.decrypt(route.encrypted_url)
        except BadCredentials:
            logger.warning("The URL of route %s was encrypted with a key that this server lacks", route)
            url = ""
        found.setdefault(route.destination, (f"route {route}", url))
    return found


def _send_pending(destination: str, url: str) -> str:
    """Send a destination's waiting notifications, and return the first failure or an empty string.

    Sending stops at a failure, so that an incident's end never arrives before its beginning.
    """
    pending = list(Notification.objects.filter(destination=destination).order_by("pk"))
    turns = [(_of_incident(news), news) for news in _incidents(pending)[:MOST_INCIDENTS_A_TURN]]
    if rest := [row for row in pending if not row.incident]:
        turns.append((_digest(rest), rest))
    for message, news in turns:
        if failure := post(url, message):
            return failure
        for batch in rows.batches([row.announces_id for row in news if row.announces_id]):
            Plan.objects.filter(pk__in=batch).update(told_at=timezone.now())
        for batch in rows.batches([row.purge_notice_id for row in news if row.purge_notice_id]):
            PurgeNotice.objects.filter(pk__in=batch).update(delivered_at=timezone.now())
        rows.delete(Notification, [row.pk for row in news])
    return ""


def _incidents(pending: list[Notification]) -> list[list[Notification]]:
    """Group the notifications into consecutive beginnings, or consecutive endings, of the same incident."""
    runs: list[list[Notification]] = []
    latest: dict[str, list[Notification]] = {}
    for row in pending:
        if not row.incident:
            continue
        if row.incident not in latest or latest[row.incident][0].ends != row.ends:
            latest[row.incident] = []
            runs.append(latest[row.incident])
        latest[row.incident].append(row)
    return runs


def _of_incident(news: list[Notification]) -> Message:
    """Return an incident's message. Its end has the same title, by which a pager finds what to close."""
    severity = "success" if news[0].ends else _severity(news)
    return Message(f"Fleetkeeper: {news[0].incident}", "\n".join(_lines(news)), severity)


def _digest(pending: list[Notification]) -> Message:
    headings, sections = [], []
    for topic in Topic:
        if news := [row for row in pending if row.topic == topic]:
            headings.append(f"{topic.label}: {sum(row.count for row in news):,}")
            sections.append("\n".join([headings[-1], *_lines(news)]))
    return Message(f"Fleetkeeper. {'. '.join(headings)}", "\n\n".join(sections), _severity(pending))


def _severity(news: list[Notification]) -> str:
    return SEVERITIES[Urgency(max(row.urgency for row in news))]


def _lines(news: list[Notification]) -> list[str]:
    lines = [f"- {row.text} {settings.PUBLIC_URL}{row.path}" for row in news[:MOST_LINES_A_TOPIC]]
    if rest := sum(row.count for row in news[MOST_LINES_A_TOPIC:]):
        lines.append(f"- and {rest:,} more: {settings.PUBLIC_URL}{reverse(Topic(news[0].topic).list_page)}")
    return [*lines, *dict.fromkeys(row.details for row in news[:MOST_LINES_A_TOPIC] if row.details)]
