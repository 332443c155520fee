"""Middleware that requires a sign-in, and limits a request's size before the CSRF check reads its body."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth import logout
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.db.models import prefetch_related_objects
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from fleet.api.errors import error_body, no_such_route
from reconciler.model.quantity import format_bytes
from reconciler.model.reasons import CodedRefusal


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    """Every view needs a signed-in user unless it is marked `login_not_required`."""

    def process_view(
        self, request: HttpRequest, view: Callable[..., HttpResponseBase], args: Any, kwargs: Any
    ) -> HttpResponseBase | None:
        if getattr(view, "login_required", True) and request.user.is_authenticated and request.user.lapsed:
            logout(request)
        if super().process_view(request, view, args, kwargs):
            return redirect_to_login(request.get_full_path() if request.method == "GET" else "/")
        if getattr(view, "login_required", True) and request.user.is_authenticated:
            # Each queryset and button asks for the grants: read them once a request.
            prefetch_related_objects([request.user], "grants")
        return None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        """Forbid caching, so that no browser or proxy can show a page after its user has signed out."""
        if "Cache-Control" not in response:
            add_never_cache_headers(response)
        return response


class RequestLimitsMiddleware:
    """Refuses a request whose body is too large.

    Django's own limit does not count files, so anyone could fill the disk through the sign-in page.
    A view that accepts more has a `body_limit` function, which returns the limit for a request.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        # No name holds a NUL, and PostgreSQL answers a search for one with an error.
        if "\0" in request.path_info:
            if request.path_info.startswith("/api/"):
                return no_such_route(request)
            raise Http404
        return self.get_response(request)

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> HttpResponse | None:
        length = str(request.META.get("CONTENT_LENGTH", ""))
        if not length.isdecimal() or int(length) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            return None
        limit = (
            view.body_limit(request) if hasattr(view, "body_limit") else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        )
        if int(length) <= limit:
            return None
        reason = f"The request is over the limit of {format_bytes(limit)}."
        if request.path.startswith("/api/"):
            return JsonResponse(error_body(CodedRefusal("too-large", reason)), status=413)
        return render(request, "refused.html", {"reasons": [reason]}, status=413)
