"""A cluster's nodes: the incident on one that is down, and what draining one, or a pool, would do."""

from typing import Any

from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from fleet.models import Cluster, Finding, Plan, Role
from fleet.services.core import access
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from fleet.web.common import coverage
from fleet.web.common.request import Request
from reconciler.model import kinds, selectors
from reconciler.model.node import Node
from reconciler.planner.catalog import traits_of
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import drain

MOST_ROWS = 500
MOST_FINDINGS = 50
MOST_PLANS = 10


def _cluster(request: Request, name: str) -> Cluster:
    """Return the cluster if the user may view all of it, since a node runs pods of every namespace."""
    cluster = get_object_or_404(Cluster.objects.visible_to(request.user), name=name)
    access.require(request.user, Role.VIEWER, cluster)
    return cluster


def _context(cluster: Cluster) -> dict[str, Any]:
    return {"cluster": cluster, "unread": coverage.unread([cluster]), "most": MOST_ROWS}


@require_safe
def list_nodes(request: Request, name: str) -> HttpResponse:
    cluster, text = _cluster(request, name), request.GET.get("selector", "").strip()
    context = _context(cluster) | {"selector": text}
    try:
        selector = selectors.parse(text) if text else None
    except ValueError as error:
        return render(request, "nodes/list.html", context | {"reasons": [f"{error}."]})
    try:
        snapshot = snapshots.load(cluster)
        if gaps := snapshot.gaps([kinds.NODE]):
            raise Refused("read-incomplete", f"{gaps[0]}.")
        nodes = drain.matching(snapshot, selector) if selector else snapshot.all(Node)
        worst_first = sorted(nodes, key=lambda node: node.ready)
        context["rows"] = [(node, len(snapshot.pods_on(node.name))) for node in worst_first]
        if selector and nodes:
            context["drain"] = drain.preview(snapshot, cluster.policy, nodes)
    except (Refused, Refusal) as refusal:
        context["reasons"] = refusal.reasons
    return render(request, "nodes/list.html", context)


def _incident(request: Request, cluster: Cluster, node_name: str) -> dict[str, Any]:
    """Return a node's findings and plans. `heads` are the findings about the Node object itself."""
    findings = Finding.objects.visible_to(request.user).unresolved().filter(cluster=cluster, node=node_name)
    itself = Q(kind=kinds.NODE.name, name=node_name)
    plans = Plan.objects.visible_to(request.user).filter(itself | Q(finding__node=node_name), cluster=cluster)
    return {
        "heads": [
            (head, [(remedy, traits_of(head.rule, remedy.name)) for remedy in head.detail.remedies])
            for head in findings.filter(itself)
        ],
        "findings": list(findings.exclude(itself).order_by("-blocked_replicas", "pk")[:MOST_FINDINGS]),
        "plans": list(plans.light().order_by("-pk")[:MOST_PLANS]),
        "can_operate": access.can(request.user, Role.OPERATOR, cluster),
    }


@require_safe
def show_node(request: Request, name: str, node_name: str) -> HttpResponse:
    cluster = _cluster(request, name)
    context = _context(cluster) | {"node_name": node_name} | _incident(request, cluster, node_name)
    try:
        snapshot = snapshots.load(cluster)
        node = context["node"] = snapshot.nodes.get(node_name)
        if node is None and not snapshot.gaps([kinds.NODE]):
            if not (context["findings"] or context["plans"]):
                raise Http404
            return render(request, "nodes/node.html", context | {"gone": True})
        context["drain"] = drain.preview(snapshot, cluster.policy, [node] if node else [])
    except (Refused, Refusal) as refusal:
        context["reasons"] = refusal.reasons
    return render(request, "nodes/node.html", context)
