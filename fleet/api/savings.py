"""The `savings/` endpoint, which reports freed and reclaimable storage."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Routes
from fleet.api.paging import Pages, ReportPageQuery
from fleet.filters import SavingsFilter
from fleet.models import Saving
from fleet.services.reports import savings as reports


class AmountSerializer(serializers.Serializer[Any]):
    bytes = serializers.IntegerField()
    monthly_cost = serializers.FloatField(help_text="At present prices.")
    unpriced_bytes = serializers.IntegerField(
        help_text="The bytes that the cost leaves out, because their storage class has no price."
    )


class AmountsSerializer(serializers.Serializer[Any]):
    freed = AmountSerializer()
    by_hand = AmountSerializer()
    to_reclaim = AmountSerializer()
    in_quarantine = AmountSerializer()


class SavingsGroupSerializer(AmountsSerializer):
    owner = serializers.CharField()
    cluster = serializers.CharField()
    storage_class = serializers.CharField()


class SavingsSerializer(serializers.Serializer[Any]):
    since = serializers.DateField()
    until = serializers.DateField()
    total = AmountsSerializer()
    count = serializers.IntegerField(help_text="Of the groups on all pages, which `total` adds up.")
    next = serializers.URLField(allow_null=True)
    previous = serializers.URLField(allow_null=True)
    groups = SavingsGroupSerializer(many=True, help_text="One page of them.")


class SavingsRoutes(Routes[Saving]):
    queryset = Saving.objects.all()
    filterset_class = SavingsFilter

    @extend_schema(
        responses=SavingsSerializer, parameters=[ReportPageQuery], filters=True, operation_id="savings_report"
    )
    def retrieve(self, request: Request) -> Response:
        """Report the storage freed in a period, and what is left over or in quarantine now."""
        filterset = SavingsFilter(request.query_params, Saving.objects.none())
        if not filterset.is_valid():
            raise serializers.ValidationError(filterset.errors)
        report = reports.make(self.actor, filterset)
        (total, groups), pages = report.groups(), Pages()
        shown = [group._asdict() | vars(amounts) for group, amounts in pages.paginate_list(groups, request)]
        reply = {"since": report.since, "until": report.until, "total": total, "groups": shown}
        return Response(SavingsSerializer(reply | pages.links).data)
