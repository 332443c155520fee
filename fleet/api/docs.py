"""Serves the OpenAPI schema, and the page that displays it."""

from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from fleet.api.auth import BearerToken


@cache
def _schema() -> Any:
    """Return the schema. It takes longer to make than any page, and changes only with the code."""
    return SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]


class OpenApi(APIView):
    # The docs page fetches the schema with the browser's session.
    authentication_classes = [BearerToken, SessionAuthentication]
    schema = None

    def get(self, request: Request) -> Response:
        return Response(_schema())


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")
