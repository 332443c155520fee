"""Totals open findings by rule, owner, storage class, queue and node."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum

from fleet.models import Cluster, Finding
from fleet.models.finding import FindingQuerySet
from fleet.services.reports import owner_totals
from fleet.services.reports.amounts import Amount, by_owner, price_of
from fleet.services.reports.owner_totals import OwnerTotal
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category


class Storage(Amount):
    """The leftover storage of some findings."""

    # The bytes for which Fleetkeeper offers a remedy.
    fixable_bytes: int = 0
    node_gone_bytes: int = 0

    @property
    def findings(self) -> int:
        """The number of findings, which is that of PVs, as only one finding carries a PV's bytes."""
        return self.volumes

    @property
    def withheld_bytes(self) -> int:
        return self.bytes - self.fixable_bytes

    def add_group(self, group: dict[str, Any], price: float | None) -> None:
        size = int(group["size"])
        self.add(size, price, group["sized"])
        self.fixable_bytes += size if group["fixable"] else 0
        self.node_gone_bytes += size if group["node_gone"] else 0


@dataclass
class Share:
    """What one owner has."""

    findings: int = 0
    blocked_replicas: int = 0
    storage: Amount = field(default_factory=Amount)
    quarantined_bytes: int = 0
    lost_bytes: int = 0


@dataclass
class Totals:
    findings: int = 0
    blocked_replicas: int = 0
    storage: Storage = field(default_factory=Storage)
    rules: list[tuple[str, int]] = field(default_factory=list)
    storage_classes: list[tuple[str, Storage]] = field(default_factory=list)


def add_up(findings: QuerySet[Finding], clusters: list[Cluster]) -> Totals:
    """Return the totals of these findings, and the same by rule and by storage class."""
    prices = {cluster.pk: cluster.policy.storage_prices for cluster in clusters}
    groups = findings.values("cluster_id", "rule", "storage_class", "fixable", "node_gone").annotate(
        count=Count("*"),
        sized=Count("pk", filter=Q(bytes__gt=0)),
        size=Sum("bytes"),
        blocked=Sum("blocked_replicas"),
    )
    totals, leftover = Totals(), rules_in(Category.LEFTOVER)
    rules: Counter[str] = Counter()
    classes: dict[str, Storage] = defaultdict(Storage)
    for group in groups:
        totals.findings += group["count"]
        totals.blocked_replicas += group["blocked"]
        rules[group["rule"]] += group["count"]
        if group["rule"] in leftover and group["size"]:
            price = price_of(prices.get(group["cluster_id"], {}), group["storage_class"], group["node_gone"])
            for storage in (totals.storage, classes[group["storage_class"]]):
                storage.add_group(dict(group), price)
    totals.rules = rules.most_common()
    totals.storage_classes = sorted(classes.items(), key=lambda item: (-item[1].bytes, item[0]))
    return totals


def owners(
    findings: FindingQuerySet,
    clusters: list[Cluster],
    quarantined: Iterable[OwnerTotal],
    lost: Iterable[OwnerTotal],
    most_priced: int,
) -> list[tuple[str, Share]]:
    """Return what each owner has, the worst first. The list is empty unless something has an owner.

    Only the first `most_priced` get a cost, since that takes longer than all the rest.
    """
    shares: dict[str, Share] = defaultdict(Share)
    for each in owner_totals.of_findings(findings):
        storage = Amount(bytes=each.bytes, unpriced_bytes=each.bytes)
        shares[each.owner] = Share(each.count, each.blocked_replicas, storage)
    for each in quarantined:
        shares[each.owner].quarantined_bytes = each.bytes
    for each in lost:
        shares[each.owner].lost_bytes = each.bytes
    if not any(shares):
        return []
    ranked = sorted(shares.items(), key=_worst_first)
    worst = findings.leftovers().filter(owner__in=[owner for owner, _ in ranked[:most_priced]])
    for owner, amount in by_owner(worst, clusters).items():
        shares[owner].storage = amount
    return ranked


def _worst_first(item: tuple[str, Share]) -> tuple[int, int, int, str]:
    owner, share = item
    return -share.blocked_replicas, -share.lost_bytes, -share.storage.bytes - share.quarantined_bytes, owner


def hidden(by_status: Mapping[str, QuerySet[Finding]]) -> list[dict[str, Any]]:
    """Return the count of snoozed findings and that of dismissed ones, where there are any."""
    sums = (
        {"status": status, **rows.aggregate(count=Count("*"), blocked=Sum("blocked_replicas"))}
        for status, rows in by_status.items()
    )
    return [each for each in sums if each["count"]]


def queues(findings: QuerySet[Finding], clusters: list[Cluster]) -> list[dict[str, Any]]:
    """Return the quota that the findings' objects use in each Volcano queue, separately for each cluster."""
    groups = (
        findings.filter(rule__in=rules_in(Category.QUOTA))
        .values("cluster_id", "queue")
        .annotate(count=Count("*"), cpu=Sum("cpu_millis"), memory=Sum("memory_bytes"), gpu=Sum("gpus"))
        .order_by("-gpu", "-cpu", "queue")
    )
    return _with_clusters(groups, clusters)


def incidents(findings: QuerySet[Finding], clusters: list[Cluster], most: int) -> list[dict[str, Any]]:
    """Return the nodes that several findings are about, the worst first. Each is one incident."""
    groups = (
        findings.filter(node__gt="")
        .values("cluster_id", "node")
        .annotate(count=Count("*"), blocked=Sum("blocked_replicas"))
        .filter(count__gt=1)
        .order_by("-blocked", "-count", "node")
    )
    return _with_clusters(groups[:most], clusters)


def _with_clusters(groups: Any, clusters: list[Cluster]) -> list[dict[str, Any]]:
    by_id = {cluster.pk: cluster for cluster in clusters}
    return [
        {**group, "cluster": by_id[group["cluster_id"]]} for group in groups if group["cluster_id"] in by_id
    ]
