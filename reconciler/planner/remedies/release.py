"""Plans the `release` remedy, which frees a replica from the local PVs that tie it to a lost node.

For example, pod db-1 stays Pending because data-db-1 is on the disk of a node that is gone. The plan deletes
the PVC and then the pod. The StatefulSet recreates both on another node, with empty storage, and the old PV
goes into quarantine in case the machine comes back.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from reconciler.controllers.forecast import is_hooked
from reconciler.controllers.garbage import claims_going_with, waiting_for
from reconciler.controllers.ordinals import ordinal_of
from reconciler.model.custom import CustomResource
from reconciler.model.meta import Ref
from reconciler.model.phrases import listed, titled
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks, runs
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

Maker = TypeVar("Maker", bound=Workload | CustomResource, covariant=True)


@dataclass(frozen=True)
class Release(Generic[Maker]):
    # The controller of the replica's pod.
    workload: Maker
    # The replica's unscheduled pod. None if a StatefulSet has not created it yet.
    pod: Pod | None
    # The PVC that was asked for, then the replica's other PVCs on unreachable disks. If any of them were
    # left, the pod would stay Pending.
    claims: tuple[Claim, ...]
    # The operator's resource that should recreate the PVCs, if no set does.
    operator: CustomResource | None = None


AnyRelease = Release[Workload | CustomResource]


def release_of(
    snapshot: Snapshot, placements: Placements, use: ClaimUse, claim: Claim
) -> Release[Workload] | None:
    """Return the release of a set's replica, or None if no set would make the PVC again."""
    suffix = claim.name.rpartition("-")[2]
    clone_sets = (w for w in use.sets_naming(claim.namespace, claim.name) if w.kind == "CloneSet")
    workload = use.wanting(claim.namespace, claim.name) or next(
        (w for w in clone_sets if claim.owned_by(w.uid) and snapshot.pods_using(claim)), None
    )
    if workload is None or workload.deleting or not workload.replicas:
        return None
    pod = next((pod for pod in waiting_for(snapshot, claim) if pod.owned_by(workload.uid)), None)
    names = {f"{template}-{workload.name}-{suffix}" for template in workload.claim_templates}
    names.update(pod.claim_names if pod else ())
    return Release(workload, pod, _unreachable(snapshot, placements, claim, names))


def any_release_of(
    snapshot: Snapshot, placements: Placements, use: ClaimUse, claim: Claim
) -> AnyRelease | None:
    """Return the release of a set's replica or, failing that, of a waiting pod that an operator runs."""
    if release := release_of(snapshot, placements, use, claim):
        return release
    for pod in waiting_for(snapshot, claim):
        maker = snapshot.by_uid.get(pod.controller.uid) if pod.controller else None
        operator = _operator_of(snapshot, pod, claim)
        if operator and isinstance(maker, Workload | CustomResource) and maker.replicas != 0:
            return Release(
                maker, pod, _unreachable(snapshot, placements, claim, {*pod.claim_names}), operator
            )
    return None


def _operator_of(snapshot: Snapshot, pod: Pod, claim: Claim) -> CustomResource | None:
    """Return the running custom resource that controls the pod and also created the PVC, or None.

    Either that resource owns the PVC, or the PVC has no owner and the same operator has labelled both the PVC
    and the pod. A PVC that a person or a GitOps tool created meets neither test, and might never be
    recreated.
    """
    above = [snapshot.by_uid.get(owner.uid) for owner in runs.owners_above(snapshot, pod)]
    if any(each and (each.deleting or runs.is_run(each.ref.kind)) for each in above):
        return None
    resources = [each for each in above if isinstance(each, CustomResource) and not each.finished]
    if claim.metadata.owner_references:
        return next((each for each in resources if claim.owned_by(each.uid)), None)
    labelled = set(marks.operator_marks(claim)) & set(marks.operator_marks(pod))
    return resources[-1] if resources and labelled else None


def _unreachable(
    snapshot: Snapshot, placements: Placements, claim: Claim, names: set[str]
) -> tuple[Claim, ...]:
    """Return the PVC, and then those of the named ones whose disks are out of reach too."""
    others = []
    for name in sorted(names - {claim.name}):
        other = snapshot.claims.get((claim.namespace, name))
        volume = snapshot.volume_of(other) if other else None
        placement = placements.of(volume) if volume else None
        if other and placement and not placement.reachable:
            others.append(other)
    return (claim, *others)


