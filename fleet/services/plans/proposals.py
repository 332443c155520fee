"""Proposes plans. Each plan is made from a live read of the cluster, never from what a page last showed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial

import msgspec
from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, Finding, Plan, QuarantinedVolume, Role, SeenInterest, User, Workload
from fleet.models.plan import PlanQuerySet
from fleet.services.core import access, audit, connections, rows
from fleet.services.core.errors import Denied, Invalid, Refused, ServiceError
from fleet.services.inventory import ledger, saved_volumes, snapshots
from fleet.services.inventory.owners import Directory
from fleet.services.plans import grounds, lifecycle, sizes, tidying, unblocking
from fleet.services.plans.batch import Outcome, Subject, check_size
from fleet.services.plans.objections import Objections
from reconciler.executor.replan import MOST_CONFINED_NAMESPACES, read_for
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import catalog
from reconciler.planner import plan as planner
from reconciler.planner import request as requests
from reconciler.planner.coverage import confined_reads
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Change
from reconciler.planner.request import FixFinding, Request
from reconciler.steps import BindVolumes, RetainVolume, ReturnPolicy, Step


@dataclass(frozen=True)
class LiveRead:
    cluster: Cluster
    snapshot: Snapshot
    at: datetime

    @cached_property
    def owners(self) -> Directory:
        return Directory(self.cluster, self.snapshot)

    @cached_property
    def objections(self) -> Objections:
        return Objections(self.cluster)


def propose(
    actor: User | None, cluster: Cluster, request: Request, *, reuse: bool = True, queued: bool = True
) -> Plan:
    """Make a plan from a live read of the cluster, store it and return it.

    With `reuse`, a person who asks for the same plan twice gets the one that is already waiting. With
    `queued=False` the plan is only a preview for its requester, until `queue` is called or it is approved.
    """
    return store(_drafted_live(actor, cluster, request), reuse=reuse, queued=queued)


def _drafted_live(actor: User | None, cluster: Cluster, request: Request) -> Plan:
    access.require(actor, Role.OPERATOR, cluster, _namespace_of(cluster, request))
    if isinstance(request, requests.Restore) and request.namespace:
        access.require(actor, Role.OPERATOR, cluster, request.namespace)
    return draft(actor, read_live(cluster, [request]), request)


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
    return store(plan, queued=queued)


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
    _require_operator(actor, volume.cluster, volume.namespace)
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
            read = read_live(cluster, list(batch.values()))
        except ServiceError as error:
            outcomes |= {index: Outcome(asked[index][0], refusal=error) for index in batch}
            continue
        # The findings of one application all lead to the same restore, and share its plan.
        restores: dict[Step, Plan] = {}
        for index, request in batch.items():
            try:
                plan = draft(actor, read, request)
                binding = next((step for step in plan.detail.steps if isinstance(step, BindVolumes)), None)
                plan = restores[binding] if binding in restores else store(plan, queued=queued)
                restores |= {binding: plan} if binding else {}
                outcomes[index] = Outcome(asked[index][0], plan)
            except ServiceError as error:
                outcomes[index] = Outcome(asked[index][0], refusal=error)
    return [outcomes[index] for index in range(len(asked))]


def fix_request(actor: User | None, finding: Finding, remedy: str, override: str = "") -> FixFinding:
    """Return the request for this remedy. Raise if the actor may not ask for it, or it is not on offer."""
    request = FixFinding(finding.ref, finding.rule, remedy)
    cluster_wide = catalog.traits_of(finding.rule, remedy).cluster_wide
    _require_operator(actor, finding.cluster, "" if cluster_wide else finding.namespace)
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


def read_live(cluster: Cluster, batch: Sequence[Request]) -> LiveRead:
    """Read what these requests need from the cluster. The caller has checked the actor's role."""
    _remember_restores(cluster, batch)
    outlines = saved_volumes.in_quarantine(cluster)
    confined = {each.target.namespace for each in batch if confined_reads(each)}
    known = snapshots.known_pods(cluster, confined if len(confined) <= MOST_CONFINED_NAMESPACES else ())
    with connections.reaching(cluster) as connection:
        snapshot = read_for(connection, cluster.policy, *batch, outlines=outlines, pods=known.current)
    return LiveRead(cluster, saved_volumes.widened(cluster, snapshot), snapshot.cluster_time(timezone.now()))


