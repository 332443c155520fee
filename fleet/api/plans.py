"""The `plans/` endpoints, which propose, approve, reject and cancel plans."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Id, Input, Proposing, Routes
from fleet.api.plan_shapes import MAX_REPLICAS, STRATEGIES, PlanRowSerializer, PlanSerializer
from fleet.filters import PlanFilter
from fleet.models import Finding, Plan, Workload
from fleet.services.approvals import dated, decisions
from fleet.services.core.errors import Invalid
from fleet.services.plans import drafts, proposals
from fleet.services.plans.batch import MAX_BATCH, MAX_RESTORED
from reconciler.model.reasons import Reason


class Fix(Input):
    finding = Id()
    remedy = serializers.CharField(max_length=40)


class SingleFix(Fix, Proposing):
    override = serializers.CharField(
        max_length=1000,
        required=False,
        help_text="Your reason for proposing one of the finding's `overridable` remedies. It goes into "
        "the audit log.",
    )


class Scaling(Proposing):
    workload = Id()
    replicas = serializers.IntegerField(min_value=0, max_value=MAX_REPLICAS)
    strategy = serializers.ChoiceField(STRATEGIES, default="controller")
    destroy_data = serializers.BooleanField(
        default=False, help_text="Delete the PVs and their data, with no quarantine."
    )


class Approval(Input):
    digest = serializers.CharField(max_length=200)
    confirm = serializers.CharField(
        max_length=1000,
        required=False,
        allow_blank=True,
        allow_null=True,
        help_text="The plan's `confirmation`.",
    )


class DatedApproval(Input):
    digest = serializers.CharField(max_length=200)
    due_at = serializers.DateTimeField(help_text="In UTC unless it has an offset.")


class Rejection(Input):
    reason = serializers.CharField(max_length=1000, required=False, allow_blank=True)


class Fixes(Proposing):
    fixes = serializers.ListField(child=Fix(), max_length=MAX_BATCH)


class NamedApproval(Approval):
    plan = Id()


class Approvals(Input):
    approvals = serializers.ListField(child=NamedApproval(), max_length=MAX_RESTORED)


class Rejections(Rejection):
    plans = serializers.ListField(child=Id(), max_length=MAX_BATCH)


class BulkResultSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(
        source="subject.pk", help_text="The id of the finding, PV or plan that you gave."
    )
    plan = PlanRowSerializer(allow_null=True, help_text="Null if this item was refused.")
    reasons = serializers.ListField(child=serializers.CharField())
    codes = serializers.ListField(child=serializers.CharField(), help_text="One for each of the `reasons`.")


class BulkResultsSerializer(serializers.Serializer[Any]):
    results = BulkResultSerializer(many=True)


class PlanRoutes(mixins.RetrieveModelMixin, Routes[Plan]):
    """Plans, newest first. A list leaves out their steps and effects."""

    queryset = Plan.objects.select_related("cluster", "requested_by", "approved_by")
    filterset_class = PlanFilter

    def get_queryset(self) -> QuerySet[Plan]:
        rows: Any = super().get_queryset()
        return rows if self.detail else rows.light()  # type: ignore[no-any-return]

    def get_serializer_class(self) -> type[PlanRowSerializer]:
        return PlanRowSerializer if self.action == "list" else PlanSerializer

    @extend_schema(
        request=PolymorphicProxySerializer("Proposal", [SingleFix, Scaling], resource_type_field_name=None),
        responses={201: PlanSerializer},
    )
    def create(self, request: Request) -> Response:
        """Propose a finding's remedy or a scale-down, from a live read. Nothing is written yet."""
        if "workload" in request.data:
            body = self.body(Scaling)
            workload = self.find(Workload.objects, "workload", pk=body.pop("workload"))
            plan = proposals.propose_scale(self.actor, workload, **body, reuse=False)
        else:
            body = self.body(SingleFix)
            finding = self.find(Finding.objects, "finding", pk=body["finding"])
            plan = proposals.propose_fix(
                self.actor,
                finding,
                body["remedy"],
                body.get("override", ""),
                reuse=False,
                queued=body["queued"],
            )
        return self.one(plan, 201)

    @extend_schema(request=Approval)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, pk: str) -> Response:
        """Approve the plan, given its digest. A worker then checks it against the cluster and applies it."""
        plan, body = self.get_object(), self.body(Approval)
        return self.one(decisions.approve(self.actor, plan, body["digest"], body.get("confirm") or ""))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def queue(self, request: Request, pk: str) -> Response:
        """Ask for approval of a plan that you made with `preview`."""
        return self.one(drafts.queue(self.actor, self.get_object()))

    @extend_schema(request=DatedApproval)
    @action(detail=True, methods=["post"])
    def schedule(self, request: Request, pk: str) -> Response:
        """Approve a clean-up for a later date. Its owner is notified, and it is checked again on the date."""
        return self.one(dated.schedule(self.actor, self.get_object(), **self.body(DatedApproval)))

    @extend_schema(request=Rejection)
    @action(detail=True, methods=["post"], url_path="object", url_name="object")
    def object_to(self, request: Request, pk: str) -> Response:
        """Object to a scheduled clean-up, which stops it. Any role in the plan's namespace is enough."""
        return self.one(dated.object_to(self.actor, self.get_object(), **self.body(Rejection)))

    @extend_schema(request=Rejection)
    @action(detail=True, methods=["post"])
    def reject(self, request: Request, pk: str) -> Response:
        """Reject a proposed plan."""
        return self.one(decisions.reject(self.actor, self.get_object(), **self.body(Rejection)))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel a plan. A running plan stays `applying` until it has stopped, before its next step."""
        return self.one(decisions.cancel(self.actor, self.get_object()))

    @extend_schema(request=None, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def tidy(self, request: Request, pk: str) -> Response:
        """Propose to restore the reclaim policies of the PVs that this plan left retained."""
        return self.one(proposals.propose_tidy(self.actor, self.get_object()), 201)

    @extend_schema(request=None, responses={201: PlanSerializer})
    @action(detail=True, methods=["post"])
    def again(self, request: Request, pk: str) -> Response:
        """Propose the same request in your own name, from a new live read."""
        return self.one(proposals.propose_again(self.actor, self.get_object()), 201)

    @extend_schema(request=Fixes, responses=BulkResultsSerializer)
    @action(detail=False, methods=["post"], url_path="bulk")
    def propose_many(self, request: Request) -> Response:
        """Propose several fixes from one live read per cluster. Each is accepted or refused separately."""
        body = self.body(Fixes)
        fixes = body["fixes"]
        found = self._all(Finding, [fix["finding"] for fix in fixes])
        outcomes = proposals.propose_many(
            self.actor, [(found[fix["finding"]], fix["remedy"]) for fix in fixes], queued=body["queued"]
        )
        return Response(BulkResultsSerializer({"results": outcomes}).data)

    @extend_schema(request=Approvals, responses=BulkResultsSerializer)
    @action(detail=False, methods=["post"], url_path="bulk-approve")
    def approve_many(self, request: Request) -> Response:
        """Approve several plans. Each is approved or refused separately, and a repeated entry counts once."""
        given = self.body(Approvals)["approvals"]
        found = self._all(Plan, [item["plan"] for item in given])
        approvals = [(found[item["plan"]], item["digest"], item.get("confirm") or "") for item in given]
        distinct = list(dict.fromkeys(approvals))
        outcomes = dict(zip(distinct, decisions.approve_many(self.actor, distinct), strict=True))
        return Response(BulkResultsSerializer({"results": [outcomes[each] for each in approvals]}).data)

    @extend_schema(request=Rejections, responses=BulkResultsSerializer)
    @action(detail=False, methods=["post"], url_path="bulk-reject")
    def reject_many(self, request: Request) -> Response:
        """Reject several proposed plans. A plan that cannot be rejected does not affect the others."""
        body = self.body(Rejections)
        found = self._all(Plan, body["plans"])
        outcomes = decisions.reject_many(
            self.actor, [found[pk] for pk in body["plans"]], body.get("reason", "")
        )
        return Response(BulkResultsSerializer({"results": outcomes}).data)

    def _all(self, model: type[Finding | Plan], ids: list[int]) -> dict[int, Any]:
        found = model.objects.visible_to(self.actor).select_related("cluster").in_bulk(ids)
        if missing := [pk for pk in ids if pk not in found]:
            what = f"{model.__name__.lower()} {missing[0]}"
            raise Invalid(
                Reason(
                    "not-found", f"There is no {what}, or your roles do not let you see it. Nothing was done."
                )
            )
        return found
