"""Predicts the scale-down of a built-in or Advanced StatefulSet, which removes the highest ordinals first."""

from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers.forecast import Forecast, Member, is_hooked, member_of, own_pods
from reconciler.controllers.ordinals import ordinal_of
from reconciler.model import kinds
from reconciler.model.phrases import listed
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload


def forecast(snapshot: Snapshot, workload: Workload, replicas: int, now: datetime) -> Forecast:
    by_ordinal = {
        ordinal: member_of(pod, workload, now)
        for pod in own_pods(snapshot, workload)
        if (ordinal := ordinal_of(pod.name)) is not None
    }
    workload = as_it_runs(workload, list(by_ordinal))
    kept: list[Member] = []
    condemned: list[Member] = []
    for ordinal, member in sorted(by_ordinal.items()):
        member.ready = member.ready and not member.pod.deleting
        member.available = member.available and member.ready
        if workload.wants_ordinal(ordinal, replicas):
            member.reason = f"The set still wants ordinal {ordinal}."
            kept.append(member)
        else:
            member.reason = f"The set no longer wants ordinal {ordinal}."
            condemned.append(member)

    stall = _kept_pods_block(kept, replicas) if workload.ordered and condemned else ""
    if not stall:
        stall = _remove(workload, condemned, now)
    for member in condemned:
        if member.fate == "kept":
            member.decide("blocked", f"{member.reason} But the controller does not reach it.")
    return Forecast(
        [*kept, *condemned], stall=stall, deletes_with=lambda pod: _doomed(snapshot, workload, pod)
    )


def as_it_runs(workload: Workload, ordinals: list[int]) -> Workload:
    """Return the workload, with a start ordinal of 0 if its pods show that Kruise ignores the spec's.

    Kruise uses a start ordinal only under a feature gate, and only the pods show whether that gate is on.
    """
    if workload.group != kinds.ADVANCED_STATEFUL_SET.group or not workload.start_ordinal:
        return workload
    from_zero, size = replace(workload, start_ordinal=0), workload.replicas or 0
    ignored = workload.caught_up and all(from_zero.wants_ordinal(ordinal, size) for ordinal in ordinals)
    return from_zero if ignored and min(ordinals, default=size) < workload.start_ordinal else workload


def template_claims(snapshot: Snapshot, workload: Workload, pod: Pod) -> list[Claim]:
    found = (snapshot.claims.get((pod.namespace, f"{name}-{pod.name}")) for name in workload.claim_templates)
    return [claim for claim in found if claim and not claim.deleting]


def _doomed(snapshot: Snapshot, workload: Workload, pod: Pod) -> list[Claim]:
    """Return the PVCs that are deleted when the pod is scaled away.

    The controller makes the pod their owner. A PVC that has another owner too is not garbage-collected.
    """
    claims = template_claims(snapshot, workload, pod) if workload.deletes_claims_when_scaled else []
    ours = {workload.uid, pod.uid}
    return [claim for claim in claims if all(owner.uid in ours for owner in claim.metadata.owner_references)]


def _kept_pods_block(kept: list[Member], replicas: int) -> str:
    lead = "An OrderedReady set does not shrink until every pod that stays is available"
    if unavailable := [member.name for member in kept if not member.available]:
        return f"{lead}. Not available: {listed(unavailable)}."
    return f"{lead}, and it has only {len(kept):,} of {replicas:,}." if len(kept) < replicas else ""


def _remove(workload: Workload, condemned: list[Member], now: datetime) -> str:
    """Set the fate of each unwanted pod, highest ordinal first. Return why the controller stops, or ""."""
    advanced = workload.group == kinds.ADVANCED_STATEFUL_SET.group
    # Under OrderedReady, an unavailable pod is removed only if no unwanted pod below it is unhealthy too.
    lowest_unhealthy = next((m for m in condemned if not (m.ready if advanced else m.available)), None)
    held = 0
    for member in reversed(condemned):
        deadline = member.pod.metadata.deletion_timestamp
        if deadline:
            member.decide("removed", f"{member.reason} It is already terminating.")
            if workload.ordered and deadline < now and member is not condemned[0]:
                return f"An OrderedReady set waits for {member.name}, which is past its deletion deadline."
        elif workload.ordered and not member.available and member is not lowest_unhealthy:
            cause = f"{lowest_unhealthy.name} is unhealthy too" if lowest_unhealthy else "it is starting"
            return f"An OrderedReady set does not remove {member.name} while it is unavailable and {cause}."
        # From Kruise 1.7, the controller goes past one pod in a preDelete hook, provided that this is the
        # lowest unhealthy pod.
        elif workload.ordered and held > (lowest_unhealthy is None or lowest_unhealthy.fate == "held"):
            member.decide("later", f"{member.reason} It goes once the preDelete hooks above it are cleared.")
        elif is_hooked(workload, member.pod):
            member.decide("held", f"{member.reason} It waits on its preDelete hook.")
            held += 1
        else:
            member.fate = "removed"
    return ""
