"""Answers the probe and metrics endpoints before Django's host and HTTPS checks.

The kubelet and Prometheus call a pod by its IP over plain HTTP, which the rest of the site refuses. Skipping
the checks is safe, because these views use neither the Host header nor a cookie.
"""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from fleet.monitoring.urls import urlpatterns

Handler = Callable[[HttpRequest], HttpResponse]


def answer_early(get_response: Handler) -> Handler:
    views: dict[str, Handler] = {f"/{route.pattern}": route.callback for route in urlpatterns}

    def middleware(request: HttpRequest) -> HttpResponse:
        return views.get(request.path_info.removesuffix("/"), get_response)(request)

    return middleware
