"""Finds the replicas whose local PVs are on a dead node, and builds the steps that start them elsewhere."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.controllers.forecast import is_hooked
from reconciler.controllers.garbage import claims_going_with
from reconciler.controllers.ordinals import ordinal_of
from reconciler.model.meta import Ref
from reconciler.model.node import Node
from reconciler.model.phrases import listed, titled
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.claims.wanted import foreign_finalizers, volume_obstacles
from reconciler.planner.remedies.release import Release, release_of
from reconciler.steps import AwaitReplacement, ReleaseReplica, Step


@dataclass(frozen=True)
class Replica:
    workload: Workload
    name: str
    # The replica's pod, on the dead node or waiting for it. None if it has not been created yet.
    pod: Pod | None
    # The replica's PVCs on unreachable disks. If any of them were left, the pod would stay Pending.
    claims: tuple[Claim, ...]
    # Why the replica cannot be replaced. Empty if it can.
    obstacles: tuple[str, ...]

    @property
    def spare(self) -> bool:
        """Return whether these are PVCs without a pod, which the CloneSet would give to its next pod."""
        return self.pod is None and self.workload.kind == "CloneSet"

    def __str__(self) -> str:
        return f"{self.workload.namespace}/{self.name}"


class LocalReplicas:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot, self._policy = snapshot, policy
        self._placements, self._use = Placements(snapshot, policy), ClaimUse(snapshot)
        self._claims: dict[str, list[Claim]] = {}
        for volume in snapshot.all(Volume):
            placement = self._placements.of(volume)
            if placement and not placement.reachable and (claim := snapshot.claim_of(volume)):
                for node in placement.nodes:
                    self._claims.setdefault(node.name, []).append(claim)

    def on(self, node: Node, evicted: list[Pod]) -> list[Replica]:
        """Return the replicas that the node's disks block, in the order of replacement.

        A PVC that is deleted with its evicted pod blocks nothing, and is left out.
        """
        snapshot = self._snapshot
        settled = {claim.uid for claim in claims_going_with(snapshot, evicted)}
        leaving = {pod.uid for pod in evicted}
        replicas = []
        for claim in sorted(self._claims.get(node.name, []), key=lambda claim: claim.ref):
            if claim.uid in settled or self._policy.excludes(claim.namespace):
                continue
            release = release_of(snapshot, self._placements, self._use, claim)
            release = release or self._as_spare(node, claim)
            if release is None:
                continue
            workload = release.workload
            pod = next((pod for pod in snapshot.pods_using(claim) if pod.owned_by(workload.uid)), None)
            # Include PVCs that the pod template names for every pod. The set would not recreate those, so
            # they become obstacles.
            shared = self._claims_among(node, pod.spec.named_claims if pod else (), claim.namespace)
            claims = tuple({each.uid: each for each in (*release.claims, *shared)}.values())
            name = pod.name if pod else f"{workload.name}-{claim.name.rpartition('-')[2]}"
            obstacles = (
                *self._of_pod(workload, pod, leaving),
                *(text for each in claims for text in self._of_claim(node, workload, pod, each)),
            )
            settled |= {each.uid for each in claims}
            replicas.append(Replica(workload, name, pod, claims, obstacles))
        # Spare PVCs matter only if their set is about to create a pod.
        replaced = {each.workload.uid for each in replicas if not (each.spare or each.obstacles)}
        replicas = [each for each in replicas if not each.spare or each.workload.uid in replaced]
        return sorted(replicas, key=lambda r: (r.workload.ref, not r.spare, ordinal_of(r.name) or 0, r.name))

    def _as_spare(self, node: Node, claim: Claim) -> Release[Workload] | None:
        workload = self._snapshot.workload_of(claim)
        if not (workload and workload.reuses_claims and workload.replicas) or workload.deleting:
            return None
        here = [each for each in self._claims[node.name] if each.owned_by(workload.uid)]
        instance = claim.name.rpartition("-")[2]
        return Release(workload, None, tuple(c for c in here if c.name.rpartition("-")[2] == instance))

    def _claims_among(self, node: Node, names: tuple[str, ...], namespace: str) -> list[Claim]:
        return [c for c in self._claims[node.name] if c.namespace == namespace and c.name in names]

    def _of_pod(self, workload: Workload, pod: Pod | None, leaving: set[str]) -> Iterator[str]:
        if not workload.caught_up:
            yield f"{titled(workload)} has changes that its controller has not seen yet."
        if pod is None:
            return
        if pod.metadata.finalizers:
            yield (
                f"The finalizer {pod.metadata.finalizers[0]} would keep the replica's pod from being "
                "replaced."
            )
        if is_hooked(workload, pod):
            yield f"Deleting the replica's pod would skip the preDelete hook of {titled(workload)}."
        if pod.spec.node_name and pod.uid not in leaving:
            yield f"The out-of-service taint does not remove the replica's pod from {pod.spec.node_name}."

    def _of_claim(self, node: Node, workload: Workload, pod: Pod | None, claim: Claim) -> Iterator[str]:
        volume = self._snapshot.volumes[claim.spec.volume_name]
        yield from marks.keep_marks(claim) + volume_obstacles(volume) + foreign_finalizers(claim)
        if workload not in self._use.sets_naming(claim.namespace, claim.name):
            yield f"The replica also needs the PVC {claim.name}, which nothing would recreate."
        placement = self._placements.of(volume)
        others = [each for each in placement.nodes if each is not node] if placement else []
        if not (placement and placement.decidable) or not all(each.out_of_service for each in others):
            yield f"Another node may have the disk of PV {volume.name}."
        if claim.deleting:
            yield f"PVC {claim.name} is already being deleted."
        if users := [user.name for user in self._snapshot.pods_using(claim) if user is not pod]:
            yield f"Other pods name PVC {claim.name} too: {listed(users)}."


def replacing(snapshot: Snapshot, node: Node, replicas: list[Replica], *, recheck: bool) -> list[Step]:
    """Return the steps that release each replaceable replica, and then wait for the new pods.

    All are released before any is awaited, because a replica may not become Ready until its peers run.
    """
    free = [replica for replica in replicas if not replica.obstacles]
    steps: list[Step] = [
        ReleaseReplica(
            target=replica.workload.ref,
            node=node.ref,
            name=replica.name,
            pod=replica.pod.ref if replica.pod else None,
            claims=tuple(claim.ref for claim in replica.claims),
            volumes=tuple(snapshot.volumes[claim.spec.volume_name].ref for claim in replica.claims),
            recheck=recheck and replica is free[0],
        )
        for replica in free
    ]
    awaited: Counter[str] = Counter()
    for replica in free:
        workload = replica.workload
        surplus = workload.kind == "CloneSet" and awaited[workload.uid] >= _new_pod_count(
            snapshot, workload, replicas
        )
        if not (replica.spare or surplus or _blocked_by(replica, replicas)):
            steps.append(
                AwaitReplacement(
                    target=workload.ref,
                    pod=replica.pod.ref if replica.pod else Ref("Pod", workload.namespace, replica.name, ""),
                    ready_without=replica.claims[0].ref,
                    after=awaited[workload.uid] if workload.kind == "CloneSet" else 0,
                )
            )
            awaited[workload.uid] += 1
    return steps


def _new_pod_count(snapshot: Snapshot, clone_set: Workload, replicas: list[Replica]) -> int:
    """Return how many new pods the CloneSet will create.

    That may be fewer than are released: it may have replaced a Terminating pod already, or been scaled down.
    """
    replaced = {replica.pod.uid for replica in replicas if replica.pod and not replica.obstacles}
    staying = [pod for pod in snapshot.pods_of(clone_set.uid) if pod.active and pod.uid not in replaced]
    return (clone_set.replicas or 0) - len(staying)


def _blocked_by(replica: Replica, replicas: list[Replica]) -> list[str]:
    """Return the unreplaceable replicas that an OrderedReady set must start before this one."""
    if not replica.workload.ordered:
        return []
    earlier = replicas[: replicas.index(replica)]
    return [other.name for other in earlier if other.obstacles and other.workload is replica.workload]


def notes_on(replicas: list[Replica]) -> Iterator[str]:
    if any(not replica.obstacles for replica in replicas):
        yield "Each application must rebuild a replaced replica's data from its peers or a backup."
    for replica in replicas:
        if replica.obstacles:
            yield f"{replica} is not replaced. {' '.join(replica.obstacles)}"
        elif replica.spare:
            yield (
                f"{replica} has no pod, but a replacement could be given its PVCs, so those PVCs are "
                "deleted too."
            )
        elif earlier := _blocked_by(replica, replicas):
            yield f"{replica} starts only after {listed(earlier)}, so the plan does not wait for it."
