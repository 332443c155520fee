"""The kinds of field that the lists' filters are made of: text, searches, namespaces, labels and order."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import django_filters as filters
from django import forms
from django.core.validators import RegexValidator
from django.db.models import OrderBy, Q, QuerySet

from fleet import search_index
from fleet.models import (
    Cluster,
    Role,
    VolumeEnd,
)
from fleet.models.scoped import in_namespaces
from fleet.services.core import access
from reconciler.model import globs

Rows = QuerySet[Any]

MAX_SEARCH_WORDS = 10


class Text(filters.CharFilter):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, max_length=300, **kwargs)


class Id(filters.Filter):  # type: ignore[misc]
    field_class = forms.IntegerField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, min_value=1, max_value=2**63 - 1, **kwargs)


class Day(filters.DateFilter):  # type: ignore[misc]
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(widget=forms.DateInput({"type": "date"}), **kwargs)


class YesNo(filters.BooleanFilter):  # type: ignore[misc]
    """A filter that keeps the rows which meet a condition or, with `false`, the other rows."""

    def __init__(self, label: str, condition: Q | Callable[[], Q]) -> None:
        widget = forms.Select(choices=[("", "Either"), ("true", "Yes"), ("false", "No")])
        super().__init__(label=label, widget=widget)
        self.condition = condition

    def filter(self, rows: Rows, wanted: bool | None) -> Rows:
        if wanted is None:
            return rows
        condition = self.condition() if callable(self.condition) else self.condition
        return rows.filter(condition if wanted else ~condition)


class Search(Text):
    """A search in which every word must appear in at least one of the columns."""

    def __init__(self, *columns: str) -> None:
        super().__init__(label="Search", help_text=f"Words to find in: {', '.join(columns)}.")
        self.columns = columns

    def filter(self, rows: Rows, text: str | None) -> Rows:
        words = (text or "").split(maxsplit=MAX_SEARCH_WORDS - 1)
        rows = search_index.narrowed(rows, words)
        for word in words:
            rows = rows.filter(self.holding(word))
        return rows

    def holding(self, word: str) -> Q:
        return reduce(or_, (Q(**{f"{name}__icontains": word}) for name in self.columns))


class ClusterSearch(Search):
    """A search of clusters, which matches the API server's address only for users who may see it."""

    def holding(self, word: str) -> Q:
        user = self.parent.request.user
        whole = [grant.cluster_id for grant in user.grants.all() if not grant.namespace]
        shown = Q() if access.can(user, Role.VIEWER) else Q(pk__in=whole)
        return Q(name__icontains=word) | (Q(server__icontains=word) & shown)


class Namespace(Text):
    def __init__(self) -> None:
        super().__init__(
            label="Namespace",
            help_text="A whole name, or a glob such as preview-*.",
            validators=[self._check],
        )

    @staticmethod
    def _check(text: str) -> None:
        # A dump may contain any namespace name at all, so only a glob can be invalid.
        if globs.is_glob(text) and not globs.GLOB.match(text):
            raise forms.ValidationError(f"{globs.ADVICE}.")

    def filter(self, rows: Rows, text: str | None) -> Rows:
        return rows.filter(in_namespaces(text)) if text else rows


class ClusterName(Text):
    """A filter by cluster name. Losses and savings store the name, since they outlive the cluster."""

    def __init__(self) -> None:
        super().__init__(label="Cluster")

    def filter(self, rows: Rows, name: str | None) -> Rows:
        column = "cluster_name" if issubclass(rows.model, VolumeEnd) else "cluster__name"
        return rows.filter(**{column: name}) if name else rows


class ClusterLabels(Text):
    """A filter by cluster labels, like kubectl's but with equality only: `env=prod,region!=eu,gpu`."""

    def __init__(self, field_name: str = "cluster_id") -> None:
        term = r"\s*[\w./-]+\s*((!=|==?)\s*[\w.-]*\s*)?"
        valid = RegexValidator(rf"\A{term}(,{term})*\Z", "Write labels like env=prod,region!=eu.")
        super().__init__(
            field_name,
            label="Cluster labels",
            help_text="Such as env=prod,region!=eu.",
            validators=[valid],
            widget=forms.TextInput({"placeholder": "env=prod"}),
        )

    def filter(self, rows: Rows, selector: str | None) -> Rows:
        if not selector:
            return rows
        terms = "".join(selector.split()).replace("==", "=").split(",")
        # Match in Python, because a JSON lookup would read a key made of digits as an array index.
        clusters = Cluster.objects.values_list("pk", "labels")
        ids = [pk for pk, labels in clusters if all(_matches_term(term, labels) for term in terms)]
        return rows.filter(**{f"{self.field_name}__in": ids})


def _matches_term(term: str, labels: dict[str, str]) -> bool:
    key, equals, value = term.partition("=")
    if key.endswith("!"):
        return labels.get(key[:-1]) != value
    return labels.get(key) == value if equals else key in labels


class Sort(filters.OrderingFilter):  # type: ignore[misc]
    """An ordering that breaks ties by id, so that no row shows on two pages."""

    def __init__(self, default: tuple[str | OrderBy, ...], **columns: str) -> None:
        super().__init__(fields={column: name for name, column in columns.items()}, label="Sort")
        self.default = default

    def filter(self, rows: Rows, names: list[str] | None) -> Rows:
        columns = [self.get_ordering_value(name) for name in names or () if name]
        if not columns:
            return rows.order_by(*self.default)
        return rows.order_by(*columns, "-pk" if columns[0].startswith("-") else "pk")
