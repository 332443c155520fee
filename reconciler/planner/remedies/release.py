"""The `release` remedy: free a replica from the local volumes that tie it to a lost node."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from reconciler.controllers.forecast import is_hooked
from reconciler.controllers.garbage import claims_going_with, waiting_for
from reconciler.controllers.ordinals import ordinal_of
from reconciler.model.meta import Ref
from reconciler.model.phrases import listed, titled
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.claims.wanted import foreign_finalizers, volume_obstacles
from reconciler.planner.effects import (
    deletions,
    fate_of,
    removals_after,
)
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.steps import AwaitReplacement, DeleteClaim, DeletePod, Step


@dataclass(frozen=True)
class Release:
    workload: Workload
    # The replica's pod, which waits for a node. A StatefulSet may not have made it yet.
    pod: Pod | None
    # The claim asked for, then the replica's others on unreachable disks: any one left keeps it Pending.
    claims: tuple[Claim, ...]


def release_of(snapshot: Snapshot, placements: Placements, use: ClaimUse, claim: Claim) -> Release | None:
    """None if no controller would make the claim again."""
    suffix = claim.name.rpartition("-")[2]
    clone_sets = (w for w in use.sets_naming(claim.namespace, claim.name) if w.kind == "CloneSet")
    workload = use.wanting(claim.namespace, claim.name) or next(
        (w for w in clone_sets if claim.owned_by(w.uid) and snapshot.pods_using(claim)), None
    )
    if workload is None or workload.deleting or not workload.replicas:
        return None
    pod = next((pod for pod in waiting_for(snapshot, claim) if pod.owned_by(workload.uid)), None)
    names = {f"{template}-{workload.name}-{suffix}" for template in workload.claim_templates}
    others = []
    for name in sorted(names.union(pod.claim_names if pod else ()) - {claim.name}):
        other = snapshot.claims.get((claim.namespace, name))
        volume = snapshot.volume_of(other) if other else None
        placement = placements.of(volume) if volume else None
        if other and placement and not placement.reachable:
            others.append(other)
    return Release(workload, pod, (claim, *others))


def obstacles(
    snapshot: Snapshot, policy: Policy, now: datetime, placements: Placements, use: ClaimUse, release: Release
) -> Iterator[str]:
    workload, pod = release.workload, release.pod
    if not workload.caught_up:
        yield f"{titled(workload)} has changes that its controller has not seen yet."
    if pod and pod.metadata.finalizers:
        yield f"The finalizer {pod.metadata.finalizers[0]} would keep pod {pod.name} from being replaced."
    if pod and is_hooked(workload, pod):
        yield f"Deleting pod {pod.name} would skip the preDelete hook of {titled(workload)}."
    for claim in release.claims:
        volume = snapshot.volumes[claim.spec.volume_name]
        placement = placements.of(volume)
        yield from marks.keep_marks(claim) + volume_obstacles(volume) + foreign_finalizers(claim)
        if workload not in use.sets_naming(claim.namespace, claim.name):
            yield f"The pod also needs the lost PVC {claim.name}, which nothing would make again."
        if not (placement and placement.lost) or volume.age_seconds(now) < policy.min_age_seconds:
            yield f"The replica also needs PV {volume.name}, which is not known to be lost."
        if claim.deleting:
            yield f"PVC {claim.name} is already being deleted."
        for user in snapshot.pods_using(claim):
            if user.spec.node_name:
                yield f"Pod {user.name} still uses PVC {claim.name}, and must go first."
            elif user is not pod:
                yield f"Pod {user.name} names PVC {claim.name} too."


def claims_deleted_by(snapshot: Snapshot, release: Release) -> list[Claim]:
    with_pod = claims_going_with(snapshot, [release.pod] if release.pod else [])
    return [*release.claims, *(claim for claim in with_pod if claim not in release.claims)]


def plan_release(snapshot: Snapshot, release: Release) -> Intent:
    workload, pod, first = release.workload, release.pod, release.claims[0]
    going = claims_deleted_by(snapshot, release)
    # Stopping between these would leave a pod that waits for a claim that nothing makes.
    steps: list[Step] = [
        DeleteClaim(
            target=claim.ref,
            volume=snapshot.volumes[claim.spec.volume_name].ref,
            waiting_pods=(pod.ref,) if pod else (),
            recheck=claim is first,
            joined=claim is not first,
        )
        for claim in release.claims
    ]
    if pod:
        steps.append(DeletePod(target=pod.ref, because="unscheduled", joined=True))
    replica = pod.ref if pod else Ref("Pod", first.namespace, f"{workload.name}-{ordinal_of(first.name)}", "")
    # With the workload as a step's target, no two of its replicas are released at once.
    steps.append(AwaitReplacement(target=workload.ref, pod=replica, ready_without=first.ref))
    replaced = [Effect(Change.POD_REPLACED, pod.ref), *removals_after(snapshot, [pod])] if pod else []
    return Intent(
        f"Lets {titled(workload)} replace {replica.name} elsewhere, with empty storage.{fate_of(going)}",
        steps,
        (*deletions(snapshot, going), *replaced),
        tuple(_notes(snapshot, workload, ordinal_of(first.name) or 0)),
        warnings=tuple(without_peers(snapshot, [workload])),
    )


def without_peers(snapshot: Snapshot, workloads: Iterable[Workload]) -> Iterator[str]:
    """Warns of each set that is to get an empty replica. A pod on a dead node may still say Ready."""
    for workload in {each.uid: each for each in workloads}.values():
        nodes = (
            snapshot.nodes.get(pod.spec.node_name) for pod in snapshot.pods_of(workload.uid) if pod.ready
        )
        if not any(node and node.ready for node in nodes):
            yield (
                f"{titled(workload)} in {workload.namespace} has no Ready pod on another node, so it may "
                "have no peer to rebuild from."
            )


def _notes(snapshot: Snapshot, workload: Workload, ordinal: int) -> Iterator[str]:
    yield "The application must rebuild this replica's data from its peers or a backup."
    unready = (pod.name for pod in snapshot.pods_of(workload.uid) if not pod.ready)
    if workload.ordered and (earlier := [name for name in unready if (ordinal_of(name) or 0) < ordinal]):
        yield f"The set starts its pods in order, so this waits for {listed(earlier)}. Mend those first."
