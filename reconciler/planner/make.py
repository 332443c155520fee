"""Turns any request into a plan, or refuses it with every reason."""

from datetime import datetime
from typing import assert_never
from weakref import WeakKeyDictionary

import msgspec

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import causes, retention
from reconciler.planner.claims.disks import shared_disk, snapshots_of
from reconciler.planner.coverage import covers, kinds_needed, pod_scope
from reconciler.planner.finding import Finding
from reconciler.planner.plan import Change, Effect, Intent, Plan, Refusal
from reconciler.planner.remedies.fences import plan_unfence
from reconciler.planner.request import (
    FixFinding,
    HoldUpdates,
    LiftHold,
    Purge,
    Request,
    Restore,
    Scale,
    Tidy,
    Unfence,
)
from reconciler.planner.requests.pause import plan_hold, plan_lift_hold
from reconciler.planner.requests.quarantine import plan_purge
from reconciler.planner.requests.restore.plan import plan_restore
from reconciler.planner.requests.scale import plan_scale
from reconciler.planner.requests.tidy import plan_tidy
from reconciler.planner.scan import RULES, scan
from reconciler.steps import DropVolume

# A batch plans many findings from one snapshot, and should scan it once for each rule.
_scans: WeakKeyDictionary[Snapshot, dict[tuple[str, bytes, datetime], dict[str, Finding]]] = (
    WeakKeyDictionary()
)


def make_plan(snapshot: Snapshot, policy: Policy, now: datetime, request: Request) -> Plan:
    _check(snapshot, policy, request)
    intent = _heeding_disks(snapshot, _plan(snapshot, policy, now, request))
    return retention.retaining(snapshot, request, intent)


def _heeding_disks(snapshot: Snapshot, intent: Intent) -> Intent:
    """What else goes with the PVs that it destroys."""
    drops = [step for step in intent.steps if isinstance(step, DropVolume) and step.policy != "Retain"]
    if shared := [
        text
        for step in drops
        for text in shared_disk(snapshot, snapshot.volumes[step.target.name], step.policy)
    ]:
        raise Refusal(
            "disk-shared", *shared, "Keep it in quarantine instead, until no other PV names the disk."
        )
    at_risk = (
        Effect(Change.SNAPSHOT_AT_RISK, ref) for step in drops for ref in snapshots_of(snapshot, step.claim)
    )
    return intent._replace(effects=(*intent.effects, *at_risk))


def _plan(snapshot: Snapshot, policy: Policy, now: datetime, request: Request) -> Intent:
    match request:
        case FixFinding():
            return _plan_fix(snapshot, policy, now, request)
        case Scale():
            return plan_scale(snapshot, policy, now, request)
        case HoldUpdates():
            return plan_hold(snapshot, policy, now, request)
        case LiftHold():
            return plan_lift_hold(snapshot, policy, now, request)
        case Restore():
            return plan_restore(snapshot, policy, request)
        case Purge():
            return plan_purge(snapshot, policy, now, request)
        case Tidy():
            return plan_tidy(snapshot, policy, now, request.volumes)
        case Unfence():
            return plan_unfence(snapshot, request)
    assert_never(request)


def _check(snapshot: Snapshot, policy: Policy, request: Request) -> None:
    if snapshot.coverage.from_file:
        raise Refusal(
            "cluster-is-dump",
            "A file may be partial, so it gives no plan. Register the cluster to act on it.",
        )
    if not covers(snapshot, request):
        raise Refusal(
            "read-incomplete", f"This read does not cover all that a plan for {request.target} rests on."
        )
    needed = dict.fromkeys((kinds.CLAIM, kinds.VOLUME, kinds.POD, *kinds_needed(request)))
    if gaps := snapshot.gaps(needed, pod_scope(request, snapshot.volumes)):
        raise Refusal("read-incomplete", *(f"{gap}." for gap in gaps))
    # A Tidy's target is only what its stopped plan was about, and may well be gone.
    if isinstance(request, Tidy):
        return
    target = snapshot.by_uid.get(request.target.uid)
    only_outline = isinstance(target, Volume) and target.object_deleted and not isinstance(request, Restore)
    if target is None or only_outline or str(target.ref) != str(request.target):
        raise Refusal("object-gone", f"{request.target} is gone, or has been made again under the same name.")
    namespace = target.claim_namespace if isinstance(target, Volume) else target.namespace
    # Undoing Fleetkeeper's own work stays possible after a namespace is left out.
    if policy.excludes(namespace) and not isinstance(request, Restore | LiftHold):
        raise Refusal("namespace-excluded", f"The cluster's policy leaves out the namespace {namespace}.")


def _plan_fix(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    rule = RULES.get(request.rule)
    if rule is None:
        raise Refusal("no-such-rule", f"There is no rule named {request.rule}.")
    finding = _findings(snapshot, policy, now, rule.name).get(request.target.uid)
    if finding is None:
        raise Refusal("finding-ended", causes.finding_ended(snapshot, request.target))
    offered = (*finding.remedies, *(finding.overridable if request.override else ()))
    if rule.plan is None or all(remedy.name != request.remedy for remedy in offered):
        raise Refusal(
            "remedy-not-offered", f"{request.remedy} is not offered for {request.target}.", *finding.withheld
        )
    intent = rule.plan(snapshot, policy, now, request)
    if not request.override:
        return intent
    if finding.overridable and (new := [each for each in finding.withheld if each not in request.doubts]):
        raise Refusal("override-too-narrow", "There is a doubt that the override was not given for.", *new)
    notes = (
        f"The reason for the override: {request.override}",
        *(f"Overridden: {d}" for d in request.doubts),
    )
    return intent._replace(summary=f"{intent.summary} It overrides a doubt.", notes=(*notes, *intent.notes))


def _findings(snapshot: Snapshot, policy: Policy, now: datetime, rule: str) -> dict[str, Finding]:
    scans, key = _scans.setdefault(snapshot, {}), (rule, msgspec.json.encode(policy), now)
    if key not in scans:
        scans[key] = {found.object.uid: found for found in scan(snapshot, policy, now, [rule]).findings}
    return scans[key]
