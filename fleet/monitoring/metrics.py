"""Metrics, worked out from the database at each scrape and limited to what the token's owner may see."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.db.models import Count, Sum
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fleet.models import (
    Breaker,
    CloneSet,
    Cluster,
    Finding,
    Health,
    Loss,
    Notification,
    Plan,
    QuarantinedVolume,
    Rescue,
    Role,
    TrackedVolume,
    User,
)
from fleet.services.core import access, health
from fleet.services.reports import shares, trends
from reconciler.planner.claims.protection import Cover
from reconciler.planner.scan import RULES


class FleetCollector(Collector):
    def __init__(self, user: User) -> None:
        self._user = user
        self._clusters = {cluster.pk: cluster for cluster in Cluster.objects.visible_to(user)}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._reads()
        yield from self._findings()
        yield from self._protection()
        yield from self._plans()
        yield from self._background()

    def _reads(self) -> Iterator[GaugeMetricFamily]:
        now = timezone.now()
        live = [cluster for cluster in self._clusters.values() if not cluster.uploaded]
        yield self._by_cluster(
            "cluster_health",
            "1 for the state that the cluster is in, and 0 for the others.",
            ((c.pk, state.value, c.health == state) for c in self._clusters.values() for state in Health),
            "state",
        )
        yield self._by_cluster(
            "cluster_read_age_seconds",
            "Seconds since the last successful read, or since the cluster was added if there has been none.",
            ((c.pk, (now - (c.last_read_at or c.created_at)).total_seconds()) for c in live),
        )
        yield self._by_cluster(
            "cluster_read_interval_seconds",
            "The configured number of seconds between reads of the cluster.",
            ((c.pk, c.policy.interval_seconds) for c in live),
        )
        yield self._by_cluster(
            "cluster_read_duration_seconds",
            "How many seconds the last successful read took.",
            ((c.pk, c.read_seconds) for c in live if c.last_read_at),
        )

    def _findings(self) -> Iterator[GaugeMetricFamily]:
        # Report no zeros for a cluster that has never been read, because it is not known to be clean.
        read = [pk for pk, cluster in self._clusters.items() if cluster.last_read_at]
        totals = {(pk, rule): (0, 0, 0) for pk in read for rule in RULES}
        by_rule = Finding.objects.visible_to(self._user).open().values_list("cluster", "rule")
        totals |= {row[:2]: row[2:] for row in by_rule.annotate(**trends.TOTALS)}
        for column, (name, meaning) in enumerate(
            [
                ("findings", "Open findings: not resolved, snoozed or dismissed."),
                ("reclaimable_bytes", "Bytes of leftover storage that open findings report."),
                ("blocked_replicas", "Replicas that cannot run because of the problems in open findings."),
            ]
        ):
            yield self._by_cluster(
                name, meaning, ((*key, sums[column]) for key, sums in totals.items()), "rule"
            )
        quarantined = QuarantinedVolume.objects.visible_to(self._user).values_list("cluster")
        sizes = dict.fromkeys(read, 0) | dict(quarantined.annotate(Sum("bytes")))
        yield self._by_cluster("quarantined_bytes", "Bytes in PVs that are in quarantine.", sizes.items())

    def _protection(self) -> Iterator[GaugeMetricFamily]:
        read = [pk for pk, cluster in self._clusters.items() if cluster.last_read_at]
        losses = Loss.objects.visible_to(self._user).exclude(cluster=None)
        rescues = Rescue.objects.visible_to(self._user)
        at_risk = CloneSet.objects.visible_to(self._user).filter(next_update__in=CloneSet.LOSING)
        yield from self._count_and_size(
            losses,
            "bytes",
            lost_volumes="PVs seen to be destroyed outside a plan. This never decreases.",
            lost_bytes="Bytes in the PVs that were destroyed outside a plan.",
        )
        yield from self._count_and_size(
            rescues,
            "bytes",
            rescued_volumes="PVs that quarantine kept after their PVCs were deleted outside a plan. This "
            "never decreases.",
            rescued_bytes="Bytes in the PVs that quarantine kept after their PVCs were deleted outside a "
            "plan.",
        )
        yield from self._count_and_size(
            at_risk,
            "bytes_at_risk",
            clonesets_at_risk="CloneSets whose next update can delete PVCs.",
            clonesets_at_risk_bytes="Bytes that the next updates of CloneSets could destroy.",
        )
        bound = (
            TrackedVolume.objects.visible_to(self._user).filter(cover__gt="").values_list("cluster", "cover")
        )
        sizes = {(pk, cover.value): 0 for pk in read for cover in Cover}
        sizes |= {row[:2]: row[2] for row in bound.annotate(Sum("bytes"))}
        yield self._by_cluster(
            "bound_bytes",
            "Bytes in bound PVs, by what happens to the data if the PVC is deleted.",
            ((*key, size) for key, size in sizes.items()),
            "cover",
        )
        yield self._by_cluster(
            "exposed_bytes",
            "Bytes in bound PVs that can be destroyed with their PVCs, not counting ephemeral PVCs.",
            ((pk, sum(sizes[pk, cover] for cover in shares.PARTS["exposed"])) for pk in read),
        )

    def _count_and_size(self, rows: Any, column: str, **meanings: str) -> Iterator[GaugeMetricFamily]:
        """Yield two gauges: the number of each cluster's rows, and the sum of their `column`."""
        totals = {pk: (0, 0) for pk, cluster in self._clusters.items() if cluster.last_read_at}
        sums = rows.values_list("cluster").annotate(Count("pk"), size=Sum(column, default=0))
        totals |= {row[0]: row[1:] for row in sums}
        for place, (name, meaning) in enumerate(meanings.items()):
            yield self._by_cluster(name, meaning, ((pk, each[place]) for pk, each in totals.items()))

    def _plans(self) -> Iterator[GaugeMetricFamily]:
        tripped = set(Breaker.objects.filter(tripped_at__isnull=False).values_list("cluster", flat=True))
        yield self._by_cluster(
            "breaker_tripped",
            "1 while the cluster's circuit breaker has tripped and blocks clean-ups, until an admin resets "
            "it.",
            ((pk, pk in tripped) for pk in self._clusters),
        )
        counts = {(pk, state): 0 for pk in self._clusters for state in Plan.State.values}
        by_state = Plan.objects.visible_to(self._user).order_by().values_list("cluster", "state")
        counts |= {row[:2]: row[2] for row in by_state.annotate(Count("pk"))}
        yield self._by_cluster(
            "plans",
            "Plans in each state. Those that have ended count until history is pruned.",
            ((*key, count) for key, count in counts.items()),
            "state",
        )

    def _background(self) -> Iterator[GaugeMetricFamily]:
        silent = health.silent_parts()
        alive = GaugeMetricFamily(
            "fleetkeeper_background_up",
            "1 if beat, or a worker of the queue, has answered in the last 90 seconds.",
            labels=["part"],
        )
        for part in (health.BEAT, *health.QUEUES):
            alive.add_metric([part], float(part not in silent))
        yield alive
        if access.can(self._user, Role.VIEWER):
            unsent = Notification.objects.count()
            yield GaugeMetricFamily(
                "fleetkeeper_unsent_notifications", "Notifications waiting to be sent.", unsent
            )

    def _by_cluster(
        self, name: str, meaning: str, samples: Iterable[Sequence[Any]], *labels: str
    ) -> GaugeMetricFamily:
        """Return a gauge from samples that each have a cluster's id, the other labels, and the value."""
        gauge = GaugeMetricFamily(f"fleetkeeper_{name}", meaning, labels=["cluster", *labels])
        for pk, *values, value in samples:
            if cluster := self._clusters.get(pk):
                gauge.add_metric([cluster.name, *values], float(value))
        return gauge
