"""Tells owners which PVs a standing purge will destroy, and remembers which destinations were told."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from urllib.parse import urlencode

from django.db import transaction
from django.urls import reverse

from fleet.models import Cluster, PurgeNotice, QuarantinedVolume, Urgency
from fleet.services.core import rows
from fleet.services.notices import outbox
from fleet.services.notices.audience import Audience
from fleet.services.notices.notice import Notice, Topic
from reconciler.model.phrases import count, listed, when
from reconciler.model.quantity import format_bytes


class PurgeNotices:
    """The purge notices of one cluster. A route that is added later is sent its own notice."""

    def __init__(self, cluster: Cluster, in_quarantine: Iterable[QuarantinedVolume]) -> None:
        self._cluster, self._audience = cluster, Audience()
        self._sent: dict[tuple[str, str], datetime | None] = {}
        current, ended = {row.claim_uid for row in in_quarantine}, []
        stored = PurgeNotice.objects.filter(cluster=cluster)
        # The outbox drops a notification that is undelivered after a day. Forget such a notice, so that it is
        # sent again.
        stored.filter(delivered_at=None, undelivered=None).delete()
        for notice in stored:
            self._sent |= {(uid, notice.destination): notice.delivered_at for uid in notice.claim_uids}
            ended += [notice.pk] * current.isdisjoint(notice.claim_uids)
        for batch in rows.batches(ended):
            stored.filter(pk__in=batch).delete()

    def state_of(self, row: QuarantinedVolume) -> tuple[bool, datetime | None]:
        """Return whether a destination still lacks the PV's notice, and when it was last delivered."""
        times = [self._sent.get((row.claim_uid, each)) for each in self._destinations(row)]
        return None in times, max(filter(None, times), default=None)

    def is_unrouted(self, row: QuarantinedVolume) -> bool:
        """Return whether no route would hear of this PV's purge."""
        return not self._destinations(row)

    def send(self, dates: Mapping[QuarantinedVolume, datetime]) -> None:
        """Announce these purges to the destinations not yet told, in one line per namespace and owner."""
        groups = defaultdict(list)
        for row in dates:
            for destination in self._destinations(row):
                if (row.claim_uid, destination) not in self._sent:
                    groups[destination, row.namespace, row.owner].append(row)
        for (destination, _, _), group in groups.items():
            size = format_bytes(sum(row.bytes for row in group))
            text = (
                f"From {when(min(dates[row] for row in group))}, a standing purge destroys "
                f"{count(len(group), 'PV')} ({size}), unless someone proposes a restore or marks them "
                f"fleetkeeper.io/keep. The former PVCs are {listed(sorted(row.claim_name for row in group))}."
            )
            with transaction.atomic():
                uids = [row.claim_uid for row in group]
                record = PurgeNotice.objects.create(
                    cluster=self._cluster, destination=destination, claim_uids=uids
                )
                outbox.send_to(destination, self._notice(group[0], text), record)

    def _destinations(self, row: QuarantinedVolume) -> set[str]:
        return self._audience.of(self._notice(row, "")) if self._audience else set()

    def _notice(self, row: QuarantinedVolume, text: str) -> Notice:
        query = urlencode({"cluster": self._cluster.name, "namespace": row.namespace})
        path = f"{reverse('quarantine-list')}?{query}" if text else ""
        return Notice(
            Topic.PURGE_DUE, self._cluster, text, path, row.namespace, row.owner, "", Urgency.WARNING
        )
