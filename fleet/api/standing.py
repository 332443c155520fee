"""The `standing-approvals/` endpoints, which approve a rule's remedy in advance."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, Routes, validated
from fleet.api.findings import FindingSerializer
from fleet.models import Cluster, StandingApproval
from fleet.services.approvals import authority, standing
from reconciler.planner.catalog import standing_remedies


class StandingApprovalSerializer(serializers.ModelSerializer[StandingApproval]):
    cluster = serializers.CharField(source="cluster.name")
    approver = serializers.CharField(source="approver.username")
    confirmed_by = serializers.SlugRelatedField[Any](slug_field="username", read_only=True, allow_null=True)
    state = serializers.CharField(
        help_text="`active`; `void` once its giver is no longer an admin; `unconfirmed` until the required "
        "admins confirm it; or `lapsed` until its giver signs in again."
    )

    class Meta:
        model = StandingApproval
        fields = read_only_fields = (
            *("id", "cluster", "namespace", "rule", "remedy", "approver", "created_at", "voided_at"),
            *("state", "confirmed_by", "confirmed_at"),
        )


class ScopeQuery(serializers.Serializer[Any]):
    cluster = serializers.CharField(max_length=100)
    rule = serializers.ChoiceField(list(standing_remedies()))
    namespace = serializers.CharField(
        max_length=63,
        default="",
        allow_blank=True,
        help_text="A name or a glob. Leave it empty to match all namespaces.",
    )


class Scope(ScopeQuery, Input):
    pass


class StandingRoutes(mixins.RetrieveModelMixin, Routes[StandingApproval]):
    """Approvals given ahead of time, for remedies that lose no data."""

    queryset = StandingApproval.objects.select_related("cluster", "approver", "confirmed_by").order_by("pk")
    serializer_class = StandingApprovalSerializer

    @extend_schema(request=Scope, responses={201: StandingApprovalSerializer})
    def create(self, request: Request) -> Response:
        """Have a rule's remedy approved automatically in your name. Use `matches/` first to see its reach."""
        return self.one(standing.save(self.actor, **self._with_cluster(self.body(Scope))), 201)

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove a standing approval, and stop the plans that it approved and that have not started."""
        authority.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=StandingApprovalSerializer)
    @action(detail=True, methods=["post"])
    def confirm(self, request: Request, pk: str) -> Response:
        """Confirm a standing approval as its second admin, which `second_person` requires."""
        return self.one(authority.confirm(self.actor, self.get_object()))

    @extend_schema(parameters=[ScopeQuery], responses=FindingSerializer(many=True))
    @action(detail=False)
    def matches(self, request: Request) -> Response:
        """List the findings that a standing approval with these values would act on now."""
        found: Any = standing.matches(**self._with_cluster(validated(ScopeQuery, request.query_params)))
        page = self.paginate_queryset(found.visible_to(self.actor))
        return self.get_paginated_response(FindingSerializer(page, many=True).data)

    def _with_cluster(self, scope: dict[str, Any]) -> dict[str, Any]:
        return scope | {"cluster": self.find(Cluster.objects, "cluster", name=scope["cluster"])}
