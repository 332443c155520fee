"""Makes a plan from a live read, never from what a page last showed, and stores and queues that plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial

import msgspec
from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, Finding, Plan, QuarantinedVolume, Role, SeenInterest, User
from fleet.models.plan import PlanQuerySet
from fleet.services.core import access, audit, connections, rows
from fleet.services.core.errors import Denied, Refused, ServiceError
from fleet.services.inventory import ledger, saved_volumes, snapshots
from fleet.services.inventory.owners import Directory
from fleet.services.plans import grounds, lifecycle, sizes, unblocking
from fleet.services.plans.objections import Objections
from reconciler.executor.replan import MOST_CONFINED_NAMESPACES, read_for
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import catalog
from reconciler.planner import plan as planner
from reconciler.planner import request as requests
from reconciler.planner.coverage import confined_reads
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Change
from reconciler.planner.request import Request
from reconciler.steps import RetainVolume, ReturnPolicy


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
        require_operator(actor, cluster, namespace)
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
    return _store(plan, _findings_now([plan]), reuse=reuse, notify=notify, queued=queued)


def store_each(plans: Sequence[Plan], *, queued: bool) -> list[Plan | ServiceError]:
    """Do as `store` for each plan, and return what it returned or why it refused."""

    def storer(group: Sequence[Plan]) -> Callable[[Plan], Plan]:
        return partial(_store, findings=_findings_now(group), reuse=True, notify=True, queued=queued)

    return lifecycle.each_under_gate(plans, storer, ServiceError)


def _findings_now(plans: Sequence[Plan]) -> dict[int, Finding]:
    """Fetch the plans' findings again under the lock, as someone may have hidden one during the live read."""
    return Finding.objects.defer("content").in_bulk([each.finding_id for each in plans if each.finding_id])


def _store(plan: Plan, findings: dict[int, Finding], *, reuse: bool, notify: bool, queued: bool) -> Plan:
    if reason := grounds.why_hidden(findings.get(plan.finding_id or 0)):
        raise Refused.of([reason])
    actor = plan.requested_by
    same = Plan.objects.undecided().filter(cluster=plan.cluster, uid=plan.uid, digest=plan.digest)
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
        require_operator(actor, plan.cluster, namespace)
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
    of_volume = target.kind == kinds.VOLUME.name
    kept = QuarantinedVolume.objects.filter(cluster=cluster, uid=target.uid).first() if of_volume else None
    return Plan(
        cluster=cluster,
        identity=cluster.identity,
        api_version=target.api_version,
        kind=target.kind,
        namespace=_only_namespace(detail, namespace_of(cluster, request)),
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
        storage_class=(kept or impact).storage_class,
        cpu_millis=impact.cpu_millis,
        memory_bytes=impact.memory_bytes,
        gpus=impact.gpus,
    )


def namespace_of(cluster: Cluster, request: Request) -> str:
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


def require_operator(actor: User | None, cluster: Cluster, namespace: str) -> None:
    """Raise Denied unless the actor may propose plans in the namespace, or with "" in the whole cluster."""
    if actor and not namespace and not access.can(actor, Role.OPERATOR, cluster):
        raise Denied(
            f"This plan is not confined to one namespace, so you need the operator role for all of {cluster}."
        )
    access.require(actor, Role.OPERATOR, cluster, namespace)
