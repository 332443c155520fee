"""The `routes/` endpoints, which manage where notifications are sent."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Input, Routes, Struct
from fleet.models import Role, Route, Urgency
from fleet.services.core import access
from fleet.services.notices import routes


class RouteSerializer(serializers.ModelSerializer[Route]):
    cluster_labels = Struct(dict[str, str])
    namespaces = Struct(list[str])
    owners = Struct(list[str])
    urgency = serializers.ChoiceField(Urgency.labels, source="get_urgency_display")

    class Meta:
        model = Route
        fields = read_only_fields = (
            *("id", "name", "service", "cluster_labels", "namespaces", "owners", "urgency", "url_variable"),
        )


class NewRoute(Input):
    name = serializers.CharField(max_length=100)
    url = serializers.CharField(
        max_length=routes.LONGEST_URL, help_text="An Apprise URL. The API never returns it."
    )
    cluster_labels = serializers.DictField(child=serializers.CharField(allow_blank=True), required=False)
    namespaces = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Namespace names or globs."
    )
    owners = serializers.ListField(child=serializers.CharField(), required=False)
    urgency = serializers.ChoiceField(
        Urgency.labels, required=False, help_text="The lowest urgency that is sent to this route."
    )


class NoticeRoutes(mixins.RetrieveModelMixin, Routes[Route]):
    """The routes that notifications are sent to. Requires an admin of the fleet."""

    queryset = Route.objects.order_by("pk")
    serializer_class = RouteSerializer

    def get_queryset(self) -> QuerySet[Route]:
        if not getattr(self, "swagger_fake_view", False):
            access.require(self.actor, Role.ADMIN)
        return self.queryset.all()

    @extend_schema(request=NewRoute, responses={201: RouteSerializer})
    def create(self, request: Request) -> Response:
        """Add a route, which is sent the notifications that meet all of its conditions."""
        body = self.body(NewRoute)
        return self.one(
            routes.add(self.actor, body.pop("name"), body.pop("url"), routes.conditions_from(body)), 201
        )

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove a route. Notifications that it has not been sent yet are dropped."""
        routes.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        """Send a test message now. The reply is 409 if the destination does not accept the message."""
        routes.send_test(self.actor, route := self.get_object())
        return self.one(route)
