"""Keeps restores in progress from raising false alarms, and audits restores made outside this server."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from fleet.models import AuditEntry, Cluster, Finding, Plan
from fleet.services.core import audit
from fleet.services.inventory.tracker import Event, Kind
from reconciler.model import kinds
from reconciler.model.memo import recall
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.restoring import (
    COMMAND_LINE_PLAN,
    COMMAND_LINE_PLAN_TIME,
    RESTORING_ANNOTATION,
    is_barred,
)
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import RESTORED_ANNOTATION, Claim, Volume
from reconciler.planner.rules import data_in_quarantine
from reconciler.planner.scan import Report

# The server cannot tell if a `fleetkeeper restore` command has died, so that command's annotations count as
# work in progress for this long.
COMMAND_TIMEOUT = timedelta(minutes=10)


def without_false_alarms(
    cluster: Cluster, snapshot: Snapshot, report: Report, now: datetime
) -> tuple[Report, set[int]]:
    """Return the report without new findings caused by running restores, and the findings to keep open.

    A restore that swaps PVCs deletes the PVC that an incident is about, and leaves pods Pending for a moment.
    Without this, the pager would get "Resolved" and then a new alarm, before any pod ran on the restored
    data.
    """
    claims = _being_restored(cluster, snapshot, snapshot.cluster_time(now))
    if not claims:
        return report, set()
    pods = (pod for place in claims for pod in snapshot.pods_naming(*place))
    present = [claim for place in claims if (claim := snapshot.claims.get(place))]
    busy = {each.uid for each in (*pods, *present, *filter(None, map(snapshot.volume_of, present)))}
    namespaces = {namespace for namespace, _ in claims}
    stored = Finding.objects.unresolved().filter(cluster=cluster)
    known = set(stored.values_list("rule", "uid"))
    findings = (
        found
        for found in report.findings
        if found.object.uid not in busy or (found.rule, found.object.uid) in known
    )
    incidents = stored.filter(rule=data_in_quarantine.NAME, namespace__in=namespaces)
    return replace(report, findings=tuple(findings)), set(incidents.values_list("pk", flat=True))


def _being_restored(cluster: Cluster, snapshot: Snapshot, now: datetime) -> set[tuple[str, str]]:
    """Return the namespace and name of each PVC that a restore is swapping out or bringing back."""
    marks, barred = recall(snapshot, _signs_of_restores)
    if not marks and not barred:
        return set()
    ours = set(map(str, Plan.objects.active().filter(identity=cluster.identity).values_list("pk", flat=True)))

    def is_recent(moment: datetime | None) -> bool:
        return moment is not None and now - moment < COMMAND_TIMEOUT

    at_work = {each for each in set(marks.values()) if each in ours or is_recent(_time_of(each))}
    going = (claim for claim in barred if is_recent(claim.metadata.deletion_timestamp))
    return {key for key in marks if marks[key] in at_work} | {(each.namespace, each.name) for each in going}


def _signs_of_restores(snapshot: Snapshot) -> tuple[dict[tuple[str, str], str], list[Claim]]:
    """Return the plan's id for each PVC that a restore has marked, and the PVCs that one is deleting."""
    claims = snapshot.all(Claim)
    # The restoring plan's id, for each recreated PVC that is not yet Bound and each PVC name that a PV is
    # reserved for.
    marks = {
        (claim.namespace, claim.name): claim.metadata.annotations[RESTORED_ANNOTATION]
        for claim in claims
        if claim.status.phase != "Bound" and RESTORED_ANNOTATION in claim.metadata.annotations
    }
    for volume in snapshot.all(Volume):
        if (plan_id := volume.metadata.annotations.get(RESTORING_ANNOTATION)) and (
            to := volume.spec.claim_ref
        ):
            marks[to.namespace, to.name] = plan_id
    return marks, [claim for claim in claims if claim.deleting and is_barred(claim)]


def _time_of(plan_id: str) -> datetime | None:
    """Return the start time in the id of a command-line plan, or None for any other id."""
    try:
        return datetime.strptime(f"{plan_id.rpartition('-')[0]}Z", f"{COMMAND_LINE_PLAN_TIME}%z")
    except ValueError:
        return None


def made_elsewhere(cluster: Cluster, snapshot: Snapshot, events: Iterable[Event]) -> list[AuditEntry]:
    """Return an audit entry for each restore that this read shows and that no plan of this server made."""
    restores: dict[tuple[str, str], list[Event]] = {}
    for event in events:
        volume = snapshot.volumes.get(event.volume.name) if event.kind is Kind.RESTORED else None
        if volume and (plan_id := volume.metadata.annotations.get(RESTORED_ANNOTATION)):
            restores.setdefault((event.volume.namespace, plan_id), []).append(event)
    if not restores:
        return []
    numbers = [plan_id for _, plan_id in restores if plan_id.isdecimal() and len(plan_id) < 19]
    ours = Plan.objects.filter(identity=cluster.identity, pk__in=numbers, wrote=True).values_list(
        "pk", flat=True
    )
    known = set(map(str, ours)) if numbers else set()
    return [_entry(cluster, *key, found) for key, found in restores.items() if key[1] not in known]


def _entry(cluster: Cluster, namespace: str, plan_id: str, events: list[Event]) -> AuditEntry:
    volumes = [event.volume for event in events]
    by = "`fleetkeeper restore`" if plan_id.startswith(COMMAND_LINE_PLAN) else "another Fleetkeeper"
    return audit.entry(
        None,
        "restore.elsewhere",
        f"{count(len(volumes), 'PV')} restored elsewhere, outside this server, by {by} "
        f"as plan {plan_id[:100]}: {listed(each.claim_name for each in volumes)}.",
        cluster=cluster,
        namespace=namespace,
        target=f"Namespace {namespace}",
        data={
            "plan": plan_id[:100],
            "claims": [Ref(kinds.CLAIM.name, namespace, each.claim_name, each.claim_uid) for each in volumes],
            "volumes": [Ref(kinds.VOLUME.name, "", each.name, each.uid) for each in volumes],
        },
    )
