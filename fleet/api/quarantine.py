"""quarantine/"""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, ObjectRow, Routes, Struct
from fleet.api.findings import OwnerTotalsSerializer
from fleet.api.plan_shapes import PlanSerializer, created
from fleet.filters import QuarantineFilter
from fleet.models import QuarantinedVolume
from fleet.services.plans import proposals
from fleet.services.reads import owner_totals


class QuarantinedVolumeSerializer(ObjectRow):
    volume = serializers.CharField(source="name")
    saved_claim = Struct(dict[str, Any], help_text="The manifest from which a restore makes the claim again.")
    purge_after = serializers.DateTimeField(
        help_text="When a purge is proposed. It is never applied unasked."
    )

    class Meta:
        model = QuarantinedVolume
        fields = read_only_fields = (
            *("id", "cluster", "object", "volume", "namespace", "claim_name", "bytes", "storage_class"),
            *("former_policy", "quarantined_at", "purge_after", "saved_claim", "owner", "workload"),
        )


class Restoration(Input):
    claim_name = serializers.CharField(
        max_length=253, required=False, allow_blank=True, help_text="If not the name that it had."
    )


class QuarantineRoutes(mixins.RetrieveModelMixin, Routes[QuarantinedVolume]):
    """Volumes that were kept when their claims were deleted."""

    queryset = QuarantinedVolume.objects.select_related("cluster").defer("cluster__encrypted_kubeconfig")
    serializer_class = QuarantinedVolumeSerializer
    filterset_class = QuarantineFilter

    @extend_schema(responses=OwnerTotalsSerializer, filters=True)
    @action(detail=False)
    def owners(self, request: Request) -> Response:
        """What the list comes to for each owner, under the same filters."""
        totals = owner_totals.of_quarantine(self.filter_queryset(self.get_queryset()))
        return Response(OwnerTotalsSerializer({"owners": totals}).data)

    @extend_schema(request=Restoration, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def restore(self, request: Request, pk: str) -> Response:
        """Propose to make the claim again, bound to this volume."""
        return created(
            self, proposals.propose_restore(self.actor, self.get_object(), **self.body(Restoration))
        )

    @extend_schema(request=None, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def purge(self, request: Request, pk: str) -> Response:
        """Propose to give the volume its former reclaim policy, or to remove it if its node is gone."""
        return created(self, proposals.propose_purge(self.actor, self.get_object()))
