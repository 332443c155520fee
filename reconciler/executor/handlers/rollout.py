"""Handlers for a rollout that keeps its PVCs: pause the CloneSet, and replace its pods by evicting them.

When Kruise recreates a pod for an update, it deletes the pod's PVCs. But if the set reuses PVCs and a pod is
evicted, the replacement gets the same PVCs. In this code, a "hold" is a pause that Fleetkeeper set.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import msgspec

from reconciler import steps
from reconciler.controllers.cloneset.spread import subset_of
from reconciler.controllers.forecast import is_condemned, is_hooked, member_of, on_revision
from reconciler.executor.context import fresh_for
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.handlers.pods import evict
from reconciler.executor.progress import Memo
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Outdated, Waiting
from reconciler.model import kinds
from reconciler.model.meta import Meta, Object, Ref
from reconciler.model.node import Node
from reconciler.model.phrases import count, listed
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.wire.cloneset import pause_fields
from reconciler.model.workload import HOLD_ANNOTATION, Managers, Workload, WorkloadStatus
from reconciler.planner.claims.local_volumes import is_node_local
from reconciler.sources.connection import at_once
from reconciler.sources.errors import ClusterError

# While waiting for pods by name, list the namespace this often, to notice trouble with the other pods.
LIST_WHILE_WAITING_EVERY = timedelta(seconds=30)


def _require_revision(workload: Workload, revision: str) -> None:
    if not workload.caught_up:
        raise Waiting(f"The controller has not caught up with {workload.ref}.")
    if workload.status.update_revision != revision:
        raise Outdated(f"The template of {workload.ref} has changed again.")


def await_revision(workload: Workload, pods: Iterable[Pod], old_pods: int) -> None:
    members = (pod for pod in pods if pod.active and pod.owned_by(workload.uid))
    old = sum(not on_revision(pod, workload.status.update_revision) for pod in members)
    if old > old_pods:
        raise Waiting(f"The rollout has yet to update {count(old - old_pods, 'pod')}.")


def _fingerprint(workload: Workload) -> str:
    """Return a hash of the spec, without the pause or `podsToDelete`, which the controller prunes."""
    blank = {"metadata": Meta(), "status": WorkloadStatus(), "managers": Managers()}
    spec = msgspec.structs.replace(workload, paused=True, pods_to_delete=(), **blank)
    return hashlib.sha256(msgspec.json.encode(spec, order="sorted")).hexdigest()


def may_be_unpaused(target: Ref) -> str:
    return f"{target} may be unpaused, so an update can delete its PVCs."


class SetHold(Handler[steps.SetHold]):
    @property
    def rechecks(self) -> bool:
        # Pausing is safe whatever has changed, so only unpausing needs a recheck.
        return not self.step.held

    def observe(self) -> str | None:
        workload = self.require(self.step.target, Workload).object
        if self.step.held:
            return "Updates are paused." if workload.held else None
        lifted = not workload.paused and HOLD_ANNOTATION not in workload.metadata.annotations
        return "Updates are no longer paused." if lifted else None

    def act(self) -> None:
        self.require_doomed_unmarked()
        live = self.require(self.step.target, Workload)
        if not self.step.held:
            _require_revision(live.object, self.step.revision)
            if live.object.paused and not live.object.held:
                raise Blocked(
                    f"The pause on {self.step.target} is not Fleetkeeper's, so the set stays paused."
                )
        self._set(live, held=self.step.held)

    def put_back(self) -> str | None:
        """Pause the set again if this step unpaused it (safety rule 8).

        Otherwise the set would go on deleting PVCs after a cancel.
        """
        if self.step.held or not self.record.wrote:
            return None
        live = self.client.get(self.step.target, Workload)
        if live is None or live.object.paused:
            return None
        self._set(live, held=True)
        return f"Updates of {self.step.target} are paused again."

    def _set(self, live: Live[Workload], *, held: bool) -> None:
        mark = {HOLD_ANNOTATION: self.context.plan_id if held else None}
        self.client.patch(
            live, {"metadata": {"annotations": mark}, "spec": pause_fields(self.step.target, paused=held)}
        )

    def left_behind(self) -> str | None:
        """Return a sentence on whether the set is paused now.

        This needs a live read: a write may have failed, and anyone may have unpaused the set since.
        """
        if not (self.record.wrote or self.record.state == "done"):
            return None
        try:
            live = self.client.get(self.step.target, Workload)
        except ClusterError:
            return may_be_unpaused(self.step.target)
        if live is None:
            return None
        if live.object.held:
            return f"{self.step.target} stays paused. To unpause it, approve a separate plan."
        if live.object.paused:
            return f"Someone else has paused {self.step.target}. If they unpause it, updates go ahead."
        return f"{self.step.target} is not paused, so an update can delete its PVCs."


class AwaitUpdate(Handler[steps.AwaitUpdate]):
    deadline_seconds = 1800
    interruptible = True

    def observe(self) -> str | None:
        workload = self.require(self.step.target, Workload).object
        pods = [pod for pod in self.pods_in(workload.namespace) if pod.active and pod.owned_by(workload.uid)]
        # Check this before any wait, since the controller acts before it updates its status.
        self._require_claims_kept(workload, pods)
        _require_revision(workload, self.step.revision)
        await_revision(workload, pods, self.step.old_pods)
        if not self.step.ready:
            return "The pods are on the new revision."
        members = (member_of(pod, workload, self.now) for pod in pods)
        if sum(member.ready or not member.updated for member in members) < (workload.replicas or 0):
            # The message has no count. Crash-looping pods would keep changing it, which resets the deadline.
            raise Waiting("The update has gone through, but some of its pods are not ready.")
        return "The updated pods are ready."

    def _require_claims_kept(self, workload: Workload, pods: list[Pod]) -> None:
        """Raise Blocked if the set is losing a PVC that the update was predicted to keep.

        Kruise's feature gates cannot be read, so it may recreate pods that were expected to update in place.
        """
        if not self.step.kept_claims:
            return
        claims = self.client.list(kinds.CLAIM, Claim, workload.namespace)
        living = {claim.uid for claim in claims if not claim.deleting}
        doomed = {name for pod in pods if is_condemned(workload, pod) for name in pod.claim_names}
        if lost := [ref for ref in self.step.kept_claims if ref.uid not in living or ref.name in doomed]:
            raise Blocked(
                f"The update was predicted to keep every PVC, but the set is losing {listed(lost)}, as it "
                "does when Kruise recreates pods. A pause saves only pods not yet marked for deletion."
            )


class _Checked(Memo):
    # The set's fingerprint when the plan was checked.
    spec: str = ""
    # By name, the WorkloadSpread subset of each evicted pod that had one.
    subsets: dict[str, str] = {}
    # Set once every pod is evicted: the UIDs of the evicted pods that are not back yet, and when the pods
    # were last listed.
    awaited: list[str] = []
    listed_at: datetime | None = None


class ReplacePods(Handler[steps.ReplacePods]):
    """Evicts the old pods within maxUnavailable, and waits for each to return on the same PVCs.

    One list of the namespace serves several evictions, each of which reads its own pod and PVCs again. After
    the last eviction, the handler follows the pods by name, and lists again when all are back.

    In a large namespace the list is brought up to date by a watch, so a batch costs the same in a set of any
    size. That takes a second or two, so even the first eviction afterwards reads its objects again. If they
    have changed, a real list follows.
    """

    memo = Remembers(_Checked)
    deadline_seconds = 1800
    interruptible = True
    # Until when the last list may be reused. Set only while nothing but this step's own evictions is known to
    # have happened since.
    _fresh_until: datetime | None = None
    # Whether the last list was brought up to date by a watch, and whether the next must be a real list.
    _watched = False
    _must_list = False

    def prepare(self, snapshot: Snapshot) -> None:
        self.memo.spec = _fingerprint(snapshot.workloads[self.step.target.uid])

    def observe(self) -> str | None:
        started = self.context.clock()
        if self._fresh_until and started < self._fresh_until and self._choose_next():
            return None
        if self.memo.listed_at and started - self.memo.listed_at < LIST_WHILE_WAITING_EVERY:
            self._wait_by_name()
        self.memo.awaited, self.memo.listed_at = [], None
        self._read_namespace()
        self._workload = self._held_workload()
        self._fresh_until = self.context.clock() + fresh_for(len(self._claims) + len(self._pods))
        self._evicted: set[str] = set()

        by_uid = {pod.uid: pod for pod in self._pods}
        self._by_name = {pod.name: pod for pod in self._pods}
        self._short = sum(pod.active for pod in self._pods) < (self._workload.replicas or 0)
        self._old = [p for entry in self.step.pods if (p := by_uid.get(entry.pod.uid)) and not p.deleting]
        waits = [(entry, wait) for entry in self.step.pods if (wait := self._awaited(entry, by_uid))]
        self._available_uids = {pod.uid for pod in self._pods if self._available(pod)}
        if self._choose_next():
            return None
        if waits:
            if not self._old:
                self.memo.awaited, self.memo.listed_at = [entry.pod.uid for entry, _ in waits], started
            raise Waiting(waits[-1][1])
        if self._old:
            raise Waiting("Other pods are unavailable, and use up maxUnavailable.")
        return "Each pod is back on the new revision, with the same PVCs."

    def _read_namespace(self) -> None:
        namespace, lists = self.step.target.namespace, self.context.lists
        wanted = (kinds.CLAIM, kinds.POD)
        self._watched = not self._must_list and any(lists.would_watch(kind, namespace) for kind in wanted)
        self._must_list = False
        if self._watched:
            # Read both at once, so that neither grows old while the other's watch is catching up.
            found = at_once(lambda kind: self.context.fetch(lists.current, kind, Object, namespace), wanted)
        else:
            found = [self.context.fetch(lists.listed, kind, Object, namespace) for kind in wanted]
        self._claims = {each.uid: each for each in found[0] if isinstance(each, Claim)}
        self._pods = [p for p in found[1] if isinstance(p, Pod) and p.owned_by(self.step.target.uid)]

    def _choose_next(self) -> bool:
        available = self._available_uids
        has_room = (self._workload.replicas or 0) - len(available) < self.step.max_unavailable
        old = (pod for pod in self._old if pod.uid not in self._evicted)
        self._next = next((pod for pod in old if has_room or pod.uid not in available), None)
        return self._next is not None

    def _wait_by_name(self) -> None:
        """Raise Waiting if one of the awaited pods, read by name, is clearly still on its way.

        Otherwise return, and let the caller list the namespace. Only a list can end the step.
        """
        self._workload = self._held_workload()
        entries = {entry.pod.uid: entry for entry in self.step.pods}
        # Assume that a missing pod is still to be created. Only a list can tell.
        self._short = True
        with contextlib.suppress(Blocked):
            while self.memo.awaited:
                entry = entries[self.memo.awaited[-1]]
                claims = (self.client.get(ref, Claim) for ref in entry.claims)
                self._claims = {live.object.uid: live.object for live in claims if live}
                live = self.client.named(entry.pod, Pod)
                pods = [live.object] if live and live.object.owned_by(self.step.target.uid) else []
                self._by_name = {pod.name: pod for pod in pods}
                if wait := self._awaited(entry, {pod.uid: pod for pod in pods}):
                    raise Waiting(wait)
                self.memo.awaited.pop()

    def act(self) -> None:
        assert self._next is not None
        fresh, self._fresh_until = self._fresh_until, None
        live = self.client.get(self._next.ref, Pod)
        if live is None or live.object.deleting:
            return
        list_has_aged = self._watched or bool(self._evicted)
        if not self._evicted:
            self._require_no_spare()
        if list_has_aged and self._has_moved(live.object):
            self._must_list = not self._evicted
            return
        self._require_way_back(live.object)
        self._require_room_only_in_subset(live.object)
        for claim, volume in self._volumes(c for c in self._claims.values() if c.owned_by(live.object.uid)):
            if volume.policy != "Retain":
                raise Blocked(f"{claim.ref} would go with its pod, and {volume.ref} is no longer retained.")
        # Only the pause keeps the controller from deleting the PVCs, so it is read last.
        workload = self._held_workload()
        if list_has_aged and self._shows_other_losses(workload):
            self._must_list = not self._evicted
            return
        if is_condemned(workload, live.object):
            raise Blocked(f"Kruise has marked {live.object.ref} for deletion, and will delete its PVCs.")
        if is_hooked(workload, live.object):
            raise Blocked(f"Evicting {live.object.ref} would skip its preDelete hook.")
        evict(self.client, live)
        self._evicted.add(live.object.uid)
        self._available_uids.discard(live.object.uid)
        self._fresh_until = fresh
        if self._watched and all(pod.uid in self._evicted for pod in self._old):
            self.memo.awaited = [entry.pod.uid for entry in self.step.pods]
            self.memo.listed_at = self.context.clock()

    def _has_moved(self, pod: Pod) -> bool:
        """Return whether the pod, or one of its PVCs, has changed since it was listed."""
        assert self._next is not None
        refs = (ref for entry in self.step.pods if entry.pod.uid == pod.uid for ref in entry.claims)
        claims = ((self.client.get(ref, Claim), self._claims[ref.uid]) for ref in refs)
        return pod != self._next or any(live is None or live.object != listed for live, listed in claims)

    def _shows_other_losses(self, workload: Workload) -> bool:
        """Return whether the set's status counts fewer pods than the list and our evictions explain."""
        # An unready pod may have been deleted since the watch, leaving PVCs that a replacement could take.
        fewer = not self._evicted and workload.status.replicas < sum(pod.active for pod in self._pods)
        return fewer or workload.status.ready_replicas < len(self._available_uids)

    def _held_workload(self) -> Workload:
        workload = self.require(self.step.target, Workload).object
        if not workload.paused:
            raise Blocked(f"Someone has unpaused {self.step.target}.")
        _require_revision(workload, self.step.revision)
        if _fingerprint(workload) != self.memo.spec or workload.deleting:
            raise Outdated(f"The spec of {self.step.target} has changed since the plan was checked.")
        return workload

    def _available(self, pod: Pod) -> bool:
        return pod.active and member_of(pod, self._workload, self.now).available

    def _awaited(self, entry: steps.PodWithClaims, by_uid: dict[str, Pod]) -> str | None:
        """Return what an evicted pod's replacement is waiting for, or None if it is available or not evicted.

        Raise Blocked if a PVC was deleted, or if the replacement is not as planned.
        """
        for ref in entry.claims:
            if ref.uid not in self._claims or self._claims[ref.uid].deleting:
                raise Blocked(f"{ref} has been deleted. Its PV stays in quarantine.")
        if old := by_uid.get(entry.pod.uid):
            return f"{entry.pod} is terminating." if old.deleting else None
        # A replacement on the same PVCs has the same instance ID, and so the same name.
        new = self._by_name.get(entry.pod.name)
        if new is None:
            if not self._short:
                raise Blocked(f"{entry.pod} was replaced by a pod on other PVCs. Its own are intact.")
            return f"The replacement of {entry.pod} has not been made yet."
        if new.finished or not on_revision(new, self.step.revision):
            raise Blocked(f"{new.ref} has failed, or came back on the old revision.")
        if (former := self.memo.subsets.get(new.name)) and subset_of(new) != former:
            raise Blocked(
                f"{new.ref} came back outside its WorkloadSpread subset {former}, and may not reach its PVs. "
                "They are intact. Leave no room in the subsets before that one, then delete the pod."
            )
        if not {ref.name for ref in entry.claims} <= set(new.claim_names):
            raise Blocked(f"{new.ref} came back without its PVCs.")
        return None if self._available(new) else f"{new.ref} is not available yet."

    def _require_room_only_in_subset(self, pod: Pod) -> None:
        """Raise Waiting while the set lacks a pod that may belong to another WorkloadSpread subset.

        This pod's replacement could otherwise take that pod's place in its subset, or its instance ID.
        """
        if not (subset := subset_of(pod)):
            return
        ours = {name for name, former in self.memo.subsets.items() if former == subset}
        present = ours.union(
            each.name for each in self._pods if each.active and each.uid not in self._evicted
        )
        if len(present) < (self._workload.replicas or 0):
            raise Waiting("The set is short of a pod that may be of another WorkloadSpread subset.")
        self.memo.subsets[pod.name] = subset

    def _require_no_spare(self) -> None:
        """Raise if the set has a PVC without a pod, which a replacement might take instead of its own."""
        taken = {p.metadata.labels.get(INSTANCE_ID_LABEL) for p in self._pods}
        evicted = {ref.uid for entry in self.step.pods for ref in entry.claims}
        for claim in self._claims.values():
            spare = claim.owned_by(self.step.target.uid) and not claim.deleting and claim.uid not in evicted
            if spare and claim.metadata.labels.get(INSTANCE_ID_LABEL) not in taken:
                if self._short:
                    raise Waiting(f"The set has yet to make a pod for {claim.ref}.")
                raise Blocked(f"{claim.ref} has no pod, so a replacement pod might mount it by mistake.")

    def _require_way_back(self, pod: Pod) -> None:
        """Raise Blocked if the pod's data is local to a node on which its replacement cannot be scheduled."""
        if not pod.spec.node_name:
            return
        node = self.client.named(Ref("Node", "", pod.spec.node_name, ""), Node)
        if node is not None and node.object.ready and not node.object.spec.unschedulable:
            return
        for claim, volume in self._volumes(c for c in self._claims.values() if c.name in pod.claim_names):
            if is_node_local(volume, self.context.policy):
                raise Blocked(
                    f"Node {pod.spec.node_name} is cordoned or down, and has the data of {claim.ref}."
                )

    def _volumes(self, claims: Iterable[Claim]) -> Iterator[tuple[Claim, Volume]]:
        for claim in claims:
            name = claim.spec.volume_name
            if name and (live := self.client.named(Ref("PersistentVolume", "", name, ""), Volume)):
                yield claim, live.object
