"""Tells people of changes through Apprise. Those who cause them only write a row; a chore sends it later."""

import hashlib
import logging
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from fleet.models import Cluster, Finding, Notification, Plan
from fleet.services import rows

logger = logging.getLogger(__name__)

Topic = Notification.Topic

# More findings than this from one read become one line.
MOST_FINDINGS_NAMED = 5
MOST_LINES_A_TOPIC = 10
LONGEST_LINE = 400
GIVE_UP_AFTER = timedelta(days=1)

# Chat services read these as links, mentions or markup even in plain text. Look-alikes stand in for them.
_INERT = str.maketrans(
    "<>[]`*@&",
    "\u2039\u203a()'\u2217\uff20\uff06",
)


def findings_opened(cluster: Cluster, findings: Sequence[Finding]) -> None:
    if not settings.NOTIFY_URLS:
        return
    if len(findings) <= MOST_FINDINGS_NAMED:
        for finding in findings:
            enqueue(Topic.FINDING, f"{cluster}: {finding.summary}", reverse("finding", args=[finding.pk]))
        return
    rules = ", ".join(
        f"{len(list(same)):,} {rule}" for rule, same in groupby(sorted(f.rule for f in findings))
    )
    path = f"{reverse('finding-list')}?{urlencode({'cluster': cluster.name})}"
    enqueue(Topic.FINDING, f"{cluster}: {rules}", path, count=len(findings))


def plan_waiting(plan: Plan) -> None:
    _about_plan(Topic.PLAN_WAITING, plan, plan.summary)


def plan_failed(plan: Plan) -> None:
    _about_plan(Topic.PLAN_FAILED, plan, f"{plan.action} of {plan.ref}: {plan.message}")


def enqueue(topic: Notification.Topic, text: str, path: str, count: int = 1) -> None:
    """A row for each destination, so that one which is down neither repeats nor delays the others."""
    Notification.objects.bulk_create(
        Notification(destination=destination, topic=topic, text=_inert(text), path=path, count=count)
        for destination in _destinations()
    )


def deliver() -> None:
    """One message for each destination, with all that it has not been told."""
    destinations = _destinations()
    Notification.objects.exclude(destination__in=destinations).delete()
    Notification.objects.filter(created_at__lt=timezone.now() - GIVE_UP_AFTER).delete()
    for position, (destination, url) in enumerate(destinations.items(), 1):
        pending = list(Notification.objects.filter(destination=destination).order_by("pk"))
        if not pending:
            continue
        if _send(url, pending):
            rows.delete(Notification, [row.pk for row in pending])
        else:
            # The URL holds a credential, so it goes by its place in the list.
            logger.warning("Notification destination %d refused or is not a valid Apprise URL", position)


def _about_plan(topic: Notification.Topic, plan: Plan, text: str) -> None:
    if settings.NOTIFY_URLS:
        enqueue(topic, f"{plan.cluster}: {text}", reverse("plan", args=[plan.pk]))


def _destinations() -> dict[str, str]:
    return {hashlib.sha256(url.encode()).hexdigest()[:32]: url for url in settings.NOTIFY_URLS}


def _inert(text: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in text[:LONGEST_LINE])
    return line.translate(_INERT).replace("://", ":\u2044\u2044") + ("…" if len(text) > LONGEST_LINE else "")


def _send(url: str, pending: list[Notification]) -> bool:
    # Importing it loads over a hundred plugins, which only a worker that has something to send needs.
    import apprise

    headings, sections = [], []
    for topic in Topic:
        if news := [row for row in pending if row.topic == topic]:
            headings.append(f"{topic.label}: {sum(row.count for row in news):,}")
            sections.append("\n".join([headings[-1], *_lines(topic, news)]))
    failed = any(row.topic == Topic.PLAN_FAILED for row in pending)
    # The default asset would have each message point at images on a third party's site.
    sender = apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="Fleetkeeper", image_url_mask="", image_url_logo="")
    )
    return sender.add(url) and bool(
        sender.notify(
            title=f"Fleetkeeper. {'. '.join(headings)}",
            body="\n\n".join(sections),
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.FAILURE if failed else apprise.NotifyType.INFO,
        )
    )


def _lines(topic: Notification.Topic, news: list[Notification]) -> list[str]:
    lines = [f"- {row.text} {settings.PUBLIC_URL}{row.path}" for row in news[:MOST_LINES_A_TOPIC]]
    if rest := sum(row.count for row in news[MOST_LINES_A_TOPIC:]):
        page = reverse("finding-list" if topic == Topic.FINDING else "plan-list")
        lines.append(f"- and {rest:,} more: {settings.PUBLIC_URL}{page}")
    return lines
