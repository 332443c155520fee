"""An amount of storage with its cost. Every total of bytes and money is made here."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from django.db.models import Count, F, FloatField, QuerySet, Sum, Value

from fleet.models import Cluster, VolumeEnd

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
    rows: QuerySet[Any], clusters: Iterable[Cluster], *by: str
) -> Iterator[tuple[list[Any], int, float | None, int]]:
    """Sum rows of PVs in the database, and yield each group's values of `by`, bytes, price and PV count.

    The price is the cluster's current one, or its last one if the cluster has been removed.
    """
    prices = {cluster.pk: cluster.policy.storage_prices for cluster in clusters}
    if issubclass(rows.model, VolumeEnd):
        # The removal of a PV whose node is gone is never recorded as a saving.
        rows = rows.annotate(node_gone=Value(False))
    else:
        rows = rows.annotate(last_price=Value(None, FloatField()))
        rows = rows.annotate(cluster_name=F("cluster__name")) if "cluster_name" in by else rows
    columns = dict.fromkeys(("cluster_id", "storage_class", "node_gone", "last_price", *by))
    for group in rows.values(*columns).annotate(size=Sum("bytes"), volumes=Count("*")).order_by():
        price = group["last_price"]
        if group["cluster_id"] is not None:
            price = price_of(prices.get(group["cluster_id"], {}), group["storage_class"], group["node_gone"])
        yield [group[name] for name in by], int(group["size"]), price, group["volumes"]


def total(rows: QuerySet[Any], clusters: Iterable[Cluster]) -> Amount:
    amount = Amount()
    for _, size, price, volumes in priced_groups(rows, clusters):
        amount.add(size, price, volumes)
    return amount
