"""The circuit breaker, which blocks a cluster's clean-ups when many PVCs or nodes seem gone at once.

A few unused PVCs are probably leftovers. Many within an hour more likely mean an outage or a mistake, and
cleaning up would make that worse. The breaker trips when both a count and a share are exceeded. For example,
with `breaker_claims` at 10 and `breaker_percent` at 20, 15 newly unused PVCs trip it in a cluster of 50 PVCs,
but not in a cluster of 500. It stays tripped until an admin resets it.
"""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models import Breaker, Cluster, Finding, NodeCensus, Plan, Role, User
from fleet.services.core import access, audit
from fleet.services.core.errors import Refused
from fleet.services.notices import news
from reconciler.model import kinds
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.catalog import RULES

WINDOW = timedelta(hours=1)
# The entry in `Breaker.causes` for too many lost nodes. The other entries are names of rules.
NODES = "nodes"


def _tripped(cluster: Cluster) -> QuerySet[Breaker]:
    """Return the tripped breakers of this cluster, and of its other registrations that allow writes."""
    same = Q(cluster=cluster) | Q(cluster__identity=cluster.identity, cluster__allow_writes=True)
    return Breaker.objects.filter(same, tripped_at__isnull=False).order_by("pk")


def holding(cluster: Cluster) -> Breaker | None:
    return _tripped(cluster).first()


def _blocks(breaker: Breaker, plan: Plan) -> bool:
    """Return whether this tripped breaker blocks the plan.

    A plan that recovers from a dead node is blocked only if its own evidence is in doubt: the breaker tripped
    because of lost nodes, or because of findings of the plan's rule, or has no recorded cause.
    """
    spared = plan.traits.recovers_node and breaker.causes and {NODES, plan.rule}.isdisjoint(breaker.causes)
    return not spared


def obstacle(plan: Plan) -> MaybeReason:
    """Return the reason to refuse the plan if a tripped breaker blocks it, or else an empty string."""
    if plan.traits.passes_breaker:
        return ""
    tripped = next((each for each in _tripped(plan.cluster) if _blocks(each, plan)), None)
    if tripped is None:
        return ""
    return Reason(
        "breaker-tripped",
        f"The breaker of {tripped.cluster} has tripped and blocks clean-ups, because many PVCs or nodes "
        "seemed unused or lost at once. An admin can reset it on the cluster's page.",
    )


class _Recent(NamedTuple):
    """A finding that appeared within the window."""

    rule: str
    namespace: str
    node: str


def observe(cluster: Cluster, snapshot: Snapshot) -> None:
    """Trip the breaker if too many PVCs or nodes have seemed gone within the last hour."""
    now = timezone.now()
    breaker = Breaker.objects.get_or_create(cluster=cluster)[0]
    since = max(now - WINDOW, breaker.reset_at or now - WINDOW)
    appeared = Q(first_seen__gt=since) | Q(reopened_at__gt=since)
    found = Finding.objects.unresolved().filter(appeared, cluster=cluster)
    recent = [_Recent(*row) for row in found.values_list(*_Recent._fields)]
    claims, rules = _claims_gone(cluster, snapshot, recent)
    nodes = _nodes_gone(cluster, snapshot, recent, since)
    causes = sorted({*breaker.causes, *rules, *([NODES] if nodes else [])})
    if causes == breaker.causes or (breaker.tripped_at and not breaker.causes):
        return
    # A breaker that has already tripped can gain a cause, and then blocks more kinds of plan.
    reason = " ".join(filter(None, (claims, nodes)))
    with transaction.atomic():
        # Skip the update if an admin has reset the breaker since we loaded it.
        unchanged = Breaker.objects.filter(pk=breaker.pk, reset_at=breaker.reset_at)
        if unchanged.update(tripped_at=breaker.tripped_at or now, reason=reason, causes=causes):
            news.breaker_tripped(cluster, reason)
            audit.record(None, "breaker.tripped", reason, cluster=cluster)


def reset(actor: User | None, cluster: Cluster, shown_at: datetime | None = None) -> None:
    access.require(actor, Role.ADMIN, cluster)
    with transaction.atomic():
        tripped = (
            Breaker.objects.select_for_update().filter(cluster=cluster, tripped_at__isnull=False).first()
        )
        if tripped and tripped.tripped_at and shown_at and tripped.tripped_at > shown_at:
            raise Refused(
                "page-outdated",
                f"The breaker has tripped again since this page showed it. {tripped.reason}",
                "Reload the page.",
            )
        if tripped:
            Breaker(cluster=cluster, reset_at=timezone.now()).save()
            news.breaker_reset(cluster)
            audit.record(actor, "breaker.reset", f"Reset the breaker. {tripped.reason}", cluster=cluster)


def _claims_gone(cluster: Cluster, snapshot: Snapshot, recent: list[_Recent]) -> tuple[str, list[str]]:
    """Return a sentence and the rules responsible if too many PVCs seem gone, or else "" and no rules.

    The rules responsible are the one with the most findings, and any that exceeds the limit by itself.
    """
    tripping = [rule.name for rule in RULES.values() if rule.trips_breaker]
    found = Counter(each.rule for each in recent if each.namespace and each.rule in tripping)
    gone, limit = found.total(), cluster.policy.breaker_claims
    total = max(len(snapshot.all(Claim)), gone)
    if not _too_many(cluster, gone, total, limit):
        return "", []
    most = max(found.values())
    rules = [rule for rule, n in found.items() if n == most or _too_many(cluster, n, total, limit)]
    return f"{gone} of {total} PVCs were found unused or without their node within an hour.", rules


def _nodes_gone(cluster: Cluster, snapshot: Snapshot, recent: list[_Recent], since: datetime) -> str:
    """Return a sentence if too many nodes have gone missing or not Ready, or else an empty string."""
    if snapshot.gaps([kinds.NODE]):
        return ""
    ready = {name for name, node in snapshot.nodes.items() if node.ready}
    lost = {name for name, at in _take_census(cluster, ready).items() if at > since.timestamp()}
    blamed = {each.node for each in recent if each.node} - ready
    gone = lost | blamed
    total = len(gone | snapshot.nodes.keys())
    # An autoscaler may remove half of the nodes. That is an incident only if a finding names a lost node.
    if not blamed or not _too_many(cluster, len(gone), total, cluster.policy.breaker_nodes):
        return ""
    return f"{len(gone)} of {total} nodes went missing or not Ready within an hour."


def _take_census(cluster: Cluster, ready: set[str]) -> dict[str, float]:
    """Store which nodes are Ready. Return those lost within the last hour, each with the time of its loss."""
    now = timezone.now()
    census = NodeCensus.objects.get_or_create(cluster=cluster)[0]
    oldest = (now - WINDOW).timestamp()
    known = dict.fromkeys(census.ready, now.timestamp()) | census.lost
    lost = {name: at for name, at in known.items() if name not in ready and at > oldest}
    if lost != census.lost or ready != set(census.ready):
        census.ready, census.lost = sorted(ready), lost
        census.save()
    return lost


def _too_many(cluster: Cluster, gone: int, total: int, limit: int) -> bool:
    return gone > limit and gone * 100 > total * cluster.policy.breaker_percent
