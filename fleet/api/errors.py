"""Gives every API error one shape: `detail` to display, its sentences as `reasons`, and their `codes`."""

from collections.abc import Iterator
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from fleet.services.admin.operations import storage
from fleet.services.core.errors import ServiceError
from reconciler.model.reasons import Code, CodedRefusal
from reconciler.planner.plan import Refusal

MOST_REASONS = 20
# The codes of the errors that the REST framework raises, by status.
_CODES: dict[int, Code] = {
    401: "not-authenticated",
    403: "denied",
    404: "not-found",
    405: "method-not-allowed",
    413: "too-large",
    429: "throttled",
}
_CLEARER: dict[type[Exception], str] = {
    Http404: "The requested object does not exist, or your roles do not let you see it.",
    exceptions.NotAuthenticated: "Send a token in the header `Authorization: Bearer TOKEN`.",
    exceptions.UnsupportedMediaType: "Send the body as JSON, with `Content-Type: application/json`.",
}


def as_response(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ServiceError):
        return Response(error_body(error), error.status)
    if isinstance(error, Refusal):
        return Response(error_body(error), 409)
    response = exception_handler(error, context)
    if response is not None:
        clearer = _CLEARER.get(type(error))
        detail = getattr(error, "detail", str(error))
        sentences = [clearer] if clearer else list(_sentences(detail))[:MOST_REASONS]
        response.data = error_body(
            CodedRefusal(_CODES.get(response.status_code, "invalid-input"), *sentences)
        )
    return response


@csrf_exempt
@login_not_required
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse(
        error_body(
            CodedRefusal(
                "not-found", "The API has no such path. Paths end in a slash; /api/docs/ lists them."
            )
        ),
        status=404,
    )


def server_error(request: HttpRequest) -> HttpResponse:
    """Answer an unhandled exception, with JSON for the API and with Django's error page elsewhere.

    Django calls this for exceptions in middleware too, and logs the cause itself.
    """
    if not request.path_info.startswith("/api/v1/"):
        return defaults.server_error(request)
    reasons = [
        storage.lack_of_room() or "Fleetkeeper had an internal error. The cause is in the server's log.",
        "If this was a change, the audit log shows whether it was made.",
    ]
    return JsonResponse(error_body(CodedRefusal("server-fault", *reasons)), status=500)


def error_body(refusal: CodedRefusal) -> dict[str, Any]:
    return {"detail": str(refusal), "reasons": list(refusal.reasons), "codes": list(refusal.codes)}


def _sentences(detail: Any, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from _sentences(
                inner, field if name == "non_field_errors" else f"{field}.{name}".lstrip(".")
            )
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _sentences(inner, field if isinstance(inner, str) else f"{field}[{index}]")
    else:
        yield f"{field}: {detail}" if field else str(detail)
