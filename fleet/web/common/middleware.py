"""Middleware that shows services' refusals, and turns redirects into replies that htmx handles properly."""

from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render, resolve_url
from django.utils import timezone
from django.utils.cache import patch_vary_headers
from django_htmx.http import HttpResponseClientRedirect

from fleet.services.core.errors import ServiceError
from fleet.web.common import gone


class DashboardMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        # Before any query, so that all that the page does not show came later.
        request.began_at = timezone.now()  # type: ignore[attr-defined]
        response = self.get_response(request)
        # A page and its fragment share a URL, and the Back button must not get the fragment.
        patch_vary_headers(response, ["HX-Request"])
        if "HX-Request" not in request.headers or response.status_code != 302:
            return response
        if urlsplit(response["Location"]).path == resolve_url(settings.LOGIN_URL):
            # The page says so itself. Leaving it would throw away what is on the screen and what was typed.
            return HttpResponse(status=401)
        return HttpResponseClientRedirect(response["Location"])

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Http404):
            return gone.answer(request)
        if not isinstance(error, ServiceError):
            return None
        inline = "HX-Request" in request.headers
        template = "components/refusal.html" if inline else "refused.html"
        response = render(request, template, {"reasons": error.reasons}, status=error.status)
        response["Fleetkeeper-Refusal"] = "1"
        return response
