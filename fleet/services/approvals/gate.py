"""The checks at approval that need history or the fleet. They are outside the planner and the digest."""

from collections.abc import Iterable, Iterator

from django.utils import timezone

from fleet.models import Cluster, Plan, Role, TrackedVolume, User
from fleet.models.mandate import Mandate
from fleet.services.approvals import breaker, caps, confirming, freezing, mandates
from fleet.services.core import access, connections, repeats, rows
from fleet.services.plans import grounds
from reconciler.executor.handlers.nodes import lease_is_renewed
from reconciler.model import globs, windows
from reconciler.model.phrases import when
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.planner.claims.protection import Cover
from reconciler.planner.plan import Change


class _Fleet:
    """What takes a query and is the same for many plans, so that a batch asks once."""

    def __init__(self) -> None:
        self._halts: dict[tuple[int, str], MaybeReason] = {}
        self._breakers: dict[tuple[int, str, bool, bool], MaybeReason] = {}
        self._used: dict[tuple[str, bool], tuple[int, int]] = {}
        self.passed: list[Plan] = []

    def halt(self, plan: Plan) -> MaybeReason:
        if (key := (plan.cluster_id, plan.identity)) not in self._halts:
            self._halts[key] = halt(plan)
        return self._halts[key]

    def breaker(self, plan: Plan) -> MaybeReason:
        key = (plan.cluster_id, plan.rule, plan.traits.passes_breaker, plan.traits.recovers_node)
        if key not in self._breakers:
            self._breakers[key] = breaker.obstacle(plan)
        return self._breakers[key]

    def caps(self, plan: Plan) -> list[Reason]:
        recovers = plan.traits.recovers_node
        if (key := (plan.identity, recovers)) not in self._used:
            self._used[key] = caps.used_beside(plan)
        objects, size = self._used[key]
        for each in self.passed:
            if each.identity == plan.identity and (each.traits.recovers_node or not recovers):
                objects, size = objects + each.object_count, size + each.bytes
        return caps.exceeded(plan, objects, size)


def obstacles(actor: User | None, plan: Plan, *, standing: Mandate | None = None) -> list[Reason]:
    """Every reason why this person's approval would be refused now. It asks the cluster nothing."""
    return _obstacles(actor, plan, standing, _Fleet())


def obstacles_in_turn(actor: User, plans: Iterable[Plan]) -> Iterator[list[Reason]]:
    """Those of each plan of a batch, in which the ones that pass count against the caps of the next."""
    fleet = _Fleet()
    for plan in plans:
        if not (reasons := _obstacles(actor, plan, None, fleet)) and not plan.outdated:
            fleet.passed.append(plan)
        yield reasons


def _obstacles(actor: User | None, plan: Plan, standing: Mandate | None, fleet: _Fleet) -> list[Reason]:
    if reason := _not_proposed(plan):
        return [reason]
    return _given(
        *_of_any_time(actor, plan, standing, fleet), *_of_the_moment(plan, fleet, unattended=bool(standing))
    )


def obstacles_to_a_date(actor: User | None, plan: Plan) -> list[Reason]:
    """Caps, waits and the breaker will have moved on by then."""
    return (
        _given(reason)
        if (reason := _not_proposed(plan))
        else _given(*_of_any_time(actor, plan, None, _Fleet()))
    )


def obstacles_on_the_day(plan: Plan) -> list[Reason]:
    """For a scheduled plan. It waits out a read that could not confirm its finding."""
    unconfirmed = confirming.remaining(plan.finding) if plan.finding else ""
    fleet = _Fleet()
    return _given(
        *_of_any_time(plan.approved_by, plan, None, fleet),
        *_of_the_moment(plan, fleet, unattended=True),
        unconfirmed,
        _lapsed(plan.approved_by),
    )


def outside_windows(cluster: Cluster) -> MaybeReason:
    now = timezone.now()
    opening = windows.next_opening(cluster.policy.maintenance_windows, now)
    if opening is None or opening.start <= now:
        return ""
    return Reason(
        "outside-window", f"The next maintenance window of {cluster} opens at {when(opening.start)}."
    )


def disowned(plan: Plan) -> MaybeReason:
    if mandate := plan.standing or plan.standing_purge:
        return mandates.obstacle(mandate)
    if plan.approved_by is None or access.can(plan.approved_by, Role.APPROVER, plan.cluster, plan.namespace):
        return ""
    return Reason(
        "approver-lost-role", f"{plan.approved_by} approved it, and has since lost the role to do so."
    )


