"""Turns what a person asks for into a request to the planner, and proposes the plan for it."""

from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from fleet.models import Cluster, Finding, Plan, QuarantinedVolume, Role, User, Workload
from fleet.services.core import access, audit
from fleet.services.core.errors import Invalid, Refused, ServiceError
from fleet.services.plans import drafts, grounds, tidying
from fleet.services.plans.batch import Outcome, Subject, check_size
from reconciler.model.meta import Ref
from reconciler.planner import catalog
from reconciler.planner import request as requests
from reconciler.planner.request import FixFinding, Request
from reconciler.steps import BindVolumes, Step


def propose(
    actor: User | None, cluster: Cluster, request: Request, *, reuse: bool = True, queued: bool = True
) -> Plan:
    """Make a plan from a live read of the cluster, store it and return it.

    With `reuse`, a person who asks for the same plan twice gets the one that is already waiting. With
    `queued=False` the plan is only a preview for its requester, until it is queued or approved.
    """
    return drafts.store(_drafted_live(actor, cluster, request), reuse=reuse, queued=queued)


def _drafted_live(actor: User | None, cluster: Cluster, request: Request) -> Plan:
    access.require(actor, Role.OPERATOR, cluster, drafts.namespace_of(cluster, request))
    if isinstance(request, requests.Restore) and request.namespace:
        access.require(actor, Role.OPERATOR, cluster, request.namespace)
    return drafts.draft(actor, drafts.read_live(cluster, [request]), request)


def propose_fix(
    actor: User | None,
    finding: Finding,
    remedy: str,
    override: str = "",
    *,
    reuse: bool = True,
    queued: bool = True,
) -> Plan:
    return propose(
        actor, finding.cluster, fix_request(actor, finding, remedy, override), reuse=reuse, queued=queued
    )


def propose_scale(
    actor: User | None,
    workload: Workload,
    replicas: int,
    strategy: requests.Strategy = "controller",
    destroy_data: bool = False,
    *,
    reuse: bool = True,
    queued: bool = True,
) -> Plan:
    request = requests.Scale(_target(workload), replicas, strategy, destroy_data)
    return propose(actor, workload.cluster, request, reuse=reuse, queued=queued)


def propose_hold(actor: User | None, workload: Workload, *, queued: bool = True) -> Plan:
    return propose(actor, workload.cluster, requests.HoldUpdates(_target(workload)), queued=queued)


def propose_lift_hold(actor: User | None, workload: Workload, *, queued: bool = True) -> Plan:
    return propose(actor, workload.cluster, requests.LiftHold(_target(workload)), queued=queued)


def _target(workload: Workload) -> Ref:
    if workload.is_operators:
        raise left_to_its_operator(workload)
    return workload.ref


def left_to_its_operator(resource: Workload) -> Refused:
    why = (
        f"{resource.ref} is managed by an operator, so Fleetkeeper cannot scale or update it. To see what a "
        "change would do, run a check on the new manifest."
    )
    return Refused("unsupported-workload", why)


def propose_purge(actor: User | None, volume: QuarantinedVolume, *, queued: bool = True) -> Plan:
    return propose(actor, volume.cluster, _purge_request(actor, volume), queued=queued)


def propose_tidy(actor: User | None, stopped: Plan, *, queued: bool = True) -> Plan:
    """Propose to give back their original reclaim policies to the PVs that an ended plan left on Retain."""
    access.require(actor, Role.OPERATOR, stopped.cluster, stopped.namespace)
    if not (volumes := tidying.candidates(stopped)):
        raise Refused(
            "nothing-to-do",
            f"Plan {stopped.pk} has not ended with PVs retained, so there is no policy to restore.",
        )
    return propose(actor, stopped.cluster, requests.Tidy(stopped.ref, tuple(volumes)), queued=queued)


def propose_again(actor: User | None, earlier: Plan, *, queued: bool = True) -> Plan:
    request = request_again(earlier)
    plan = _drafted_live(actor, earlier.cluster, request)
    if (
        isinstance(request, requests.Restore)
        and earlier.namespace
        and plan.namespace not in earlier.namespaces
    ):
        text = f"A PV of plan {earlier.pk} has since moved to another namespace. Choose the PVs again."
        raise Refused("plan-outdated", text)
    return drafts.store(plan, queued=queued)


def request_again(earlier: Plan) -> Request:
    """Return the request to use when a person makes this plan again.

    A purge loses its `unattended` flag, because a person may purge PVs that a standing purge may not.
    """
    request = earlier.detail.request
    return requests.Purge(request.target) if isinstance(request, requests.Purge) else request


