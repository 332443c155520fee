"""An amount of storage with its cost. Every total of bytes and money is made here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from django.db.models import Case, Count, F, FloatField, Q, QuerySet, Sum, Value, When
from django.db.models.lookups import IsNull

from fleet.models import Cluster, Finding, VolumeEnd

_GIB = 1024**3


def price_of(prices: Mapping[str, float], storage_class: str, node_gone: bool = False) -> float | None:
    """Return the monthly price of a GiB, or None if unknown. A disk that went with its node costs nothing."""
    return 0.0 if node_gone else prices.get(storage_class)


def price_of_row(row: Any, prices: Mapping[int, Mapping[str, float]]) -> float | None:
    """Return the price for a PV, a `VolumeEnd` or a finding. `prices` has each cluster's prices by its id."""
    if isinstance(row, VolumeEnd) and row.cluster_id is None:
        return row.last_price
    node_gone = not isinstance(row, VolumeEnd) and row.node_gone
    return price_of(prices.get(row.cluster_id, {}), row.storage_class, node_gone)


def monthly_cost(size: int, price: float | None) -> float:
    return size / _GIB * (price or 0)


class Amount(msgspec.Struct):
    volumes: int = 0
    bytes: int = 0
    # This leaves out `unpriced_bytes`, which are in storage classes that have no price.
    monthly_cost: float = 0.0
    unpriced_bytes: int = 0

    @property
    def priced(self) -> bool:
        return self.unpriced_bytes < self.bytes

    def add(self, size: int, price: float | None, volumes: int = 1) -> None:
        self.volumes += volumes
        self.bytes += size
        self.monthly_cost += monthly_cost(size, price)
        self.unpriced_bytes += size if price is None else 0


def priced_groups(
    rows: QuerySet[Any], clusters: Sequence[Cluster], *by: str
) -> Iterator[tuple[list[Any], int, float | None, int]]:
    """Sum rows of PVs in the database, and yield each group's values of `by`, bytes, price and PV count.

    The price is the cluster's current one, or its last one if the cluster has been removed.
    """
    prices = {cluster.pk: cluster.policy.storage_prices for cluster in clusters}
    names = {cluster.pk: cluster.name for cluster in clusters}
    # These are the first columns of the table's index of totals, so the rows need no sorting. Several groups
    # may then have the same values of `by`.
    if issubclass(rows.model, Finding):
        columns = ["cluster_id", "rule", "storage_class", "fixable", "node_gone"]
    else:
        # The removal of a PV whose node is gone is never recorded as a saving, so no end has `node_gone`.
        columns = ["cluster_id", "storage_class", *["node_gone"] * (not issubclass(rows.model, VolumeEnd))]
    columns += [name for name in by if name not in (*columns, "cluster_name")]

    def sums(rows: QuerySet[Any], *columns: str) -> list[dict[str, Any]]:
        return list(rows.values(*columns).annotate(size=Sum("bytes"), volumes=Count("*")).order_by())

    groups = sums(rows, *columns)
    for group in groups:
        if (pk := group["cluster_id"]) is not None:
            price = price_of(prices.get(pk, {}), group["storage_class"], group.get("node_gone", False))
            group["cluster_name"] = names.get(pk, "")
            yield [group[name] for name in by], int(group["size"]), price, group["volumes"]
    # Only the wide rows have the name of a cluster that was removed, so they are read only if there is one.
    if any(group["cluster_id"] is None for group in groups):
        for group in sums(rows.filter(cluster=None), "last_price", *by):
            yield [group[name] for name in by], int(group["size"]), group["last_price"], group["volumes"]


def by_owner(rows: QuerySet[Any], clusters: Sequence[Cluster]) -> dict[str, Amount]:
    """Return the amount of each owner's rows of PVs, at the prices of `priced_groups`.

    The database applies the prices here. Otherwise it would have to return a group for each owner, cluster
    and storage class, and a large fleet has nearly as many of those as it has rows.
    """
    price = _price_in_sql(rows, clusters)
    sums = rows.values_list("owner").annotate(
        volumes=Count("*"),
        size=Sum("bytes"),
        weighted=Sum(F("bytes") * price, output_field=FloatField(), default=0),
        unpriced=Sum("bytes", filter=Q(IsNull(price, True)), default=0),
    )
    return {
        owner: Amount(volumes, int(size), monthly_cost(1, weighted), int(unpriced))
        for owner, volumes, size, weighted, unpriced in sums.order_by()
    }


def _price_in_sql(rows: QuerySet[Any], clusters: Sequence[Cluster]) -> Case:
    """Return `price_of_row` as an expression. It has one case for each price of each storage class."""
    sharing = defaultdict(list)
    for cluster in clusters:
        for name, price in cluster.policy.storage_prices.items():
            sharing[name, float(price)].append(cluster.pk)
    is_end = issubclass(rows.model, VolumeEnd)
    cases = [When(cluster=None, then="last_price") if is_end else When(node_gone=True, then=Value(0.0))]
    for (name, price), ids in sharing.items():
        # The class is quicker to compare, so it comes first.
        cases.append(When(Q(storage_class=name) & Q(cluster__in=ids), then=Value(price)))
    return Case(*cases, output_field=FloatField())


def total(rows: QuerySet[Any], clusters: Sequence[Cluster]) -> Amount:
    amount = Amount()
    for _, size, price, volumes in priced_groups(rows, clusters):
        amount.add(size, price, volumes)
    return amount
