"""Safety rule 7 for pods: the claims that go when a pod does."""

from collections.abc import Collection

from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.plan import Change, Effect
from reconciler.planner.wording import count, listed


def dependents_of(snapshot: Snapshot, pods: Collection[Pod]) -> list[Pod | Workload]:
    """What the garbage collector removes after them, such as a Spark driver's executors."""
    going = {pod.metadata.uid for pod in pods}
    owners = sorted(going)
    found: list[Pod | Workload] = []
    while owners:
        for each in snapshot.dependents(owners.pop()):
            if each.uid not in going and all(owner.uid in going for owner in each.metadata.owner_references):
                going.add(each.uid)
                owners.append(each.uid)
                found.append(each)
    return found


def claims_going_with(snapshot: Snapshot, pods: Collection[Pod]) -> list[Claim]:
    """Those that the pods or their dependents own, that their CloneSet will not reuse, or whose deletion
    only they and terminating pods hold up. A deleted namespace's claims go after its last pod."""
    dependents = dependents_of(snapshot, pods)
    going = {claim.uid: claim for each in dependents for claim in snapshot.claims_owned_by(each.uid)}
    pods = [*pods, *(each for each in dependents if isinstance(each, Pod))]
    removed = {pod.uid for pod in pods}
    for namespace in snapshot.deleting_namespaces.intersection(pod.namespace for pod in pods):
        going |= {claim.uid: claim for claim in snapshot.claims_in(namespace)}
    for pod in pods:
        going |= {claim.uid: claim for claim in snapshot.claims_owned_by(pod.uid)}
        workload = snapshot.workload_of(pod)
        if workload and workload.kind == "CloneSet" and not workload.reuses_claims:
            going |= {claim.uid: claim for claim in instance_claims(snapshot, workload, pod)}
        for claim in snapshot.claims_of(pod):
            # Another plan may be removing a terminating holder at this moment, and would see ours stay.
            if claim.deleting and all(h.uid in removed or h.deleting for h in holders_of(snapshot, claim)):
                going[claim.uid] = claim
    return sorted(going.values(), key=lambda claim: claim.ref)


def instance_claims(snapshot: Snapshot, clone_set: Workload, pod: Pod) -> list[Claim]:
    """The claims that tie a CloneSet to this pod's id, whether or not the pod mounts them."""
    instance = pod.metadata.labels.get(INSTANCE_ID_LABEL, "")
    return [c for c in snapshot.claims_of_instance(pod.namespace, instance) if c.owned_by(clone_set.uid)]


def holders_of(snapshot: Snapshot, claim: Claim) -> list[Pod]:
    """A pod holds up a claim's deletion from the moment it has a node, even after it has finished."""
    return [pod for pod in snapshot.pods_using(claim) if pod.spec.node_name]


def waiting_for(snapshot: Snapshot, claim: Claim) -> list[Pod]:
    return [pod for pod in snapshot.pods_using(claim) if pod.active and not pod.spec.node_name]


def removals(snapshot: Snapshot, pods: Collection[Pod]) -> list[Effect]:
    return [*(Effect(Change.POD_REMOVED, pod.ref) for pod in pods), *removals_after(snapshot, pods)]


def removals_after(snapshot: Snapshot, pods: Collection[Pod]) -> list[Effect]:
    following = (each for each in dependents_of(snapshot, pods) if isinstance(each, Pod))
    return [Effect(Change.POD_REMOVED, pod.ref) for pod in following]


def fate_of(claims: list[Claim]) -> str:
    """A sentence to follow another, or nothing."""
    if not claims:
        return ""
    names = listed(claim.name for claim in claims)
    size = format_bytes(sum(claim.size for claim in claims))
    return f" That deletes {count(len(claims), 'claim')} ({names}), whose {size} is kept in quarantine."
