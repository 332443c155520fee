"""Paginates lists. Each page has `results`, and a `next` link on all but the last."""

from typing import TYPE_CHECKING, Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

if TYPE_CHECKING:
    from rest_framework.views import APIView

PAGE_SIZE = 100
MAX_PAGE_SIZE = 500
# A report is added up anew for each page, so in small pages its cost would grow with the square of its rows.
MAX_REPORT_PAGE_SIZE = 20_000
_LINK = {"type": ["string", "null"], "format": "uri"}


def _page_size(most: int) -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=1, max_value=most, default=PAGE_SIZE, help_text=f"{PAGE_SIZE} by default."
    )


class PageQuery(serializers.Serializer[Any]):
    page = serializers.IntegerField(min_value=1, max_value=10**9, default=1, help_text="Counted from 1.")
    page_size = _page_size(MAX_PAGE_SIZE)


class ReportPageQuery(PageQuery):
    page_size = _page_size(MAX_REPORT_PAGE_SIZE)


class _Position(PageQuery):
    after = serializers.IntegerField(
        min_value=0, max_value=2**63 - 1, required=False, help_text="The id of the last row already seen."
    )


def _position(request: Request, query: type[PageQuery] = _Position) -> dict[str, int]:
    position = query(data=request.query_params)
    position.is_valid(raise_exception=True)
    return dict(position.validated_data)


def _parameters(*names: str) -> list[dict[str, Any]]:
    fields: dict[str, Any] = {name: _Position().fields[name] for name in names}
    return [
        {
            "name": name,
            "in": "query",
            "description": field.help_text,
            "schema": {"type": "integer", "minimum": field.min_value, "maximum": field.max_value},
        }
        for name, field in fields.items()
    ]


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(properties), "properties": properties}


class Pages(BasePagination):
    """Pagination by page number. A page past the end is empty, as lists can shrink while being read."""

    def paginate_queryset(self, queryset: Any, request: Request, view: "APIView | None" = None) -> list[Any]:
        position = _position(request)
        page, size = position["page"], position["page_size"]
        start = (page - 1) * size
        # Fetch the ids first, because sorting and skipping whole rows would read every one of them.
        ids = list(queryset.values_list("pk", flat=True)[start : start + size])
        # On the last page the count is already known, which saves running a search a second time.
        is_last = len(ids) < size and (bool(ids) or page == 1)
        self._set_links(request, page, size, start + len(ids) if is_last else queryset.count())
        rows = queryset.order_by().in_bulk(ids)
        return [rows[pk] for pk in ids if pk in rows]

    def paginate_list(self, rows: list[Any], request: Request) -> list[Any]:
        """Return the requested page of a report's rows, which are already in memory."""
        position = _position(request, ReportPageQuery)
        page, size = position["page"], position["page_size"]
        self._set_links(request, page, size, len(rows))
        return rows[(page - 1) * size : page * size]

    def _set_links(self, request: Request, page: int, size: int, count: int) -> None:
        url = request.build_absolute_uri()
        self.links = {
            "count": count,
            "next": replace_query_param(url, "page", page + 1) if page * size < count else None,
            "previous": replace_query_param(url, "page", page - 1) if page > 1 else None,
        }

    def get_paginated_response(self, data: Any) -> Response:
        return Response(self.links | {"results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return _object(count={"type": "integer"}, next=_LINK, previous=_LINK, results=schema)

    def get_schema_operation_parameters(self, view: "APIView") -> list[dict[str, Any]]:
        return _parameters("page", "page_size")


class AfterId(BasePagination):
    """Pagination by id, for a log that grows while it is read and is too long to count."""

    def paginate_queryset(self, queryset: Any, request: Request, view: "APIView | None" = None) -> list[Any]:
        position = _position(request)
        size = position["page_size"]
        if "after" in position:
            queryset = _beyond(queryset, position["after"])
        rows = list(queryset[: size + 1])
        url = request.build_absolute_uri()
        self.next = replace_query_param(url, "after", rows[size - 1].pk) if len(rows) > size else None
        return rows[:size]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"next": self.next, "results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return _object(next=_LINK, results=schema)

    def get_schema_operation_parameters(self, view: "APIView") -> list[dict[str, Any]]:
        return _parameters("after", "page_size")


def _beyond(rows: QuerySet[Any], last: int) -> QuerySet[Any]:
    newest_first = str(rows.query.order_by[0]).startswith("-")
    return rows.filter(pk__lt=last) if newest_first else rows.filter(pk__gt=last)
