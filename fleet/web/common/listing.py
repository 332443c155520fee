"""One page of a filtered list. All of its state is in the URL."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from fleet.services.core.errors import Invalid
from fleet.services.plans.batch import MAX_BATCH, check_size
from fleet.web.common import misspelt
from fleet.web.common.request import Request

PAGE_SIZE = 50
# What `?rows=` may ask for instead.
LONGER_PAGES = {str(size): size for size in (200, MAX_BATCH)}
# Counting every row of a long list costs more than showing a page of it, and tells the reader little.
COUNT_AHEAD = 1000
# A search may read hundreds of rows for each that it finds.
SEARCH_COUNT_AHEAD = 100


@dataclass(frozen=True)
class Listing:
    form: forms.Form
    rows: list[Any]
    page: int
    page_size: int
    total: int
    # Whether counting stopped early, so that there are more than `total` rows.
    uncounted: bool
    filtered: bool
    refresh_seconds: int
    # Sentences about filters that seem mistyped, if the list is empty.
    doubts: list[str]

    @property
    def first(self) -> int:
        return (self.page - 1) * self.page_size + 1

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1

    @property
    def longer_page(self) -> int | None:
        return next((size for size in LONGER_PAGES.values() if size > self.page_size), None)

    @property
    def has_next(self) -> bool:
        return bool(self.rows) and self.last < self.total


def page_of(request: Request, filterset: Any) -> Listing:
    """Return the requested page of a list. An invalid filter gives no rows, as all rows would mislead."""
    rows = filterset.qs if filterset.is_valid() else filterset.queryset.none()
    page = page_number(request.GET) or 1
    size = LONGER_PAGES.get(request.GET.get("rows", ""), PAGE_SIZE)
    start = (page - 1) * size
    searching = bool(request.GET.get("q"))
    ahead = max(SEARCH_COUNT_AHEAD, size) if searching else COUNT_AHEAD
    # The ids first, so that sorting and skipping never carry the wide rows.
    ids = list(rows.values_list("pk", flat=True)[start : start + ahead + 1])
    shown = filterset.queryset.order_by().in_bulk(ids[:size])
    empty = not ids and page == 1 and filterset.is_valid()
    return Listing(
        form=filterset.form,
        rows=[shown[pk] for pk in ids[:size] if pk in shown],
        page=page,
        page_size=size,
        total=start + min(len(ids), ahead),
        uncounted=len(ids) > ahead,
        filtered=any(request.GET.get(name) for name in filterset.filters if name != "sort"),
        refresh_seconds=60 if searching or size == MAX_BATCH else 10,
        doubts=misspelt.doubts(request.user, filterset, [filterset.queryset]) if empty else [],
    )


def page_number(query: QueryDict, name: str = "page") -> int | None:
    text = query.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def picked(query: QueryDict, name: str, rows: QuerySet[Any]) -> list[Any]:
    """Return the ticked rows that the person may see, in the order in which they were posted."""
    texts = query.getlist(name)
    if not texts or not all(text.isdecimal() and len(text) < 19 for text in texts):
        raise Invalid(f"Tick at least one {name} first.")
    return among(rows, list(dict.fromkeys(map(int, texts))))


def among(rows: QuerySet[Any], ids: list[int]) -> list[Any]:
    """Return those of the rows that have these ids, in the order of the ids."""
    check_size(ids)
    found = rows.in_bulk(ids)
    return [found[pk] for pk in ids if pk in found]