def halt(plan: Plan) -> MaybeReason:
    """What refuses an approval and also stops a plan that is under way."""
    cluster = plan.cluster
    if frozen := freezing.current_freeze():
        return Reason("frozen", str(frozen))
    if not cluster.allow_writes:
        return Reason("read-only", f"{cluster} is read-only. An admin can allow writes in its settings.")
    if cluster.identity != plan.identity:
        return Reason("different-cluster", f"{cluster} is no longer the cluster that this plan was made for.")
    return ""


def living_nodes(plan: Plan) -> list[Reason]:
    """The one check that asks the cluster: a fence on a running machine gives a volume two writers."""
    nodes = plan.detail.objects(Change.NODE_FENCED)
    if not nodes:
        return []
    with connections.reaching(plan.cluster) as connection:
        return [
            Reason(
                "node-alive",
                f"{node} is still renewing its Lease, so the machine is running. "
                "Power it off before fencing it.",
            )
            for node in nodes
            if lease_is_renewed(connection, node.name)
        ]


def second_person(actor: User | None, plan: Plan) -> MaybeReason:
    """Fleetkeeper does not count as one of the two."""
    if actor is None or not plan.cluster.policy.second_person:
        return ""
    if plan.requested_by_id is None:
        return Reason(
            "second-person",
            f"{plan.cluster} requires a second person, and Fleetkeeper proposed this plan by itself. "
            "One person must propose it as their own, and another approve it.",
        )
    if plan.requested_by_id == actor.pk:
        return Reason(
            "second-person",
            f"{plan.cluster} requires a second person: you proposed this plan, so another must approve it.",
        )
    if not plan.queued:
        return Reason(
            "second-person",
            f"{plan.cluster} requires a second person, and the first has only looked at this plan.",
        )
    return ""


def _lacks_role(actor: User | None, plan: Plan) -> MaybeReason:
    if actor is None or access.can(actor, Role.APPROVER, plan.cluster, plan.namespace):
        return ""
    scope = f"{plan.cluster}/{plan.namespace}" if plan.namespace else f"all of {plan.cluster}"
    return Reason("denied", f"Approving this plan takes an approver of {scope}.")


def _lapsed(approver: User | None) -> MaybeReason:
    if approver is None or not approver.lapsed:
        return ""
    return Reason(
        "approver-lapsed",
        f"It waits for {approver} to sign in: the identity provider has not confirmed them lately.",
    )


def _protected_elsewhere(plan: Plan) -> MaybeReason:
    """The planner knows only the scopes of the registration that it plans for."""
    if not (lifted := [ref.uid for ref in plan.detail.objects(Change.VOLUME_UNPROTECTED)]):
        return ""
    for other in repeats.others(plan.cluster).filter(allow_writes=True):
        scoped = [namespace for scope in other.policy.protect for namespace in scope.namespaces]
        protected = TrackedVolume.objects.filter(cluster=other, cover=Cover.PROTECTED)
        for seen in (each for batch in rows.batches(lifted) for each in protected.filter(uid__in=batch)):
            if globs.matches(seen.namespace, scoped):
                return Reason(
                    "protected-elsewhere",
                    f"{plan.cluster} is also registered as {other}, "
                    f"where a scope protects PVC {seen.namespace}/{seen.claim_name}.",
                )
    return ""


def _not_proposed(plan: Plan) -> MaybeReason:
    if plan.state != Plan.State.PROPOSED:
        return Reason(
            "plan-not-proposed",
            f"Plan {plan.pk} is {plan.state}. Only a proposed plan can be approved, and only once.",
        )
    return (
        Reason("plan-expired", f"Plan {plan.pk} has expired. Propose it again.")
        if plan.expires_at <= timezone.now()
        else ""
    )


def _of_any_time(
    actor: User | None, plan: Plan, standing: Mandate | None, fleet: _Fleet
) -> list[MaybeReason]:
    return [
        _lacks_role(actor, plan),
        mandates.obstacle(standing) if standing else second_person(actor, plan),
        Reason("override-needs-person", "A standing approval never covers an override.")
        if standing and plan.override
        else "",
        fleet.halt(plan),
        grounds.why_hidden(plan.finding),
        _protected_elsewhere(plan),
    ]


def _of_the_moment(plan: Plan, fleet: _Fleet, *, unattended: bool) -> list[MaybeReason]:
    return [
        outside_windows(plan.cluster) if unattended else "",
        fleet.breaker(plan),
        confirming.obstacle(plan),
        *fleet.caps(plan),
    ]


def _given(*reasons: MaybeReason) -> list[Reason]:
    return list(dict.fromkeys(reason for reason in reasons if reason))
