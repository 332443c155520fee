"""The breaker. When much seems gone at once, the likelier cause is a fault or a mistake, not leftovers."""

from collections import Counter
from datetime import datetime, timedelta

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
# Among the causes, beside the names of rules.
NODES = "nodes"


def _tripped(cluster: Cluster) -> QuerySet[Breaker]:
    """Return the cluster's tripped breakers, with those of its other registrations that allow writes."""
    same = Q(cluster=cluster) | Q(cluster__identity=cluster.identity, cluster__allow_writes=True)
    return Breaker.objects.filter(same, tripped_at__isnull=False).order_by("pk")


def holding(cluster: Cluster) -> Breaker | None:
    return _tripped(cluster).first()


def _holds(breaker: Breaker, plan: Plan) -> bool:
    """Return whether the breaker blocks the plan.

    A node's recovery is blocked only where its own grounds are in doubt: by many nodes, or by its rule's
    findings.
    """
    spared = plan.traits.recovers_node and breaker.causes and {NODES, plan.rule}.isdisjoint(breaker.causes)
    return not spared


def obstacle(plan: Plan) -> MaybeReason:
    if plan.traits.passes_breaker:
        return ""
    tripped = next((each for each in _tripped(plan.cluster) if _holds(each, plan)), None)
    if tripped is None:
        return ""
    return Reason(
        "breaker-tripped",
        f"The breaker of {tripped.cluster} tripped: too much seems gone at once. An admin can reset it.",
    )


def observe(cluster: Cluster, snapshot: Snapshot) -> None:
    """Trip the breaker if this read calls for it. It stays tripped until an admin resets it."""
    now = timezone.now()
    breaker = Breaker.objects.get_or_create(cluster=cluster)[0]
    since = max(now - WINDOW, breaker.reset_at or now - WINDOW)
    appeared = Q(first_seen__gt=since) | Q(reopened_at__gt=since)
    recent = Finding.objects.unresolved().filter(appeared, cluster=cluster)
    claims, rules = _claims_gone(cluster, snapshot, recent)
    nodes = _nodes_gone(cluster, snapshot, recent, since)
    causes = sorted({*breaker.causes, *rules, *([NODES] if nodes else [])})
    if causes == breaker.causes or (breaker.tripped_at and not breaker.causes):
        return
    # One that has tripped can gain a cause, and then holds more.
    reason = " ".join(filter(None, (claims, nodes)))
    with transaction.atomic():
        # Not if an admin has reset it since it was read.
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


def _claims_gone(cluster: Cluster, snapshot: Snapshot, recent: QuerySet[Finding]) -> tuple[str, list[str]]:
    """Return why too many PVCs seem gone, or an empty string, and the rules to blame.

    Those are the rule that found most, and any that found too many by itself.
    """
    tripping = [rule.name for rule in RULES.values() if rule.trips_breaker]
    found = Counter(recent.filter(rule__in=tripping).exclude(namespace="").values_list("rule", flat=True))
    gone, limit = found.total(), cluster.policy.breaker_claims
    total = max(len(snapshot.all(Claim)), gone)
    if not _too_many(cluster, gone, total, limit):
        return "", []
    most = max(found.values())
    rules = [rule for rule, n in found.items() if n == most or _too_many(cluster, n, total, limit)]
    return f"{gone} of {total} PVCs were found unused or without their node within an hour.", rules


def _nodes_gone(cluster: Cluster, snapshot: Snapshot, recent: QuerySet[Finding], since: datetime) -> str:
    if snapshot.gaps([kinds.NODE]):
        return ""
    ready = {name for name, node in snapshot.nodes.items() if node.ready}
    lost = {name for name, at in _take_census(cluster, ready).items() if at > since.timestamp()}
    blamed = set(recent.exclude(node="").values_list("node", flat=True).distinct()) - ready
    gone = lost | blamed
    total = len(gone | snapshot.nodes.keys())
    # An autoscaler may halve a cluster. That is no incident unless it leaves something behind.
    if not blamed or not _too_many(cluster, len(gone), total, cluster.policy.breaker_nodes):
        return ""
    return f"{len(gone)} of {total} nodes went missing or not Ready within an hour."


def _take_census(cluster: Cluster, ready: set[str]) -> dict[str, float]:
    """Return the nodes that stopped being Ready within the window and are not back, each with the time."""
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
