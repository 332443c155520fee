"""Every view needs a signed-in user unless it is marked `login_not_required`."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def process_view(
        self, request: HttpRequest, view: Callable[..., HttpResponseBase], args: Any, kwargs: Any
    ) -> HttpResponseBase | None:
        if super().process_view(request, view, args, kwargs) is None:
            if getattr(view, "login_required", True):
                # Each queryset and button asks for the grants: read them once a request.
                prefetch_related_objects([request.user], "grants")
            return None
        htmx = HtmxDetails(request)
        if not htmx:
            return redirect_to_login(request.get_full_path() if request.method == "GET" else "/")
        # Followed as an ordinary redirect, the sign-in page would be swapped into the middle of the old one.
        return HttpResponseClientRedirect(redirect_to_login(htmx.current_url_abs_path or "/").url, status=401)

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        """No page or reply may outlive a sign-out in a browser's or a proxy's cache."""
        if "Cache-Control" not in response:
            add_never_cache_headers(response)
        return response
