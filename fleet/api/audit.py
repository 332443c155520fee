"""The `audit/` endpoints, which list and export the audit log."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request

from fleet.api.base import Routes, Struct
from fleet.api.paging import AfterId
from fleet.filters import AuditFilter
from fleet.models import AuditEntry
from fleet.services.core import audit_export
from fleet.web.common.exports import download

JSON_LINES = "application/x-ndjson"


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    cluster = serializers.CharField(source="cluster_name")
    plan = serializers.IntegerField(source="plan_id", allow_null=True)
    data = Struct(dict[str, Any])  # type: ignore[assignment]

    class Meta:
        model = AuditEntry
        fields = read_only_fields = (
            *("id", "at", "actor", "action", "cluster", "namespace", "target", "plan", "summary", "data"),
            *("previous_hash", "hash"),
        )


class AuditRoutes(mixins.RetrieveModelMixin, Routes[AuditEntry]):
    """The audit log, newest first. To poll for new entries, list with `sort=at` and `after`."""

    queryset = AuditEntry.objects.all()
    serializer_class = AuditEntrySerializer
    filterset_class = AuditFilter
    pagination_class = AfterId

    @extend_schema(filters=True, responses={(200, JSON_LINES): OpenApiTypes.BINARY})
    @action(detail=False)
    def jsonl(self, request: Request) -> StreamingHttpResponse:
        """Export the matching entries as JSON Lines, oldest first, with every field that the hash covers."""
        entries = self.filter_queryset(self.get_queryset())
        return download("audit.jsonl", JSON_LINES, audit_export.jsonl(entries))

    @extend_schema(filters=True, responses={(200, "text/csv"): OpenApiTypes.BINARY})
    @action(detail=False)
    def csv(self, request: Request) -> StreamingHttpResponse:
        """Export the matching entries as CSV, oldest first. The file is safe to open in a spreadsheet."""
        entries = self.filter_queryset(self.get_queryset())
        return download("audit.csv", "text/csv", audit_export.csv_lines(entries))
