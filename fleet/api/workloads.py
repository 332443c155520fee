"""The `workloads/` endpoints, which list workloads, preview scaling, and pause CloneSets."""

from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import ObjectRow, Routes, validated
from fleet.api.plan_shapes import MAX_REPLICAS, STRATEGIES, PlanSerializer, created
from fleet.api.schema import schema_of
from fleet.filters import WorkloadFilter
from fleet.models import Workload
from fleet.services.plans import proposals
from fleet.services.reports import previews
from reconciler.planner.previews.shapes import Preview


class WorkloadSerializer(ObjectRow):
    class Meta:
        model = Workload
        fields = read_only_fields = (
            *("id", "cluster", "api_version", "kind", "namespace", "name", "uid"),
            *("replicas", "ready_replicas", "paused", "held"),
        )


class PreviewQuery(serializers.Serializer[Any]):
    replicas = serializers.IntegerField(min_value=0, max_value=MAX_REPLICAS)
    strategy = serializers.ChoiceField(STRATEGIES, default="controller")


class WorkloadRoutes(mixins.RetrieveModelMixin, Routes[Workload]):
    """Workloads, as of the last read."""

    queryset = Workload.objects.select_related("cluster").defer("cluster__encrypted_kubeconfig")
    serializer_class = WorkloadSerializer
    filterset_class = WorkloadFilter

    @extend_schema(parameters=[PreviewQuery], responses={200: schema_of(Preview)})
    @action(detail=True)
    def preview(self, request: Request, pk: str) -> Response:
        """Preview what changing the replicas would do to each pod and PVC, as of the last read."""
        workload, query = self.get_object(), validated(PreviewQuery, request.query_params)
        preview = previews.preview_workload(workload, query["replicas"], query["strategy"])
        return Response(msgspec.to_builtins(preview))

    @extend_schema(request=None, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def hold(self, request: Request, pk: str) -> Response:
        """Propose to pause a CloneSet in advance, so that an update cannot delete its PVCs unnoticed."""
        return created(self, proposals.propose_hold(self.actor, self.get_object()))

    @extend_schema(request=None, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"], url_path="lift-hold")
    def lift_hold(self, request: Request, pk: str) -> Response:
        """Propose to unpause a CloneSet that Fleetkeeper has paused."""
        return created(self, proposals.propose_lift_hold(self.actor, self.get_object()))
