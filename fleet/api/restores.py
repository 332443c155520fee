"""clusters/NAME/restore/"""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Proposing, Routes
from fleet.api.plan_shapes import PlanSerializer
from fleet.models import Cluster
from fleet.services.plans import named_restores
from reconciler.model.kinds import NAMESPACE_NAME
from reconciler.planner.requests.restore.named import Asked

_NAMESPACE = rf"^(?:{NAMESPACE_NAME.pattern})$"


def _optional(help_text: str) -> serializers.CharField:
    return serializers.CharField(max_length=253, required=False, allow_blank=True, help_text=help_text)


class NamedRestoration(Proposing):
    namespace = serializers.RegexField(_NAMESPACE, help_text="Where the PVCs were.")
    kind = _optional("Of a workload, an operator's resource, a PVC or a PV. With none, the whole namespace.")
    name = _optional("Goes with `kind`.")
    deletion = _optional("A PV of the deletion to restore, if not the latest.")
    claim_name = _optional("Another name for one PVC.")
    to_namespace = serializers.RegexField(_NAMESPACE, required=False, allow_blank=True)
    allow_mixture = serializers.BooleanField(
        required=False, help_text="Let a pod also mount a PVC that has no earlier PV."
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if bool(given.get("kind")) != bool(given.get("name")):
            raise serializers.ValidationError("Give both `kind` and `name`, or neither.")
        return super().validate(given)


class ProposedRestoreSerializer(serializers.Serializer[Any]):
    plan = PlanSerializer()
    left_out = serializers.ListField(
        child=serializers.CharField(), help_text="What cannot be restored, and why."
    )


class RestoreRoutes(Routes[Cluster]):
    queryset = Cluster.objects.all()
    serializer_class = ProposedRestoreSerializer
    lookup_field = "name"

    @extend_schema(request=NamedRestoration, responses={201: ProposedRestoreSerializer})
    def create(self, request: Request, name: str) -> Response:
        """Propose to put an application or a namespace back on its PVs, in place of any new PVCs."""
        cluster, body = self.get_object(), self.body(NamedRestoration)
        queued = body.pop("queued")
        plan, left_out = named_restores.propose(self.actor, cluster, Asked(**body), queued=queued)
        return Response(self.get_serializer({"plan": plan, "left_out": left_out}).data, 201)