def propose_many(
    actor: User | None, fixes: Sequence[tuple[Finding, str]], *, queued: bool = True
) -> list[Outcome]:
    return _propose_each(
        actor, [(found, partial(fix_request, actor, found, name)) for found, name in fixes], queued
    )


def propose_purges(
    actor: User | None, volumes: Sequence[QuarantinedVolume], *, queued: bool = True
) -> list[Outcome]:
    return _propose_each(actor, [(each, partial(_purge_request, actor, each)) for each in volumes], queued)


def _purge_request(actor: User | None, volume: QuarantinedVolume) -> Request:
    drafts.require_operator(actor, volume.cluster, volume.namespace)
    if volume.object_deleted_at:
        raise Refused(
            "object-gone",
            f"{volume.ref} was deleted from the cluster, so no provisioner can free its disk. If nothing "
            f"uses the disk {volume.disk}, delete it yourself. Then forget the PV on its page.",
        )
    return requests.Purge(volume.ref)


def _propose_each(
    actor: User | None, asked: Sequence[tuple[Subject, Callable[[], Request]]], queued: bool
) -> list[Outcome]:
    """Propose a plan for each subject, with one live read of each cluster."""
    check_size(asked)
    outcomes: dict[int, Outcome] = {}
    wanted: dict[Cluster, dict[int, Request]] = {}
    for index, (subject, make_request) in enumerate(asked):
        try:
            request = make_request()
        except ServiceError as error:
            outcomes[index] = Outcome(subject, refusal=error)
        else:
            wanted.setdefault(subject.cluster, {})[index] = request
    for cluster, batch in wanted.items():
        try:
            read = drafts.read_live(cluster, list(batch.values()))
        except ServiceError as error:
            outcomes |= {index: Outcome(asked[index][0], refusal=error) for index in batch}
            continue
        drafted: dict[Step | int, tuple[Plan, list[int]]] = {}
        for index, request in batch.items():
            try:
                plan = drafts.draft(actor, read, request)
            except ServiceError as error:
                outcomes[index] = Outcome(asked[index][0], refusal=error)
                continue
            # The findings of one application all lead to the same restore, and share its plan.
            key = next((step for step in plan.detail.steps if isinstance(step, BindVolumes)), index)
            drafted.setdefault(key, (plan, []))[1].append(index)
        stored = drafts.store_each([plan for plan, _ in drafted.values()], queued=queued)
        for (_, indexes), result in zip(drafted.values(), stored, strict=True):
            outcomes |= {index: Outcome.of(asked[index][0], result) for index in indexes}
    return [outcomes[index] for index in range(len(asked))]


def fix_request(actor: User | None, finding: Finding, remedy: str, override: str = "") -> FixFinding:
    """Return the request for this remedy. Raise if the actor may not ask for it, or it is not on offer."""
    request = FixFinding(finding.ref, finding.rule, remedy)
    cluster_wide = catalog.traits_of(finding.rule, remedy).cluster_wide
    drafts.require_operator(actor, finding.cluster, "" if cluster_wide else finding.namespace)
    if finding.resolved_at:
        raise Refused("finding-ended", grounds.why_ended(finding.cluster, finding.ref))
    if reason := grounds.why_hidden(finding):
        raise Refused.of([reason])
    offered = [offer.name for offer in finding.detail.remedies]
    if override and not (remedy in offered and catalog.traits_of(finding.rule, remedy).quarantines):
        return _overriding(finding, request, override)
    if not offered:
        raise Refused(
            "remedy-not-offered", f"No remedy is offered for {finding.ref}.", *finding.detail.withheld
        )
    if remedy not in offered:
        choices = f"Choose {' or '.join(offered)}."
        raise Invalid(f"That remedy is not offered for {finding.ref}.", choices, *finding.detail.withheld)
    return request


def _overriding(finding: Finding, request: FixFinding, reason: str) -> FixFinding:
    """Return the request with a person's override of the doubts for which its remedy was withheld."""
    allowed = [offer.name for offer in finding.detail.overridable]
    if not allowed:
        raise Refused(
            "override-too-narrow",
            f"An override cannot allow {request.remedy} of {finding.ref}. It only sets aside doubts about "
            "whether the object is still needed.",
            *finding.detail.withheld,
        )
    if request.remedy not in allowed:
        raise Invalid(f"An override allows only {' or '.join(allowed)}, which can be undone.")
    if not reason.strip():
        raise Invalid("Give the reason for the override. It goes into the audit log.")
    return msgspec.structs.replace(
        request, override=audit.storable(reason.strip()), doubts=finding.detail.withheld
    )
