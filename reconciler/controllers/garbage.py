"""Predicts what is deleted along with a pod: what it owns, and Terminating PVCs that were waiting for it."""

from collections.abc import Collection, Container, Iterator

from reconciler.controllers.forecast import Forecast, Member
from reconciler.model import kinds
from reconciler.model.meta import Object, Owner
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload


def dependents_of(snapshot: Snapshot, pods: Collection[Pod]) -> list[Object]:
    """Return what the garbage collector deletes after these pods, such as a Spark driver's executors."""
    going = {pod.metadata.uid for pod in pods}
    owners = sorted(going)
    found: list[Object] = []
    while owners:
        for each in snapshot.dependents(owners.pop()):
            if each.uid not in going and all(owner.uid in going for owner in each.metadata.owner_references):
                going.add(each.uid)
                owners.append(each.uid)
                found.append(each)
    return found


def claims_going_with(snapshot: Snapshot, pods: Collection[Pod]) -> list[Claim]:
    """Return the PVCs that are deleted if these pods are. A PVC is included if:

    - only these pods, or objects that go with them, own it;
    - it belongs to one of them in a CloneSet that does not reuse PVCs;
    - it is Terminating, and waits only for these pods and for other terminating pods; or
    - its namespace is being deleted, since such a namespace's PVCs go after its last pod.
    """
    dependents = dependents_of(snapshot, pods)
    removed = {each.uid for each in (*pods, *dependents)}
    owned = (claim for uid in removed for claim in snapshot.claims_owned_by(uid))
    going = {claim.uid: claim for claim in owned if _has_no_other_owner(snapshot, claim, removed)}
    pods = [*pods, *(each for each in dependents if isinstance(each, Pod))]
    for namespace in snapshot.deleting_namespaces.intersection(pod.namespace for pod in pods):
        going |= {claim.uid: claim for claim in snapshot.claims_in(namespace)}
    for pod in pods:
        workload = snapshot.workload_of(pod)
        if workload and workload.kind == "CloneSet" and not workload.reuses_claims:
            going |= {claim.uid: claim for claim in instance_claims(snapshot, workload, pod)}
        for claim in snapshot.claims_of(pod):
            # Terminating pods count as gone. Another plan may be removing one right now, and each plan would
            # otherwise expect the other's pod to keep the PVC.
            if claim.deleting and all(h.uid in removed or h.deleting for h in holders_of(snapshot, claim)):
                going[claim.uid] = claim
    return sorted(going.values(), key=lambda claim: claim.ref)


def _has_no_other_owner(snapshot: Snapshot, claim: Claim, going: set[str]) -> bool:
    others = (owner for owner in claim.metadata.owner_references if owner.uid not in going)
    return all(is_gone(snapshot, claim.namespace, owner) for owner in others)


def is_gone(snapshot: Snapshot, namespace: str, owner: Owner) -> bool:
    """Return whether the owner is known to be gone: its kind was read in full, and it was not found."""
    kind = kinds.kind_of(owner.api_version, owner.kind)
    return owner.uid not in snapshot.by_uid and kind is not None and not snapshot.gaps([kind], namespace)


def instance_claims(snapshot: Snapshot, clone_set: Workload, pod: Pod) -> list[Claim]:
    """Return the CloneSet's PVCs that have this pod's instance ID, whether or not the pod mounts them."""
    instance = pod.metadata.labels.get(INSTANCE_ID_LABEL, "")
    return [c for c in snapshot.claims_of_instance(pod.namespace, instance) if c.owned_by(clone_set.uid)]


def holders_of(snapshot: Snapshot, claim: Claim) -> list[Pod]:
    """Return the pods that block the PVC's deletion: those that use it and have a node, even if finished."""
    return [pod for pod in snapshot.pods_using(claim) if pod.spec.node_name]


def waiting_for(snapshot: Snapshot, claim: Claim) -> list[Pod]:
    return [pod for pod in snapshot.pods_using(claim) if pod.active and not pod.spec.node_name]


def doomed_with(snapshot: Snapshot, forecast: Forecast, member: Member) -> list[Claim]:
    """Return the PVCs that are deleted with one pod of a forecast.

    These are the PVCs that its controller deletes, that only the pod owns, that are Terminating and wait only
    for the pod, or that go with an object which the pod owns.
    """
    pod = member.pod
    doomed = {claim.metadata.name: claim for claim in forecast.deletes_with(pod)}
    for claim in snapshot.claims_owned_by(pod.metadata.uid):
        if _has_no_other_owner(snapshot, claim, {pod.metadata.uid}):
            doomed[claim.metadata.name] = claim
    for claim in other_claims(snapshot, pod, doomed):
        if claim.deleting and holders_of(snapshot, claim) == [pod]:
            doomed[claim.metadata.name] = claim
    if snapshot.dependents(pod.metadata.uid):
        doomed |= {claim.name: claim for claim in claims_going_with(snapshot, [pod])}
    return list(doomed.values())


def other_claims(snapshot: Snapshot, pod: Pod, known: Container[str]) -> Iterator[Claim]:
    for volume in pod.spec.volumes or ():
        source = volume.persistent_volume_claim
        if source and source.claim_name not in known:
            claim = snapshot.claims.get((pod.namespace, source.claim_name))
            if claim:
                yield claim
