"""The answer for a page whose object has been deleted, perhaps while the page was open."""

import re

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import reselect, reswap, retarget

# By the part of a route that comes before the object's name or number.
NOUNS = {
    "clusters": "cluster",
    "findings": "finding",
    "nodes": "node",
    "plans": "plan",
    "quarantine": "PV",
    "workloads": "workload",
}


def answer(request: HttpRequest) -> HttpResponse | None:
    """Return what to show in place of a 404, or None for the usual page.

    An object that the person may not see gets the same answer, so the answer does not reveal that it exists.
    """
    match = request.resolver_match
    parts = re.findall(r"([\w-]+)/<", match.route) if match else []
    noun, from_page = NOUNS.get(parts[-1]) if parts else None, "HX-Request" in request.headers
    if not from_page:
        # A name in the address may be mistyped, but a number comes from a link.
        linked = noun and match and "pk" in match.kwargs
        return render(request, "gone.html", {"noun": noun}, status=404) if linked else None
    if request.method != "GET":
        reason = f"This {noun or 'item'} is gone, or you may no longer see it. Nothing was done."
        response = render(request, "components/refusal.html", {"reasons": [reason]}, status=404)
        response["Fleetkeeper-Refusal"] = "1"
        return response
    # With 200, as htmx swaps in no error. It replaces all that is live, whichever part was asked for.
    response = render(request, "gone.html", {"noun": noun or "object"})
    return reswap(reselect(retarget(response, "#live"), "#live"), "morph")  # type: ignore[arg-type]
