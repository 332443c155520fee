"""The `me/` endpoint, which describes the caller and the server."""

from importlib.metadata import version
from typing import Any

from django.conf import settings
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.base import Routes
from fleet.models import ApiToken, Role
from fleet.models.cluster import Installation
from fleet.services.core import access


class CallerSerializer(serializers.Serializer[Any]):
    username = serializers.CharField(source="user.username")
    roles = serializers.SerializerMethodField(help_text='Such as "approver of prod/shop".')
    fleet_admin = serializers.SerializerMethodField(
        help_text="Whether the caller is an admin of the whole fleet, and so may register clusters."
    )
    token_read_only = serializers.BooleanField(source="read_only")
    token_expires_at = serializers.DateTimeField(source="expires_at")
    server_url = serializers.SerializerMethodField(help_text="The server's configured public URL.")
    server_version = serializers.SerializerMethodField()
    installation = serializers.SerializerMethodField(help_text="The ID of this server's installation.")

    def get_server_url(self, _token: ApiToken) -> str:
        return str(settings.PUBLIC_URL)

    def get_server_version(self, _token: ApiToken) -> str:
        return version("fleetkeeper")

    def get_installation(self, _token: ApiToken) -> str:
        return settings.INSTALLATION or Installation.current()

    def get_roles(self, token: ApiToken) -> list[str]:
        return sorted(map(str, token.user.grants.all()))

    def get_fleet_admin(self, token: ApiToken) -> bool:
        return access.can(token.user, Role.ADMIN)


class CallerRoutes(Routes[Any]):
    serializer_class = CallerSerializer

    def retrieve(self, request: Request) -> Response:
        """Return the token's owner, their roles, the token's expiry, and details of this server."""
        return Response(CallerSerializer(request.auth).data)
