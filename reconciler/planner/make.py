"""Turns any request into a plan, or raises a Refusal that gives every reason against it."""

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
    intent = _with_disk_effects(snapshot, _plan(snapshot, policy, now, request))
    return retention.retaining(snapshot, request, intent)


def _with_disk_effects(snapshot: Snapshot, intent: Intent) -> Intent:
    """Return the intent with the snapshots at risk added. Refuse it if it would destroy a shared disk."""
    drops = [step for step in intent.steps if isinstance(step, DropVolume) and step.policy != "Retain"]
    if shared := [
        text
        for step in drops
        for text in shared_disk(snapshot, snapshot.volumes[step.target.name], step.policy)
    ]:
        raise Refusal(
            "disk-shared", *shared, "Keep the PV in quarantine instead, until no other PV names the disk."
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
            "No plan can be made from a file, because a file may be incomplete. Register the live cluster "
            "to act on its findings.",
        )
    if not covers(snapshot, request):
        raise Refusal(
            "read-incomplete",
            f"This read of the cluster does not cover everything that a plan for {request.target} depends "
            "on.",
        )
    needed = dict.fromkeys((kinds.CLAIM, kinds.VOLUME, kinds.POD, *kinds_needed(request)))
    if gaps := snapshot.gaps(needed, pod_scope(request, snapshot.volumes)):
        raise Refusal("read-incomplete", *(f"{gap}." for gap in gaps))
    # The target of a Tidy is only the object that the stopped plan was about, and may well be gone.
    if isinstance(request, Tidy):
        return
    target = snapshot.by_uid.get(request.target.uid)
    only_outline = isinstance(target, Volume) and target.object_deleted and not isinstance(request, Restore)
    if target is None or only_outline or str(target.ref) != str(request.target):
        raise Refusal("object-gone", f"{request.target} is gone, or has been recreated under the same name.")
    namespace = target.claim_namespace if isinstance(target, Volume) else target.namespace
    # Undoing Fleetkeeper's own work stays possible after a namespace is left out.
    if policy.excludes(namespace) and not isinstance(request, Restore | LiftHold):
        raise Refusal("namespace-excluded", f"The cluster's policy excludes the namespace {namespace}.")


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
            "remedy-not-offered",
            f"The remedy {request.remedy} is not offered for {request.target}.",
            *finding.withheld,
        )
    intent = rule.plan(snapshot, policy, now, request)
    if not request.override:
        return intent
    if finding.overridable and (new := [each for each in finding.withheld if each not in request.doubts]):
        raise Refusal(
            "override-too-narrow",
            "The finding has a new doubt that the override does not cover. Read it, and override again if "
            "you still want to.",
            *new,
        )
    notes = (
        f"The reason for the override: {request.override}",
        *(f"Overridden: {d}" for d in request.doubts),
    )
    return intent._replace(
        summary=f"{intent.summary} The proposer has overridden Fleetkeeper's doubts about this.",
        notes=(*notes, *intent.notes),
    )


def _findings(snapshot: Snapshot, policy: Policy, now: datetime, rule: str) -> dict[str, Finding]:
    scans, key = _scans.setdefault(snapshot, {}), (rule, msgspec.json.encode(policy), now)
    if key not in scans:
        scans[key] = {found.object.uid: found for found in scan(snapshot, policy, now, [rule]).findings}
    return scans[key]
