"""A cluster's Volcano queues: who uses their quota while running nothing, and who waits."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from fleet.models import Cluster, Finding, Role
from fleet.services.core import access
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from fleet.web.common import coverage
from fleet.web.common.request import Request
from reconciler.planner.plan import Refusal
from reconciler.planner.queues import Queue, queues

MOST_ROWS = 200


def _context(request: Request, name: str) -> dict[str, Any]:
    """Return a cluster's queues. The user must see the whole cluster, as all namespaces share a queue."""
    cluster = get_object_or_404(Cluster.objects.visible_to(request.user), name=name)
    access.require(request.user, Role.VIEWER, cluster)
    context = {"cluster": cluster, "unread": coverage.unread([cluster]), "most": MOST_ROWS}
    try:
        return context | {"queues": queues(snapshots.load(cluster), cluster.policy)}
    except (Refused, Refusal) as refusal:
        return context | {"reasons": refusal.reasons}


@require_safe
def list_queues(request: Request, name: str) -> HttpResponse:
    context = _context(request, name)
    return render(request, "queues/list.html", context | {"rows": list(context.get("queues", {}).values())})


@require_safe
def show_queue(request: Request, name: str, queue_name: str) -> HttpResponse:
    context = _context(request, name)
    context["queue_name"] = queue_name
    if "queues" in context:
        # Queue objects are not read, so a queue is known only by the PodGroups and Jobs that name it.
        queue = context["queues"].get(queue_name, Queue(queue_name))
        parts = {part: getattr(queue, part)[:MOST_ROWS] for part in ("idle", "waiting", "running")}
        uids = [entry.object.uid for entries in parts.values() for entry in entries]
        found = Finding.objects.visible_to(request.user).unresolved().filter(cluster=context["cluster"])
        pks = dict(found.filter(uid__in=uids).values_list("uid", "pk"))
        context["queue"] = queue
        context |= {part: [(e, pks.get(e.object.uid)) for e in entries] for part, entries in parts.items()}
    return render(request, "queues/queue.html", context)
