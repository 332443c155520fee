"""losses/, protection/ and standing-purges/"""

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
    cluster = serializers.CharField(source="cluster_name", help_text="It may have been removed since.")
    saved_claim = Struct(
        dict[str, Any] | None, help_text="The PVC's manifest, if the PV's note had saved it."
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
        """What the list comes to for each owner, under the same filters."""
        protection = owner_totals.of_losses(self.filter_queryset(self.get_queryset()))
        return Response(OwnerTotalsSerializer({"owners": protection}).data)


class Protection(msgspec.Struct):
    covers: dict[Cover, Amount]
    quarantined: Amount
    quarantined_on_nodes: dict[str, Amount]
    # Why no PV is being put on Retain now, if so.
    obstacle: str
    # The largest of the PVs that are contested, undone or doomed.
    unkept: list[protection.Unkept]
    # When the read ended that the counts rest on. A PV that was made since is in none of them.
    read_at: datetime | None


class ScopeBody(Input):
    scope = serializers.DictField(help_text="As in the policy's `protect`.")


class ProtectionRoutes(Routes[Cluster]):
    queryset = Cluster.objects.defer("encrypted_kubeconfig")
    lookup_field = "name"

    @extend_schema(responses={200: schema_of(Protection)})
    def retrieve(self, request: Request, name: str) -> Response:
        """How much of the data that you may see is protected, and what is in quarantine."""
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
        """Whether the admission policies are installed and match the scopes, and their manifests."""
        return Response(msgspec.to_builtins(admission.of_cluster(self.actor, self.get_object())))

    @extend_schema(request=ScopeBody, responses={200: schema_of(protection.Matches)})
    def matches(self, request: Request, name: str) -> Response:
        """What a scope would match, and what keeping that would cost. It changes nothing."""
        cluster = self.get_object()
        access.require(self.actor, Role.VIEWER, cluster)
        scope = scopes.checked(self.body(ScopeBody)["scope"])
        return Response(msgspec.to_builtins(protection.matches(cluster, scope)))

    @extend_schema(request=ScopeBody, responses={200: schema_of(Scope)})
    def save_scope(self, request: Request, name: str) -> Response:
        """Add a scope, in place of any with the same conditions. Takes an admin of the cluster."""
        cluster, scope = self.get_object(), scopes.checked(self.body(ScopeBody)["scope"])
        scopes.save(self.actor, cluster, scope)
        return Response(msgspec.to_builtins(scope))


class StandingPurgeSerializer(serializers.ModelSerializer[StandingPurge]):
    id = serializers.IntegerField(source="number", read_only=True)
    cluster = serializers.CharField(source="cluster.name")
    scope = Struct(Scope)
    approver = serializers.CharField(source="approver.username")
    confirmed_by = serializers.SlugRelatedField[Any](slug_field="username", read_only=True, allow_null=True)
    state = serializers.CharField(help_text="As for a standing approval.")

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
    """Approvals, given ahead of time, to destroy what a scope has kept for its quarantine time."""

    queryset = (
        StandingPurge.objects.select_related("cluster", "approver", "confirmed_by")
        .annotate(shown_id=Coalesce("former_id", "id", output_field=BigIntegerField()))
        .order_by("pk")
    )
    lookup_field, lookup_url_kwarg = "shown_id", "pk"
    serializer_class = StandingPurgeSerializer

    @extend_schema(request=NewStandingPurge, responses={201: StandingPurgeSerializer})
    def create(self, request: Request) -> Response:
        """It also covers the PVs that are in quarantine already. Takes an admin of the cluster."""
        body = self.body(NewStandingPurge)
        cluster = self.find(Cluster.objects, "cluster", name=body["cluster"])
        return self.one(
            purging.save(self.actor, cluster, scopes.checked(body["scope"]), body["confirm"]), 201
        )

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove it, and stop the purges that it approved and that have not ended."""
        authority.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=StandingPurgeSerializer)
    @action(detail=True, methods=["post"])
    def confirm(self, request: Request, pk: str) -> Response:
        """Be its second person. With `second_person` on, it approves nothing before that."""
        return self.one(authority.confirm(self.actor, self.get_object()))
