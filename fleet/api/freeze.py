"""The `freeze/` endpoint, which stops and resumes writes across the fleet."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, Routes
from fleet.models import Freeze
from fleet.services.approvals import freezing


class FreezeSerializer(serializers.ModelSerializer[Freeze]):
    frozen = serializers.SerializerMethodField()

    class Meta:
        model = Freeze
        fields = read_only_fields = ("frozen", "since", "by", "reason")

    def get_frozen(self, freeze: Freeze) -> bool:
        return freeze.since is not None


class Freezing(Input):
    reason = serializers.CharField(max_length=freezing.MAX_REASON, required=False, allow_blank=True)


class FreezeRoutes(Routes[Any]):
    serializer_class = FreezeSerializer

    def retrieve(self, request: Request) -> Response:
        """Report whether the fleet is frozen."""
        return self.one(freezing.current_freeze() or Freeze())

    @extend_schema(request=Freezing, responses={200: FreezeSerializer})
    def create(self, request: Request) -> Response:
        """Freeze the fleet: refuse every approval, and stop each plan before its next step.

        Requires an admin of the fleet.
        """
        return self.one(freezing.freeze(self.actor, **self.body(Freezing)))

    def destroy(self, request: Request) -> Response:
        """Lift the freeze. The plans that it stopped stay stopped."""
        freezing.unfreeze(self.actor)
        return Response(status=204)
