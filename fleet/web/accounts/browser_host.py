"""Keeps the session cookie from other servers on this machine.

A browser sends a host's cookies to every port of that host, so a cookie for 127.0.0.1:8000 also goes to a
development server or a port-forward on 127.0.0.1:3000. Browsers resolve any name under `.localhost` to
loopback themselves, so they are moved to such a name before they can sign in.
"""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.request import split_domain_port

View = Callable[[HttpRequest], HttpResponse]
_SHARED_HOSTS = ("127.0.0.1", "localhost", "[::1]")


def move_browsers(get_response: View) -> View:
    if not settings.BROWSER_HOST:
        raise MiddlewareNotUsed

    def answer(request: HttpRequest) -> HttpResponse:
        host, port = split_domain_port(request.get_host())
        # Only a browser that opens a page sends this header. A script may be unable to resolve the name.
        if host not in _SHARED_HOSTS or request.headers.get("Sec-Fetch-Mode") != "navigate":
            return get_response(request)
        address = f"{settings.BROWSER_HOST}:{port or 80}"
        response = HttpResponseRedirect(f"http://{address}{request.get_full_path()}")
        # One that was set on the shared host earlier would go on reaching other servers.
        response.delete_cookie(settings.SESSION_COOKIE_NAME)
        return response

    return answer