def draft(actor: User | None, read: LiveRead, request: Request) -> Plan:
    """Return the plan for the request, not yet saved."""
    cluster = read.cluster
    try:
        detail = make_plan(read.snapshot, cluster.policy, read.at, request)
    except planner.Refusal as refusal:
        raise Refused.like(refusal) from refusal
    warnings = (*read.objections.to(detail), *detail.warnings)
    plan = _new_plan(cluster, msgspec.structs.replace(detail, warnings=warnings))
    # The database knows a PV's namespace only as of the last read, and the PV may have moved since.
    volumes = (read.snapshot.by_uid.get(ref.uid) for ref in detail.touched)
    if not {each.claim_namespace for each in volumes if isinstance(each, Volume)} <= {"", *plan.namespaces}:
        plan.namespace = ""
    for namespace in plan.namespaces:
        _require_operator(actor, cluster, namespace)
    whose = read.owners.columns(request.target)
    plan.owner, plan.workload = whose["owner"], whose["workload"]
    plan.destroyed_classes = ledger.classes_destroyed(detail, read.snapshot)
    plan.awaited_replicas = unblocking.expected(detail, read.snapshot, read.at)
    plan.requested_by = actor
    plan.expires_at = timezone.now() + timedelta(seconds=cluster.policy.plan_expiry_seconds)
    return plan


@lifecycle.gate_lock()
def store(plan: Plan, *, reuse: bool = True, notify: bool = True, queued: bool = True) -> Plan:
    """Save a drafted plan and return it, or return an identical undecided plan that serves instead."""
    # Fetch the finding again under the lock, as someone may have dismissed it during the live read.
    if reason := grounds.why_hidden(Finding.objects.filter(pk=plan.finding_id or 0).defer("content").first()):
        raise Refused.of([reason])
    actor = plan.requested_by
    same = Plan.objects.undecided().filter(cluster=plan.cluster, digest=plan.digest)
    if reuse and (earlier := same.filter(requested_by=actor).first()):
        plan = earlier
    elif queued and actor and plan.cluster.policy.second_person and (own := _take_over(actor, same)):
        plan = own
    else:
        plan.queued = False
        plan.save()
    if queued:
        lifecycle.queue(plan, notify=notify)
    return plan


def annotate(plan: Plan, message: str) -> None:
    """Set a message on an undecided plan, for whoever decides on it. An approval clears it."""
    Plan.objects.undecided().filter(pk=plan.pk).update(message=audit.storable(message))


@lifecycle.gate_lock()
def queue(actor: User, plan: Plan) -> Plan:
    """Put a plan that this person has previewed in the approvers' queue, and notify the approvers."""
    for namespace in plan.namespaces:
        _require_operator(actor, plan.cluster, namespace)
    plan = lifecycle.locked(plan.pk)
    if plan.requested_by != actor:
        raise Refused(
            "plan-of-another",
            f"Someone else made plan {plan.pk}, so you cannot submit it. Plan it again as your own.",
        )
    if not Plan.objects.undecided().filter(pk=plan.pk).exists():
        raise Refused("plan-not-proposed", f"Plan {plan.pk} can no longer be approved. Plan it again.")
    lifecycle.queue(plan, notify=True)
    return plan


def _remember_restores(cluster: Cluster, batch: Sequence[Request]) -> None:
    """Record that someone asked to restore these PVs, which keeps standing purges from destroying them.

    The request counts as interest in the data even if it is then refused, or the live read fails.
    """
    asked = [ref.uid for each in batch if isinstance(each, requests.Restore) for ref in each.volumes]
    sign = {"cluster": cluster, "code": "restore-proposed"}
    text, now = "Someone asked to restore the PV.", timezone.now()
    for uids in rows.batches(asked):
        kept = QuarantinedVolume.objects.filter(cluster=cluster, uid__in=uids).values_list(
            "claim_uid", flat=True
        )
        # Keep the time of the latest request, so that it also stops a purge proposed after an earlier one.
        with transaction.atomic():
            SeenInterest.objects.filter(claim_uid__in=kept, **sign).delete()
            SeenInterest.objects.bulk_create(
                SeenInterest(claim_uid=uid, at=now, text=text, **sign) for uid in kept
            )


