"""The endpoints for losses, one cluster's protection, and standing purges."""

from datetime import datetime
from typing import Any

import msgspec
from django.db.models import BigIntegerField
from django.db.models.functions import Coalesce
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, Routes, Struct
from fleet.api.findings import OwnerTotalsSerializer
from fleet.api.schema import schema_of
from fleet.filters import LossFilter
from fleet.models import Cluster, Loss, Role, StandingPurge
from fleet.services.admin import scopes
from fleet.services.approvals import authority, purging
from fleet.services.core import access
from fleet.services.reports import admission, owner_totals, protection
from fleet.services.reports.amounts import Amount
from reconciler.model.policy import Scope
from reconciler.planner.claims.protection import Cover


class LossSerializer(serializers.ModelSerializer[Loss]):
    cluster = serializers.CharField(
        source="cluster_name", help_text="The cluster's name. The cluster may have been removed since."
    )
    saved_claim = Struct(
        dict[str, Any] | None, help_text="The PVC's manifest, if Fleetkeeper had saved it on the PV."
    )

    class Meta:
        model = Loss
        fields = read_only_fields = (
            *("id", "cluster", "namespace", "claim_name", "volume", "uid", "bytes", "storage_class"),
            *("owner", "workload", "cause", "last_seen_at", "noticed_at", "disk", "saved_claim"),
        )


class LossRoutes(mixins.RetrieveModelMixin, Routes[Loss]):
    """PVs that were seen to be destroyed outside a plan."""

    queryset = Loss.objects.all()
    serializer_class = LossSerializer
    filterset_class = LossFilter

    @extend_schema(responses=OwnerTotalsSerializer, filters=True)
    @action(detail=False)
    def owners(self, request: Request) -> Response:
        """Return the totals of the losses for each owner. The list's filters apply."""
        protection = owner_totals.of_losses(self.filter_queryset(self.get_queryset()))
        return Response(OwnerTotalsSerializer({"owners": protection}).data)


class Protection(msgspec.Struct):
    covers: dict[Cover, Amount]
    quarantined: Amount
    quarantined_on_nodes: dict[str, Amount]
    # Why no PV is being set to Retain now, or empty if protection is working.
    obstacle: str
    # The largest PVs whose cover is `contested`, `undone` or `doomed`.
    unkept: list[protection.Unkept]
    # When the read behind these counts ended. PVs created since then are not counted.
    read_at: datetime | None


class ScopeBody(Input):
    scope = serializers.DictField(
        help_text="The PVCs to protect, written like an entry of the policy's `protect`."
    )


class ProtectionRoutes(Routes[Cluster]):
    queryset = Cluster.objects.defer("encrypted_kubeconfig")
    lookup_field = "name"

    @extend_schema(responses={200: schema_of(Protection)})
    def retrieve(self, request: Request, name: str) -> Response:
        """Report how much of the data that you may see is protected, and what is in quarantine."""
        cluster = self.get_object()
        sums, nodes = (
            protection.of_cluster(self.actor, cluster),
            protection.kept_on_nodes(self.actor, cluster),
        )
        obstacle = str(protection.obstacle(self.actor, cluster))
        unkept = protection.unkept(self.actor, cluster)
        found = Protection(sums.covers, sums.quarantined, nodes, obstacle, unkept, cluster.last_read_at)
        return Response(msgspec.to_builtins(found))

    @extend_schema(responses={200: schema_of(admission.Admission)})
    def admission_policies(self, request: Request, name: str) -> Response:
        """Report whether the admission policies are installed and up to date, with their manifests."""
        return Response(msgspec.to_builtins(admission.of_cluster(self.actor, self.get_object())))

    @extend_schema(request=ScopeBody, responses={200: schema_of(protection.Matches)})
    def matches(self, request: Request, name: str) -> Response:
        """Report what a protection scope would match, and what quarantine would cost. Nothing is changed."""
        cluster = self.get_object()
        access.require(self.actor, Role.VIEWER, cluster)
        scope = scopes.checked(self.body(ScopeBody)["scope"])
        return Response(msgspec.to_builtins(protection.matches(cluster, scope)))

    @extend_schema(request=ScopeBody, responses={200: schema_of(Scope)})
    def save_scope(self, request: Request, name: str) -> Response:
        """Add a protection scope, replacing any with the same conditions.

        Requires an admin of the cluster.
        """
        cluster, scope = self.get_object(), scopes.checked(self.body(ScopeBody)["scope"])
        scopes.save(self.actor, cluster, scope)
        return Response(msgspec.to_builtins(scope))


class StandingPurgeSerializer(serializers.ModelSerializer[StandingPurge]):
    id = serializers.IntegerField(source="number", read_only=True)
    cluster = serializers.CharField(source="cluster.name")
    scope = Struct(Scope)
    approver = serializers.CharField(source="approver.username")
    confirmed_by = serializers.SlugRelatedField[Any](slug_field="username", read_only=True, allow_null=True)
    state = serializers.CharField(help_text="One of the same states as a standing approval has.")

    class Meta:
        model = StandingPurge
        fields = read_only_fields = (
            *("id", "cluster", "scope", "quarantine_seconds", "approver", "created_at", "voided_at"),
            *("state", "confirmed_by", "confirmed_at"),
        )


class NewStandingPurge(ScopeBody):
    cluster = serializers.CharField(max_length=100)
    confirm = serializers.CharField(max_length=100, help_text="The cluster's name, typed again.")


class StandingPurgeRoutes(mixins.RetrieveModelMixin, Routes[StandingPurge]):
    """Approvals given in advance to destroy a protection scope's PVs once their quarantine is over."""

    queryset = (
        StandingPurge.objects.select_related("cluster", "approver", "confirmed_by")
        .annotate(shown_id=Coalesce("former_id", "id", output_field=BigIntegerField()))
        .order_by("pk")
    )
    lookup_field, lookup_url_kwarg = "shown_id", "pk"
    serializer_class = StandingPurgeSerializer

    @extend_schema(request=NewStandingPurge, responses={201: StandingPurgeSerializer})
    def create(self, request: Request) -> Response:
        """Give a standing purge, which also covers PVs already in quarantine.

        Requires an admin of the cluster.
        """
        body = self.body(NewStandingPurge)
        cluster = self.find(Cluster.objects, "cluster", name=body["cluster"])
        return self.one(
            purging.save(self.actor, cluster, scopes.checked(body["scope"]), body["confirm"]), 201
        )

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove a standing purge, and stop the unfinished purges that it approved."""
        authority.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=StandingPurgeSerializer)
    @action(detail=True, methods=["post"])
    def confirm(self, request: Request, pk: str) -> Response:
        """Confirm a standing purge as its second admin, which `second_person` requires."""
        return self.one(authority.confirm(self.actor, self.get_object()))
