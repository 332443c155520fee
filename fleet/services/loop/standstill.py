"""Notifies people when a cluster cannot be read or its protection has stopped, and again when that is over.

It looks at each cluster's stored state. So the code that fails or turns writes off need not report anything,
and reads that never happen at all are noticed too.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from fleet.models import Alert, Cluster, Freeze, TrackedVolume, Urgency, Watch
from fleet.services.approvals import freezing
from fleet.services.inventory import guards
from fleet.services.notices import outbox
from fleet.services.notices.audience import Audience
from fleet.services.notices.notice import Notice, Topic
from reconciler.model import kinds
from reconciler.model.phrases import when
from reconciler.planner.claims.protection import Cover

# A single failed read may only mean that the API server is restarting.
FAILURES_BEFORE_NEWS = 2
WATCH_FAILS_BEFORE_NEWS = timedelta(minutes=5)
_STOPPED = "Protection has stopped, so new PVs may be destroyed with their PVCs."
_ENDINGS = {Topic.UNREADABLE: "Read again", Topic.PROTECTION: "No longer the case"}


def announce() -> None:
    """Open an incident for each cluster that is unreadable or unprotected, and close those that are over."""
    if not Audience():
        return
    told = defaultdict(set)
    for pk, topic, key in Alert.objects.filter(topic__in=_ENDINGS).values_list("cluster", "topic", "key"):
        told[pk].add((Topic(topic), key))
    frozen, current, over = freezing.current_freeze(), [], []
    unkept = TrackedVolume.objects.filter(cover__in=(Cover.CONTESTED, Cover.UNDONE))
    undone = set(unkept.values_list("cluster", flat=True).distinct())
    failing = Watch.objects.filter(failing_since__lt=timezone.now() - WATCH_FAILS_BEFORE_NEWS)
    unwatched = dict(failing.values_list("pk", "error"))
    for cluster in Cluster.objects.exclude(source=Cluster.Source.UPLOAD).defer("encrypted_kubeconfig"):
        notices = list(filter(None, (_unread(cluster), _unprotected(cluster, frozen))))
        # That protection has stopped says more.
        notices = notices or list(_weakened(cluster, unwatched.get(cluster.pk)))
        notices += [_undone(cluster)] if cluster.pk in undone else []
        current += notices
        ended = told[cluster.pk] - {(each.topic, each.key) for each in notices}
        # Only a good read shows that a cluster can be read again.
        readable = cluster.fresh and not cluster.error
        over += [(cluster, topic, key) for topic, key in ended if readable or topic != Topic.UNREADABLE]
    with transaction.atomic():
        # Open before closing, so that an incident whose reason has changed is not closed in between.
        outbox.send(*current)
        for cluster, topic, key in over:
            outbox.end(cluster, topic, [key], _ENDINGS[topic])


def _unread(cluster: Cluster) -> Notice | None:
    stopped = f"{_STOPPED} " if cluster.policy.protect else ""
    since = f"since {when(cluster.last_read_at)}" if cluster.last_read_at else "so far"
    if cluster.failures >= FAILURES_BEFORE_NEWS:
        key, incident = "failing", f"{cluster}: cannot be read"
        text = f"Every read has failed {since}. {stopped}{cluster.error}"
    elif cluster.last_read_at and not cluster.fresh and not cluster.error:
        # The cause is the same for every cluster, so they share an incident.
        key, incident = "overdue", "reads are overdue"
        text = f"No read has been made {since}. {stopped}Check that beat and enough workers are running."
    else:
        return None
    return _notice(Topic.UNREADABLE, cluster, text, key, incident, urgent=bool(stopped))


def _unprotected(cluster: Cluster, frozen: Freeze | None) -> Notice | None:
    if not cluster.policy.protect:
        return None
    unread = [gap for gap in cluster.unread if gap["kind"] in (kinds.CLAIM.key, kinds.VOLUME.key)]
    incident = f"{cluster}: protection has stopped"
    if not cluster.allow_writes:
        key, reason = "read-only", "The cluster is read-only. An admin can allow writes in its settings."
    elif frozen:
        key, reason, incident = "frozen", str(frozen), "the freeze has stopped protection"
    elif unread:
        key, reason = "unread", f"{unread[0]['kind']} could not be read: {unread[0]['reason']}"
    elif cluster.protection_error:
        key, reason = "failing", cluster.protection_error
    else:
        return None
    # Read-only mode and the freeze are an admin's choice, so nobody needs to be paged for them.
    urgent = key in ("unread", "failing")
    return _notice(Topic.PROTECTION, cluster, f"{_STOPPED} {reason}", key, incident, urgent=urgent)


def _weakened(cluster: Cluster, watch_error: str | None) -> Iterator[Notice]:
    """Yield what leaves a new PV unprotected for longer, though the reads still protect it."""
    if not cluster.policy.protect:
        return
    if watch_error is not None:
        text = f"The watch keeps failing, so a new PV is not protected until the next read. {watch_error}"
        yield _notice(Topic.PROTECTION, cluster, text, "watch", f"{cluster}: the watch fails", urgent=False)
    for name in guards.last_check(cluster).removed:
        text = f"The admission policy {name} was removed. The cluster's Protection page has its manifest."
        incident = f"{cluster}: an admission policy was removed"
        yield _notice(Topic.PROTECTION, cluster, text, name, incident, urgent=False)


def _undone(cluster: Cluster) -> Notice:
    text = (
        "Some PVs that should be protected are not, because something else undoes their Retain policy. The "
        "cluster's page shows how to fix that."
    )
    return _notice(Topic.PROTECTION, cluster, text, "undone", f"{cluster}: Retain is undone", urgent=False)


def _notice(topic: Topic, cluster: Cluster, text: str, key: str, incident: str, *, urgent: bool) -> Notice:
    path, urgency = reverse("cluster", args=[cluster.name]), Urgency.URGENT if urgent else Urgency.WARNING
    return Notice(topic, cluster, text, path, urgency=urgency, key=key, incident=incident)
