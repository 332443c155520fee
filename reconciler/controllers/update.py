"""Predicts what a controller does with a workload's new spec: how it scales, and how it updates the pods."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers import deployment, replicaset, statefulset
from reconciler.controllers.cloneset import outlook
from reconciler.controllers.cloneset.method import Method, method_between, revision_of
from reconciler.controllers.forecast import Forecast, member_of, own_pods, short_hash
from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model.manifest import Json, dict_at
from reconciler.model.meta import Object
from reconciler.model.pod import INSTANCE_ID_LABEL, REVISION_LABEL
from reconciler.model.revision import Revision, revision_for
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload

_NEXT_REVISION = "next"


@dataclass(frozen=True)
class Spec:
    """A workload with the fields that `Workload` leaves out. The template is normalized for comparison."""

    workload: Workload
    template: Json = field(repr=False)
    pod_policy: str


@dataclass(frozen=True)
class Update:
    old: Spec
    new: Spec
    # Returns the pod template of a ControllerRevision or a ReplicaSet, or None if it was not read.
    template_of: Callable[[Object], Json | None]


def forecast(snapshot: Snapshot, update: Update, now: datetime) -> Forecast:
    workload = update.new.workload
    replicas = workload.replicas or 0
    match workload.kind:
        case "CloneSet":
            revisions = _Revisions(snapshot, update)
            return outlook.forecast(snapshot, revisions.workload, replicas, now, method_of=revisions.method)
        case "StatefulSet":
            return _stateful_set(snapshot, _Revisions(snapshot, update), update.new.pod_policy, now)
        case "Deployment":
            return _deployment(snapshot, update, now)
        case "ReplicaSet":
            return replicaset.forecast(snapshot, workload, replicas, now, any_time=True)
    return _daemon_set(snapshot, update, now)


def spare_claims_lost(snapshot: Snapshot, update: Update) -> list[Claim]:
    """Return the PVCs without a pod that a CloneSet deletes if the update turns PVC reuse off."""
    workload = update.new.workload
    if not update.old.workload.reuses_claims or workload.reuses_claims:
        return []
    in_use = {
        pod.metadata.labels.get(INSTANCE_ID_LABEL) for pod in snapshot.pods_of(workload.uid) if pod.active
    }
    owned = snapshot.claims_owned_by(workload.uid)
    return [claim for claim in owned if claim.metadata.labels.get(INSTANCE_ID_LABEL) not in in_use]


class _Revisions:
    """The pod templates that the pods run.

    A revision equal to the new template is reused, as in a rollback.
    """

    def __init__(self, snapshot: Snapshot, update: Update) -> None:
        self._update = update
        old, new = update.old.workload, update.new.workload
        current = short_hash(old.status.update_revision)
        self._templates = {current: update.old.template} if old.caught_up else {}
        labels = (pod.metadata.labels.get(REVISION_LABEL, "") for pod in snapshot.pods_of(old.uid))
        for digest in sorted(set(map(short_hash, labels)) - self._templates.keys()):
            revision = revision_of(snapshot, old, digest)
            if revision and (template := update.template_of(revision)):
                self._templates[digest] = template
        same = (digest for digest, template in self._templates.items() if template == update.new.template)
        newest = next(same, _NEXT_REVISION)
        name = old.status.update_revision if newest == current else f"{old.name}-{newest}"
        self.workload = replace(new, status=replace(new.status, update_revision=name))

    def method(self, digest: str) -> Method:
        old, new = self._update.old, self._update.new
        template = self._templates.get(digest)
        before = None if template is None else _revision(template, old.workload)
        return method_between(new.pod_policy, before, _revision(new.template, new.workload))


def _revision(template: Json, workload: Workload) -> Revision:
    return revision_for(dict_at(template, "spec"), claims_hash=repr(workload.claim_specs))


def _stateful_set(snapshot: Snapshot, revisions: _Revisions, pod_policy: str, now: datetime) -> Forecast:
    workload = revisions.workload
    result = statefulset.forecast(snapshot, workload, workload.replicas or 0, now)
    if workload.paused or pod_policy == "OnDelete":
        return result
    first = workload.start_ordinal + int(workload.partition)
    methods = {digest: revisions.method(digest) for digest in {member.revision for member in result.members}}
    for member in result.having("kept"):
        if not member.updated and (ordinal_of(member.name) or 0) >= first:
            member.decide("recreated" if methods[member.revision].recreates else "updated", "")
    # An update keeps the PVCs from the set's templates.
    when_scaled = result.deletes_with
    result.deletes_with = lambda pod: [] if wants(workload, pod.name) else when_scaled(pod)
    return result


def _deployment(snapshot: Snapshot, update: Update, now: datetime) -> Forecast:
    workload = update.new.workload
    # `deployment.forecast` detects a change of size by comparing with the workload's own replicas.
    resized = replace(workload, replicas=update.old.workload.replicas)
    result = deployment.forecast(snapshot, resized, workload.replicas or 0, now, any_time=True)
    if workload.paused:
        return result
    sets = replicaset.replica_sets_of(snapshot, workload.uid)
    in_use = (each for each in sets if snapshot.pods_of(each.uid))
    current = {each.uid for each in in_use if update.template_of(each) == update.new.template}
    for member in result.members:
        outdated = not any(member.pod.owned_by(uid) for uid in current)
        if outdated and member.fate == "kept":
            member.fate = "recreated"
        elif not outdated and member.fate == "recreated":
            member.fate, member.uncertain = "kept", (workload.replicas or 0) < len(result.members)
    return result


def _daemon_set(snapshot: Snapshot, update: Update, now: datetime) -> Forecast:
    old, new = update.old, update.new
    members = [member_of(pod, new.workload, now) for pod in own_pods(snapshot, new.workload) if pod.active]
    if new.pod_policy != "OnDelete" and (old.template != new.template or old.pod_policy == "OnDelete"):
        for member in members:
            member.fate = "recreated"
    return Forecast(members)
