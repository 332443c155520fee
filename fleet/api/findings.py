"""The `findings/` endpoints, which list, snooze and dismiss findings."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, ObjectRow, Routes, Struct
from fleet.filters import FindingFilter
from fleet.models import Finding, Role
from fleet.services.approvals import confirming, snoozes
from fleet.services.core import access
from fleet.services.reports import owner_totals
from reconciler.planner.finding import Impact, Link, Remedy


class FindingSerializer(ObjectRow):
    status = serializers.ChoiceField(["open", "snoozed", "dismissed", "resolved"], source="state")
    outcome = serializers.CharField(
        help_text="How the finding ended, if it has: `resolved` or `data destroyed`."
    )
    evidence = Struct(list[str], source="detail.evidence")
    remedies = Struct(list[Remedy], source="detail.remedies")
    withheld = Struct(list[str], source="detail.withheld", help_text="Why a remedy is not offered.")
    overridable = Struct(
        list[Remedy],
        source="detail.overridable",
        help_text="The remedies that are withheld, but can be proposed with an `override`.",
    )
    elsewhere = serializers.SerializerMethodField(
        help_text="The finding's sentences about other namespaces, with their names. Empty unless you may "
        "see the whole cluster."
    )
    impact = Struct(Impact, source="detail.impact")
    chain = Struct(list[Link], source="detail.chain")
    last_seen = serializers.DateTimeField()
    waits_for = serializers.SerializerMethodField(
        help_text="What the finding must wait for before a fix can be approved. Empty if nothing."
    )

    class Meta:
        model = Finding
        fields = read_only_fields = (
            *("id", "cluster", "rule", "object", "namespace", "node", "summary", "evidence", "remedies"),
            *(
                "withheld",
                "overridable",
                "elsewhere",
                "impact",
                "chain",
                "status",
                "outcome",
                "first_seen",
                "last_seen",
                "resolved_at",
            ),
            *(
                "last_used_by",
                "last_used_at",
                "snoozed_until",
                "quiet_reason",
                "waits_for",
                "owner",
                "workload",
            ),
        )

    def get_elsewhere(self, finding: Finding) -> list[str]:
        sentences = finding.detail.elsewhere
        sees_all = sentences and access.can(self.context["request"].user, Role.VIEWER, finding.cluster)
        return list(sentences) if sees_all else []

    def get_waits_for(self, finding: Finding) -> str:
        open_to_fixes = (finding.fixable or finding.detail.overridable) and not finding.resolved_at
        return confirming.remaining(finding) if open_to_fixes else ""


class OwnerTotalSerializer(serializers.Serializer[Any]):
    owner = serializers.CharField(help_text="Empty for the objects that have no owner.")
    count = serializers.IntegerField()
    bytes = serializers.IntegerField()
    blocked_replicas = serializers.IntegerField()


class OwnerTotalsSerializer(serializers.Serializer[Any]):
    owners = OwnerTotalSerializer(many=True)


class Dismissal(Input):
    reason = serializers.CharField(max_length=1000)


class Snooze(Dismissal):
    until = serializers.DateTimeField(help_text="In UTC unless it has an offset.")


class FindingRoutes(mixins.RetrieveModelMixin, Routes[Finding]):
    """The problems that the rules have found. The list has only open findings unless you give `status`."""

    queryset = Finding.objects.select_related("cluster").defer("cluster__encrypted_kubeconfig")
    serializer_class = FindingSerializer
    filterset_class = FindingFilter

    @extend_schema(responses=OwnerTotalsSerializer, filters=True)
    @action(detail=False)
    def owners(self, request: Request) -> Response:
        """Return the findings' totals for each owner. The list's filters apply."""
        totals = owner_totals.of_findings(self.filter_queryset(self.get_queryset()))
        return Response(OwnerTotalsSerializer({"owners": totals}).data)

    @extend_schema(request=Snooze)
    @action(detail=True, methods=["post"])
    def snooze(self, request: Request, pk: str) -> Response:
        """Hide a finding until the given time."""
        finding, body = self.get_object(), self.body(Snooze)
        snoozes.snooze(self.actor, finding, body["until"], body["reason"])
        return self.one(self.get_object())

    @extend_schema(request=Dismissal)
    @action(detail=True, methods=["post"])
    def dismiss(self, request: Request, pk: str) -> Response:
        """Hide a finding until it is reopened."""
        snoozes.dismiss(self.actor, self.get_object(), self.body(Dismissal)["reason"])
        return self.one(self.get_object())

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def reopen(self, request: Request, pk: str) -> Response:
        """End a snooze or a dismissal."""
        snoozes.reopen(self.actor, self.get_object())
        return self.one(self.get_object())
