"""Explains an empty list: finds each filter whose value no row has, and suggests the closest real value."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import QuerySet

from fleet.filter_fields import ClusterLabels, ClusterName, Namespace, Text
from fleet.models import Cluster, User, VolumeEnd
from fleet.services.admin import spelling
from reconciler.model import globs

# The audit log may have millions of rows, so suggestions come from the newest.
ROWS_SAMPLED = 5000


def doubts(user: User, filterset: Any, sources: Sequence[QuerySet[Any]]) -> list[str]:
    """Return a sentence for each such filter of a valid `filterset`, given the rows that it narrows."""
    return list(_doubts(user, filterset, sources))


def _doubts(user: User, filterset: Any, sources: Sequence[QuerySet[Any]]) -> Iterator[str]:
    for name, given in filterset.form.cleaned_data.items():
        each = filterset.filters[name]
        if given and isinstance(each, ClusterLabels):
            pairs = [term for term in given.replace(" ", "").replace("==", "=").split(",") if "!" not in term]
            yield from spelling.of_labels(Cluster.objects.visible_to(user), pairs)
        elif given and _takes_a_whole_name(each) and not globs.is_glob(given):
            if any(each.filter(rows, given).exists() for rows in sources):
                continue
            known = {value for rows in sources for value in _newest(rows, each)}
            yield f"Nothing here has the {name.replace('_', ' ')} {given}. {spelling.advice(given, known)}"


def _takes_a_whole_name(each: Any) -> bool:
    return type(each) in (Text, ClusterName, Namespace) and not each.method


def _newest(rows: QuerySet[Any], each: Any) -> QuerySet[Any]:
    column = each.field_name
    if isinstance(each, ClusterName):
        column = "cluster_name" if issubclass(rows.model, VolumeEnd) else "cluster__name"
    return rows.order_by("-pk").values_list(column, flat=True)[:ROWS_SAMPLED]