def obstacles(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    placements: Placements,
    use: ClaimUse,
    release: AnyRelease,
) -> Iterator[str]:
    workload, pod = release.workload, release.pod
    if isinstance(workload, Workload) and not workload.caught_up:
        yield f"{titled(workload)} has changes that its controller has not seen yet."
    if pod and pod.metadata.finalizers:
        yield f"The finalizer {pod.metadata.finalizers[0]} would keep pod {pod.name} from being replaced."
    if pod and isinstance(workload, Workload) and is_hooked(workload, pod):
        yield f"Deleting pod {pod.name} would skip the preDelete hook of {titled(workload)}."
    for claim in release.claims:
        volume = snapshot.volumes[claim.spec.volume_name]
        placement = placements.of(volume)
        yield from marks.keep_marks(claim) + volume_obstacles(volume) + foreign_finalizers(claim)
        by_operator = release.operator and pod and _operator_of(snapshot, pod, claim)
        if not by_operator and workload not in use.sets_naming(claim.namespace, claim.name):
            yield f"The pod also needs the lost PVC {claim.name}, which nothing would recreate."
        if not (placement and placement.lost) or volume.age_seconds(now) < policy.min_age_seconds:
            yield f"The replica also needs PV {volume.name}, which is not known to be lost."
        if claim.deleting:
            yield f"PVC {claim.name} is already being deleted."
        for user in snapshot.pods_using(claim):
            if user.spec.node_name:
                yield f"Pod {user.name} still uses PVC {claim.name}, and must be removed first."
            elif user is not pod:
                yield f"Pod {user.name} names PVC {claim.name} too."


def claims_deleted_by(snapshot: Snapshot, release: AnyRelease) -> list[Claim]:
    with_pod = claims_going_with(snapshot, [release.pod] if release.pod else [])
    return [*release.claims, *(claim for claim in with_pod if claim not in release.claims)]


def plan_release(snapshot: Snapshot, release: AnyRelease) -> Intent:
    workload, pod, first = release.workload, release.pod, release.claims[0]
    going = claims_deleted_by(snapshot, release)
    # These steps are joined: stopping between them would leave a pod waiting for a PVC that nothing creates.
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
    # Making the workload a step's target keeps two of its replicas from being released at once.
    steps.append(AwaitReplacement(target=workload.ref, pod=replica, ready_without=first.ref))
    replaced = [Effect(Change.POD_REPLACED, pod.ref), *removals_after(snapshot, [pod])] if pod else []
    return Intent(
        f"Lets {titled(workload)} replace {replica.name} elsewhere, with empty storage.{fate_of(going)}",
        steps,
        (*deletions(snapshot, going), *replaced),
        tuple(_notes(snapshot, workload, ordinal_of(first.name) or 0)),
        warnings=(*without_peers(snapshot, [release.operator or workload]), *_unsure_of(release.operator)),
    )


def _unsure_of(operator: CustomResource | None) -> Iterator[str]:
    if operator:
        yield (
            f"Fleetkeeper cannot see whether the operator of {titled(operator)} recreates a missing PVC. If "
            "not, the replica stays down until you create the PVC."
        )


def without_peers(snapshot: Snapshot, workloads: Iterable[Workload | CustomResource]) -> Iterator[str]:
    """Yield a warning for each workload that has no Ready pod from which an empty replica could rebuild.

    A pod on a dead node may still say Ready, so its node must be Ready too.
    """
    for workload in {each.uid: each for each in workloads}.values():
        nodes = (
            snapshot.nodes.get(pod.spec.node_name) for pod in _pods_below(snapshot, workload) if pod.ready
        )
        if not any(node and node.ready for node in nodes):
            yield (
                f"{titled(workload)} in {workload.namespace} has no Ready pod on another node, so the new "
                "replica may have no peer to rebuild its data from."
            )


def _pods_below(snapshot: Snapshot, top: Workload | CustomResource) -> Iterable[Pod]:
    if isinstance(top, Workload):
        return snapshot.pods_of(top.uid)
    pods = (each for each in snapshot.objects_in(top.namespace) if isinstance(each, Pod))
    return (pod for pod in pods if any(owner.uid == top.uid for owner in runs.owners_above(snapshot, pod)))


def _notes(snapshot: Snapshot, workload: Workload | CustomResource, ordinal: int) -> Iterator[str]:
    yield "The application must rebuild this replica's data from its peers or a backup."
    unready = (pod.name for pod in snapshot.pods_of(workload.uid) if not pod.ready)
    ordered = isinstance(workload, Workload) and workload.ordered
    if ordered and (earlier := [name for name in unready if (ordinal_of(name) or 0) < ordinal]):
        yield (
            f"The set starts its pods in order, so this replica waits for {listed(earlier)}. Fix those pods "
            "first."
        )
