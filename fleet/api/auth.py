"""Bearer tokens. The API takes no session cookie, so no other site can make a browser call it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from fleet.models import ApiToken, User
from fleet.services.admin.accounts import tokens

if TYPE_CHECKING:
    from rest_framework.views import APIView


def bearer_secret(headers: Mapping[str, str]) -> str | None:
    scheme, _, secret = headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


class BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        secret = bearer_secret(request.headers)
        if secret is None:
            return None
        try:
            token = tokens.authenticate(secret)
        except tokens.Lapsed as error:
            raise AuthenticationFailed(str(error)) from None
        if token is None:
            raise AuthenticationFailed("This token is unknown, expired or revoked. Make a new one.")
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class MayWrite(BasePermission):
    message = "This token is read-only. Use one that may write."

    def has_permission(self, request: Request, view: "APIView") -> bool:
        return request.method in SAFE_METHODS or (
            isinstance(request.auth, ApiToken) and not request.auth.read_only
        )
