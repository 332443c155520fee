"""The `quarantine/` endpoints, which list, restore and purge quarantined PVs."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, ObjectRow, Proposing, Routes, Struct
from fleet.api.findings import OwnerTotalsSerializer
from fleet.api.plan_shapes import PlanSerializer, created
from fleet.api.plans import BulkResultsSerializer
from fleet.filters import QuarantineFilter
from fleet.models import QuarantinedVolume
from fleet.services.core.errors import Invalid
from fleet.services.inventory import deleted_object_news
from fleet.services.plans import proposals, restores
from fleet.services.plans.batch import MAX_BATCH, MAX_RESTORED
from fleet.services.reports import owner_totals
from reconciler.model.reasons import Reason


class QuarantinedVolumeSerializer(ObjectRow):
    volume = serializers.CharField(source="name")
    saved_claim = Struct(dict[str, Any], help_text="The manifest from which a restore recreates the PVC.")
    deletion = serializers.CharField(
        help_text="An id shared by all the PVs that one deletion released. It may change between reads."
    )
    swapped_out_by = serializers.CharField(
        help_text="The id of the restore plan that deleted this PV's PVC to replace it, or empty."
    )
    purge_after = serializers.DateTimeField(
        help_text="When a purge will be proposed. It runs without a person's approval only under a standing "
        "purge."
    )
    object_deleted_at = serializers.DateTimeField(
        allow_null=True,
        help_text="Set if the PV itself was deleted from the cluster. A restore recreates the PV.",
    )

    class Meta:
        model = QuarantinedVolume
        fields = read_only_fields = (
            *("id", "cluster", "object", "volume", "namespace", "claim_name", "bytes", "storage_class"),
            *("former_policy", "quarantined_at", "purge_after", "saved_claim", "cause", "owner", "workload"),
            *("node", "node_gone", "disk", "deletion", "swapped_out_by", "object_deleted_at"),
        )


class _Replacing(Proposing):
    replace = serializers.BooleanField(
        required=False,
        help_text="Replace any new PVCs that have the same names, and a CloneSet's new pods. The replaced "
        "PVCs' PVs are kept.",
    )
    namespace = serializers.CharField(
        max_length=63,
        required=False,
        allow_blank=True,
        help_text="The namespace to restore into. By default, the one that the PVCs were in.",
    )
    allow_mixture = serializers.BooleanField(
        required=False, help_text="Restore even if a pod also mounts a PVC that has no earlier PV to restore."
    )


def _ids(most: int) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.IntegerField(min_value=0, max_value=2**63 - 1),
        allow_empty=False,
        max_length=most,
        help_text="The ids of PVs in `quarantine/`.",
    )


class Purges(Proposing):
    volumes = _ids(MAX_BATCH)


class Restorations(_Replacing):
    volumes = _ids(MAX_RESTORED)


class Restoration(_Replacing):
    claim_name = serializers.CharField(
        max_length=253,
        required=False,
        allow_blank=True,
        help_text="A new name for the PVC. By default, the name that it had.",
    )


class Forgetting(Input):
    confirm = serializers.CharField(max_length=253, help_text="The name of the former PVC.")


class QuarantineRoutes(mixins.RetrieveModelMixin, Routes[QuarantinedVolume]):
    """PVs that were kept when their PVCs were deleted."""

    queryset = QuarantinedVolume.objects.select_related("cluster").defer("cluster__encrypted_kubeconfig")
    serializer_class = QuarantinedVolumeSerializer
    filterset_class = QuarantineFilter

    @extend_schema(responses=OwnerTotalsSerializer, filters=True)
    @action(detail=False)
    def owners(self, request: Request) -> Response:
        """Return the totals of the quarantined PVs for each owner. The list's filters apply."""
        totals = owner_totals.of_quarantine(self.filter_queryset(self.get_queryset()))
        return Response(OwnerTotalsSerializer({"owners": totals}).data)

    @extend_schema(request=Restoration, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def restore(self, request: Request, pk: str) -> Response:
        """Propose to recreate this PV's PVC, and to restore the other PVCs of its pods along with it."""
        return created(
            self, restores.propose_restore(self.actor, self.get_object(), **self.body(Restoration))
        )

    @extend_schema(request=None, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def purge(self, request: Request, pk: str) -> Response:
        """Propose to have the provisioner destroy the PV and its disk, or remove it if its node is gone."""
        return created(self, proposals.propose_purge(self.actor, self.get_object()))

    @extend_schema(request=Forgetting, responses={204: None})
    @action(detail=True, methods=["post"])
    def forget(self, request: Request, pk: str) -> Response:
        """End the quarantine of a PV that was deleted from the cluster. Its disk is not touched."""
        deleted_object_news.forget(self.actor, self.get_object(), self.body(Forgetting)["confirm"])
        return Response(status=204)

    @extend_schema(request=Restorations, responses=BulkResultsSerializer)
    @action(detail=False, methods=["post"], url_path="bulk-restore")
    def restore_many(self, request: Request) -> Response:
        """Propose one restore for each namespace's PVs, leaving out applications that cannot be restored."""
        body = self.body(Restorations)
        outcomes = restores.propose_restores(self.actor, self._all(body.pop("volumes")), **body)
        return Response(BulkResultsSerializer({"results": outcomes}).data)

    @extend_schema(request=Purges, responses=BulkResultsSerializer)
    @action(detail=False, methods=["post"], url_path="bulk-purge")
    def purge_many(self, request: Request) -> Response:
        """Propose several purges from one live read per cluster. Each is accepted or refused separately."""
        body = self.body(Purges)
        outcomes = proposals.propose_purges(self.actor, self._all(body.pop("volumes")), **body)
        return Response(BulkResultsSerializer({"results": outcomes}).data)

    def _all(self, ids: list[int]) -> list[QuarantinedVolume]:
        found = QuarantinedVolume.objects.visible_to(self.actor).select_related("cluster").in_bulk(ids)
        if missing := [pk for pk in ids if pk not in found]:
            raise Invalid(
                Reason(
                    "not-found", f"There is no PV {missing[0]} that your roles let you see. Nothing was done."
                )
            )
        return [found[pk] for pk in ids]
