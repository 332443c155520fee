"""The replicas that a dead node's disks hold back, and the steps that start them elsewhere."""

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
    # On the dead node, or waiting for it. A StatefulSet may not have made it yet.
    pod: Pod | None
    # Any one of these that is left keeps it Pending.
    claims: tuple[Claim, ...]
    # Why it stays as it is.
    obstacles: tuple[str, ...]

    @property
    def spare(self) -> bool:
        """PVCs that no pod has, and that a CloneSet would give to a replacement."""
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
        """A PVC that goes with its pod anyway holds nothing back."""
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
            # A PVC that the template names for every pod is not the set's to make again.
            shared = self._claims_among(node, pod.spec.named_claims if pod else (), claim.namespace)
            claims = tuple({each.uid: each for each in (*release.claims, *shared)}.values())
            name = pod.name if pod else f"{workload.name}-{claim.name.rpartition('-')[2]}"
            obstacles = (
                *self._of_pod(workload, pod, leaving),
                *(text for each in claims for text in self._of_claim(node, workload, pod, each)),
            )
            settled |= {each.uid for each in claims}
            replicas.append(Replica(workload, name, pod, claims, obstacles))
        # A spare matters only while its set is to make a pod.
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
            yield f"The finalizer {pod.metadata.finalizers[0]} would keep its pod from being replaced."
        if is_hooked(workload, pod):
            yield f"Deleting its pod would skip the preDelete hook of {titled(workload)}."
        if pod.spec.node_name and pod.uid not in leaving:
            yield f"The out-of-service taint does not remove its pod from {pod.spec.node_name}."

    def _of_claim(self, node: Node, workload: Workload, pod: Pod | None, claim: Claim) -> Iterator[str]:
        volume = self._snapshot.volumes[claim.spec.volume_name]
        yield from marks.keep_marks(claim) + volume_obstacles(volume) + foreign_finalizers(claim)
        if workload not in self._use.sets_naming(claim.namespace, claim.name):
            yield f"It also needs the PVC {claim.name}, which nothing would make again."
        placement = self._placements.of(volume)
        others = [each for each in placement.nodes if each is not node] if placement else []
        if not (placement and placement.decidable) or not all(each.out_of_service for each in others):
            yield f"Another node may have the disk of PV {volume.name}."
        if claim.deleting:
            yield f"PVC {claim.name} is already being deleted."
        if users := [user.name for user in self._snapshot.pods_using(claim) if user is not pod]:
            yield f"Other pods name PVC {claim.name} too: {listed(users)}."


def replacing(snapshot: Snapshot, node: Node, replicas: list[Replica], *, recheck: bool) -> list[Step]:
    """All are let go before any is awaited: one may not get Ready until its peers run."""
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
        surplus = workload.kind == "CloneSet" and awaited[workload.uid] >= _lacks(
            snapshot, workload, replicas
        )
        if not (replica.spare or surplus or _behind(replica, replicas)):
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


def _lacks(snapshot: Snapshot, clone_set: Workload, replicas: list[Replica]) -> int:
    """How many new pods it will make. It may have made up for one that is Terminating, or have shrunk."""
    replaced = {replica.pod.uid for replica in replicas if replica.pod and not replica.obstacles}
    staying = [pod for pod in snapshot.pods_of(clone_set.uid) if pod.active and pod.uid not in replaced]
    return (clone_set.replicas or 0) - len(staying)


def _behind(replica: Replica, replicas: list[Replica]) -> list[str]:
    """The replicas that stay as they are, and that an OrderedReady set must start before this one."""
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
            yield f"{replica} is a spare that a replacement could be given, so its PVCs go too."
        elif earlier := _behind(replica, replicas):
            yield f"{replica} starts only after {listed(earlier)}, so the plan does not wait for it."
