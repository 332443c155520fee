"""What Fleetkeeper does by itself after each read: it updates existing plans, and proposes new ones.

It applies nothing without a person's approval, whether of that plan or given in advance.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice

from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models import Cluster, Cooldown, Plan, QuarantinedVolume, StandingApproval, StandingAuthority
from fleet.models.scoped import in_namespaces
from fleet.services.approvals import (
    authority,
    breaker,
    caps,
    checks,
    confirming,
    dated,
    decisions,
    freezing,
    purge_review,
    standing,
)
from fleet.services.core import rows
from fleet.services.core.errors import Refused, ServiceError
from fleet.services.plans import drafts, lifecycle, outcomes, unblocking
from reconciler.model import kinds
from reconciler.model.node import FENCED_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.planner import causes
from reconciler.planner.purge_decision import Verdict
from reconciler.planner.remedies.fences import returned_nodes
from reconciler.planner.request import FixFinding, Purge, Request, Unfence

MOST_PER_READ = 50
# Nobody is waiting for a plan that Fleetkeeper proposes, so it stays open this long, and is not repeated
# sooner.
PROPOSAL_LASTS = timedelta(days=7)
AFTER_REFUSAL = timedelta(minutes=15)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AutoProposal:
    """A plan that Fleetkeeper proposes by itself, and approves if a standing authority covers it."""

    # The key of the cooldown. It names the occasion, so that a PV which is quarantined again, or a node which
    # is fenced again, gets a new proposal.
    key: str
    request: Request
    approval: StandingAuthority | None = None
    # A message for the person who will decide on the plan.
    message: str = ""


def after_read(cluster: Cluster, snapshot: Snapshot) -> None:
    breaker.observe(cluster, snapshot)
    authority.void_lapsed(cluster)
    # Usually a cluster has no recent plan. One query here then saves a query in each of the calls below.
    recent = Q(state__in=Plan.UNFINISHED) | Q(finished_at__gt=timezone.now() - unblocking.WATCHED_FOR)
    if Plan.objects.filter(recent, cluster=cluster).exists():
        _withdraw_outdated(cluster, snapshot)
        _mark_outdated(cluster, snapshot)
        outcomes.catch_up(cluster, snapshot)
        unblocking.catch_up(cluster, snapshot)
        dated.review(cluster)
    if not cluster.allow_writes:
        return
    cooldowns = dict(Cooldown.objects.filter(cluster=cluster).values_list("key", "until"))
    now = timezone.now()
    if any(until <= now for until in cooldowns.values()):
        Cooldown.objects.filter(cluster=cluster, until__lte=now).delete()
    busy = set(Plan.objects.unfinished().filter(cluster=cluster).values_list("uid", flat=True))
    taken = set(_blocking_plans(cluster, now).values_list("uid", flat=True))
    wanted = (
        proposal
        for proposal in chain(_unfences(snapshot), _purges(cluster, snapshot), _standing_fixes(cluster))
        if cooldowns.get(proposal.key, now) <= now
        and proposal.request.target.uid not in (taken if proposal.approval else busy)
    )
    if batch := list(islice(wanted, MOST_PER_READ)):
        _propose(cluster, batch, now)


def _blocking_plans(cluster: Cluster, since: datetime) -> QuerySet[Plan]:
    """Return the plans that block an automatic approval: unfinished ones, and those stopped after `since`."""
    # A purge that Fleetkeeper itself proposed does not block a standing purge.
    own = Q(state=Plan.State.PROPOSED, requested_by=None, kind="PersistentVolume")
    stopped = (Plan.DECLINED | Plan.SPARING) & Q(finished_at__gt=since)
    return Plan.objects.on(cluster).filter(Q(state__in=Plan.UNFINISHED) & ~own | stopped)


def _unfences(snapshot: Snapshot) -> Iterator[AutoProposal]:
    for node in returned_nodes(snapshot):
        fence = node.metadata.annotations.get(FENCED_ANNOTATION, "")
        yield AutoProposal(rows.text(f"unfence {node.uid} {fence}", 200), Unfence(node.ref))


def _purges(cluster: Cluster, snapshot: Snapshot) -> Iterator[AutoProposal]:
    """Yield a purge of each PV whose quarantine is over, for a standing purge or a person to approve."""
    policy, now = cluster.policy, timezone.now()
    reviewed = purge_review.review(cluster, snapshot) if policy.protect else {}
    shortest = min([policy.quarantine_seconds, *map(policy.quarantine_in, policy.protect)])
    kept = QuarantinedVolume.objects.filter(
        cluster=cluster, object_deleted_at=None, quarantined_at__lte=now - timedelta(seconds=shortest)
    )
    due = [v for v in kept.exclude(in_namespaces(*policy.excluded_namespaces)) if v.due_under(policy) <= now]
    may_act = bool(due and reviewed) and not cluster.history_lags and _may_act_unattended(cluster)
    for volume in due:
        key = f"purge {volume.uid} {volume.quarantined_at.timestamp()}"
        given, verdict = reviewed.get(volume.uid, (None, Verdict()))
        if verdict.needs_person:
            why = " ".join(
                (
                    "The standing purge will not destroy this PV, so a person must decide.",
                    *verdict.needs_person,
                )
            )
            yield AutoProposal(key, Purge(volume.ref), message=why)
        elif given is None or (verdict.not_yet and not verdict.awaits_last_state):
            yield AutoProposal(key, Purge(volume.ref), message=" ".join(verdict.not_yet))
        elif may_act and not verdict.not_yet:
            yield AutoProposal(f"standing {key}", Purge(volume.ref, unattended=True), given)


def _may_act_unattended(cluster: Cluster) -> bool:
    """Return whether any plan could be approved automatically now. If none could, no live read is made."""
    if freezing.current_freeze() or breaker.holding(cluster) or checks.window_closed(cluster):
        return False
    return caps.used(cluster.identity)[0] < cluster.policy.max_objects_per_hour


def _standing_fixes(cluster: Cluster) -> Iterator[AutoProposal]:
    given = StandingApproval.objects.filter(cluster=cluster).select_related("cluster", "approver")
    approvals = [each for each in given.order_by("-namespace") if each.state == "active"]
    if not approvals or not _may_act_unattended(cluster):
        return
    _, size = caps.used(cluster.identity)
    room = max(cluster.policy.max_bytes_per_hour - size, 0)
    seen = set()
    for approval in approvals:
        for finding in standing.matches(cluster, approval.rule, approval.namespace):
            revision = finding.content.get("revision", "")
            fits = not approval.traits.quarantines or finding.bytes <= room
            if finding.pk not in seen and fits and not confirming.remaining(finding):
                seen.add(finding.pk)
                request = FixFinding(finding.ref, approval.rule, approval.remedy)
                # Each deploy gets a cooldown of its own, even one that goes back to an earlier revision.
                occasion = f" {finding.reopened_at} {revision}" if revision else ""
                yield AutoProposal(rows.text(f"fix {finding.pk}{occasion}", 200), request, approval)


def _propose(cluster: Cluster, batch: list[AutoProposal], chosen_at: datetime) -> None:
    try:
        read = drafts.read_live(cluster, [proposal.request for proposal in batch])
    except ServiceError as error:
        logger.warning("Nothing was proposed for %s: %s", cluster, error)
        return
    for proposal in batch:
        try:
            plan = drafts.draft(None, read, proposal.request)
            with lifecycle.gate_lock():
                if proposal.approval:
                    # Check again, because the live read took a while.
                    if other := _blocking_plans(cluster, chosen_at).filter(uid=plan.uid).first():
                        raise Refused(
                            "plan-conflict",
                            f"Plan {other.pk} for the same object was made or stopped meanwhile.",
                        )
                    _set_cooldown(cluster, proposal, AFTER_REFUSAL)
                    _approve(plan, proposal.approval)
                else:
                    _set_cooldown(cluster, proposal, PROPOSAL_LASTS)
                    plan.expires_at = max(plan.expires_at, timezone.now() + PROPOSAL_LASTS)
                    plan.message = rows.text(proposal.message, 2000)
                    drafts.store(plan)
        except ServiceError as error:
            logger.info("No plan for %s in %s: %s", proposal.request.target, cluster, error)
            _set_cooldown(cluster, proposal, AFTER_REFUSAL)


def _approve(plan: Plan, approval: StandingAuthority) -> None:
    """Store the plan and approve it in the authority's name. A refusal rolls back the stored plan too.

    A plan that destroys data needs a typed name. That is supplied only for a standing purge, whose admin
    typed one when giving it, so no other authority can destroy data.
    """
    typed = plan.confirmation if approval.purges else ""
    drafts.store(plan, reuse=False, notify=False)
    decisions.approve(approval.approver, plan, plan.digest, typed, standing=approval)


def _set_cooldown(cluster: Cluster, proposal: AutoProposal, time: timedelta) -> None:
    Cooldown.objects.update_or_create(
        cluster=cluster, key=proposal.key, defaults={"until": timezone.now() + time}
    )


def _mark_outdated(cluster: Cluster, snapshot: Snapshot) -> None:
    """Mark the undecided plans that can no longer work, which takes them out of the approvers' queue.

    If such a plan is approved anyway, it ends as stale.
    """
    undecided = Plan.objects.undecided().filter(cluster=cluster)
    for plan in undecided.select_related("finding").defer("finding__content").iterator(chunk_size=20):
        ended = plan.finding and plan.finding.resolved_at and plan.finding.resolved_at > plan.created_at
        reason = (
            causes.finding_ended(snapshot, plan.ref) if ended else causes.overtaken(snapshot, plan.detail)
        )
        if reason:
            undecided.filter(pk=plan.pk).update(outdated=rows.text(reason, 2000))


def _withdraw_outdated(cluster: Cluster, snapshot: Snapshot) -> None:
    """End Fleetkeeper's own proposals whose cause has gone, as they would otherwise wait for days."""
    own = Plan.objects.filter(cluster=cluster, state=Plan.State.PROPOSED, requested_by=None)
    proposed = [plan for plan in own.light() if plan.traits.proposed_while]
    if not proposed or snapshot.gaps([kinds.NODE, kinds.VOLUME]):
        return
    fenced = {node.uid for node in snapshot.nodes.values() if node.out_of_service}
    purgeable = QuarantinedVolume.objects.filter(cluster=cluster, object_deleted_at=None)
    quarantined = set(purgeable.values_list("uid", flat=True))
    for plan in proposed:
        if plan.uid in fenced or plan.uid in quarantined:
            continue
        with lifecycle.gate_lock():
            if own.filter(pk=plan.pk).exists():
                message = f"{plan.ref} is no longer {plan.traits.proposed_while}. Nothing was written."
                lifecycle.finish(None, lifecycle.locked(plan.pk), Plan.State.STALE, message)
