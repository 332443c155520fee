"""The `clonesets/` endpoints, which list the mirrored OpenKruise CloneSets."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, serializers

from fleet.api.base import ObjectRow, Routes
from fleet.filters import CloneSetFilter
from fleet.models import CloneSet


class ClaimTemplateSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    storage_class = serializers.CharField(help_text="Empty for the cluster's default.")
    bytes = serializers.IntegerField()


class CloneSetSerializer(ObjectRow):
    id = serializers.IntegerField(source="pk", help_text="The same as in `workloads/`.")
    claim_templates = ClaimTemplateSerializer(many=True)
    loses_pvcs = serializers.BooleanField(help_text="Whether `next_update` is `deletes` or `may-delete`.")

    class Meta:
        model = CloneSet
        fields = read_only_fields = (
            *("id", "cluster", "api_version", "namespace", "name", "uid", "object"),
            *("replicas", "ready_replicas", "updated_replicas", "current_revision", "update_revision"),
            *("update_strategy", "partition", "max_surge", "max_unavailable", "paused", "held"),
            *("claim_templates", "reuses_claims", "loses_pvcs", "next_update", "next_update_reason"),
            *("claims_at_risk", "bytes_at_risk"),
        )


@extend_schema_view(retrieve=extend_schema(parameters=[OpenApiParameter("id", int, "path")]))
class CloneSetRoutes(mixins.RetrieveModelMixin, Routes[CloneSet]):
    """OpenKruise CloneSets as of the last read, with what the next update of each does to its PVCs."""

    queryset = CloneSet.objects.select_related("cluster").defer("cluster__encrypted_kubeconfig")
    serializer_class = CloneSetSerializer
    filterset_class = CloneSetFilter
    lookup_url_kwarg = "id"