def _take_over(actor: User, same: PlanQuerySet) -> Plan | None:
    """Make the actor the requester of an identical plan that Fleetkeeper proposed. Return that plan, or None.

    A cluster with `second_person` needs one person to propose and another to approve, so a plan with no
    requester could never be approved there.
    """
    own = same.filter(requested_by=None).select_for_update().first()
    if own:
        own.requested_by, own.queued = actor, False
        own.save(update_fields=["requested_by"])
    return own


def _new_plan(cluster: Cluster, detail: planner.Plan) -> Plan:
    request, target = detail.request, detail.request.target
    rule, action = catalog.names_of(request)
    finding = Finding.objects.filter(cluster=cluster, rule=rule, uid=target.uid).first() if rule else None
    impact = finding or Finding()
    quarantined = QuarantinedVolume.objects.filter(cluster=cluster, uid=target.uid).first()
    return Plan(
        cluster=cluster,
        identity=cluster.identity,
        api_version=target.api_version,
        kind=target.kind,
        namespace=_only_namespace(detail, _namespace_of(cluster, request)),
        target_namespace=target.namespace,
        name=target.name,
        uid=target.uid,
        finding=finding,
        rule=rule,
        action=action,
        summary=audit.storable(detail.summary),
        content=rows.plain(msgspec.json.encode(detail)),
        digest=detail.digest,
        confirmation=detail.confirmation,
        destroys_data=detail.destroys_data,
        object_count=sizes.objects_of(detail),
        bytes=sizes.bytes_taken_by(detail),
        freed_bytes=sizes.bytes_of(detail.effects, Change.DATA_DESTROYED),
        quarantined_bytes=sizes.bytes_of(detail.effects, Change.VOLUME_QUARANTINED),
        storage_class=quarantined.storage_class if quarantined else impact.storage_class,
        cpu_millis=impact.cpu_millis,
        memory_bytes=impact.memory_bytes,
        gpus=impact.gpus,
    )


def _namespace_of(cluster: Cluster, request: Request) -> str:
    """Return the namespace whose roles apply to the target. For a PV, that is its PVC's namespace."""
    if request.target.kind != "PersistentVolume":
        return _namespace_for_roles(request.target)
    for model in (QuarantinedVolume, Finding, Plan):
        known = model.objects.filter(cluster=cluster, uid=request.target.uid).order_by("-pk")
        if (namespace := known.values_list("namespace", flat=True).first()) is not None:
            return namespace
    return ""


def _namespace_for_roles(ref: Ref) -> str:
    return ref.name if ref.kind == "Namespace" else ref.namespace


def _only_namespace(detail: planner.Plan, namespace: str) -> str:
    """Return the one namespace that the plan stays inside, or an empty string if it reaches further."""
    claims = (step.claim for step in detail.steps if isinstance(step, RetainVolume | ReturnPolicy))
    reached = {
        _namespace_for_roles(ref) for ref in (*detail.touched, *claims) if ref.kind != "PersistentVolume"
    }
    # A restore into another namespace is filed under the source namespace. `Plan.namespaces` lists both.
    into = detail.request.namespace if isinstance(detail.request, requests.Restore) else None
    return namespace if reached <= {namespace, into} else ""


def _require_operator(actor: User | None, cluster: Cluster, namespace: str) -> None:
    if actor and not namespace and not access.can(actor, Role.OPERATOR, cluster):
        raise Denied(
            f"This plan is not confined to one namespace, so you need the operator role for all of {cluster}."
        )
    access.require(actor, Role.OPERATOR, cluster, namespace)
