"""The `clusters/NAME/restore/` endpoint, which restores an application or a namespace by name."""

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
    namespace = serializers.RegexField(_NAMESPACE, help_text="The namespace that the PVCs were in.")
    kind = _optional(
        "The kind of the workload, operator's resource, PVC or PV to restore. Leave it out to restore the "
        "whole namespace."
    )
    name = _optional("The name of the object to restore. Give it together with `kind`.")
    deletion = _optional("To restore an earlier deletion than the latest, the name of one of its PVs.")
    claim_name = _optional("A new name for the PVC, when restoring a single one.")
    to_namespace = serializers.RegexField(_NAMESPACE, required=False, allow_blank=True)
    allow_mixture = serializers.BooleanField(
        required=False, help_text="Restore even if a pod also mounts a PVC that has no earlier PV to restore."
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
        """Propose to restore an application or a namespace from quarantine, replacing any new PVCs."""
        cluster, body = self.get_object(), self.body(NamedRestoration)
        queued = body.pop("queued")
        plan, left_out = named_restores.propose(self.actor, cluster, Asked(**body), queued=queued)
        return Response(self.get_serializer({"plan": plan, "left_out": left_out}).data, 201)
