"""The answer to a form whose CSRF token is out of date, as it is in every tab after a new sign-in."""

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render


def refuse(request: HttpRequest, reason: str = "") -> HttpResponse:
    inline = "HX-Request" in request.headers
    now = f" You are now signed in as {request.user}." if request.user.is_authenticated else ""
    reasons = (
        f"Nothing was done, because this form predates your last sign-in or came from another site.{now}",
        "Send it again if you still want it." if inline else "Go back, reload the page and send it again.",
    )
    template = "components/refusal.html" if inline else "refused.html"
    response = render(request, template, {"reasons": reasons}, status=403)
    response["Fleetkeeper-Refusal"] = "1"
    if inline:
        # So that what was typed can be sent again. No other site can read this reply.
        response["Fleetkeeper-CSRF-Token"] = get_token(request)
    return response
