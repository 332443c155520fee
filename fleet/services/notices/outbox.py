"""Stores notifications for later delivery. Call these in the transaction that makes the reported change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import urlencode

from django.urls import reverse

from fleet.models import Alert, Cluster, Notification, PurgeNotice
from fleet.services.core import rows
from fleet.services.notices.audience import Audience
from fleet.services.notices.notice import Notice, Topic, inert
from reconciler.model.phrases import listed

# If more than this many notices of one topic arrive at once, they are summarized in one line.
MOST_NAMED = 5


def send(*notices: Notice) -> None:
    """Queue each notice for every destination whose route matches it.

    A notice with a `key` is sent only once, until `end` is called for that key.
    """
    if not notices or not (audience := Audience()):
        return
    keyed = [each for each in notices if each.key]
    alerts = Alert.objects.filter(cluster__in={e.cluster for e in keyed}, topic__in={e.topic for e in keyed})
    told = set(alerts.values_list("cluster_id", "topic", "key", "destination"))
    heard: dict[tuple[str, Cluster, Topic], list[Notice]] = defaultdict(list)
    begun = []
    for notice in notices:
        for destination in sorted(audience.of(notice)):
            if (alert := (notice.cluster.pk, notice.topic, notice.key, destination)) in told:
                continue
            heard[destination, notice.cluster, notice.topic].append(notice)
            if notice.key:
                told.add(alert)
                begun.append(_alert(destination, notice))
    Alert.objects.bulk_create(begun, rows.BATCH)
    # Each destination gets its own rows, so that one which is down causes no repeats or delays for the
    # others.
    lines = [line for (destination, _, _), news in heard.items() for line in _lines(destination, news)]
    Notification.objects.bulk_create(lines, rows.BATCH)


def send_to(destination: str, notice: Notice, record: PurgeNotice | None = None) -> None:
    """Queue the notice for one destination. Its delivery time is stored on `record`, if one is given."""
    for line in _lines(destination, [notice]):
        line.purge_notice = record
        line.save()


def end(cluster: Cluster, topic: Topic, keys: Iterable[str], how: str = "Ended") -> None:
    """End the notices with these keys. Once all of an incident's have ended, notify those who were told."""
    if not (over := set(keys)):
        return
    alerts = Alert.objects.filter(topic=topic)
    ended = [alert for alert in alerts.filter(cluster=cluster).order_by("pk") if alert.key in over]
    rows.delete(Alert, [alert.pk for alert in ended])
    # An incident may span clusters, as a freeze does.
    going_on = {
        each
        for titles in rows.batches(sorted({alert.incident for alert in ended}))
        for each in alerts.filter(incident__in=titles).values_list("destination", "incident")
    }
    endings = [
        Notification(
            **{name: getattr(alert, name) for name in ("destination", "topic", "incident", "path")},
            text=f"{how}: {alert.text}",
            ends=True,
        )
        for alert in ended
        if (alert.destination, alert.incident) not in going_on
    ]
    Notification.objects.bulk_create(endings, rows.BATCH)


def open_keys(cluster: Cluster, topic: Topic) -> set[str]:
    return set(Alert.objects.filter(cluster=cluster, topic=topic).values_list("key", flat=True))


def end_all(cluster: Cluster, how: str) -> None:
    for topic in Topic:
        end(cluster, topic, open_keys(cluster, topic), how)


def _alert(destination: str, notice: Notice) -> Alert:
    return Alert(
        cluster=notice.cluster,
        destination=destination,
        topic=notice.topic,
        key=notice.key,
        incident=notice.title,
        text=notice.line,
        path=notice.path,
    )


def _lines(destination: str, news: list[Notice]) -> Iterator[Notification]:
    """Yield the notifications for these notices of one cluster and topic, summarized if there are many."""
    alike = [notice for notice in news if notice.sort]
    flood = len(alike) > MOST_NAMED
    for notice in news:
        if not (flood and notice.sort):
            yield Notification(
                destination=destination,
                topic=notice.topic,
                urgency=notice.urgency,
                text=notice.line,
                details=notice.details,
                path=notice.path,
                incident=notice.title,
                announces_id=notice.announces,
            )
    if flood:
        yield _summary(destination, alike)


def _summary(destination: str, news: list[Notice]) -> Notification:
    cluster, topic = news[0].cluster, news[0].topic
    sorts = ", ".join(f"{n:,} {sort}" for sort, n in sorted(Counter(each.sort for each in news).items()))
    namespaces, owners = {each.namespace for each in news}, {each.owner for each in news}
    where = f" in {listed(sorted(namespaces - {''}))}" if any(namespaces) else ""
    shared = {"namespace": namespaces, "owner": owners}
    query = {name: min(values) for name, values in shared.items() if len(values) == 1 and any(values)}
    return Notification(
        destination=destination,
        topic=topic,
        urgency=max(each.urgency for each in news),
        text=inert(f"{cluster}: {sorts}{where}"),
        path=f"{reverse(topic.list_page)}?{urlencode({'cluster': cluster.name, **query})}",
        count=len(news),
    )
