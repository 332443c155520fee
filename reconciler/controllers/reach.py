"""Works out everything that may be deleted once something has been removed, unblocked or changed.

A plan's own deletions are only the start. The garbage collector deletes what a removed object owns, and a
controller that the object was holding up goes on with its work. `Reach` follows both: down the owner
references to what is owned, and up them to each controller that may go on.

For example, CloneSet web is halfway through an update that recreates its pods, and waits for pod web-a,
which is stuck. A plan deletes that one pod and no PVC:

    reach = Reach(snapshot, "shop")
    reach.remove([web_a], "the plan deletes it")
    reach.follow_all()

    Step                                       Added to `reach.causes`
    web-a is removed                           web-a
    its owner, CloneSet web, is unblocked      nothing: the set itself stays
    the set still has pods to update           those pods and their PVCs, as the set may yet delete them

So the plan retains the PVs of those PVCs before it deletes the pod. A settled set would have added nothing.

The walk errs towards more: one owner that may go is enough, and an owner that was not read may be anything.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from reconciler.controllers.garbage import instance_claims, is_gone
from reconciler.controllers.ordinals import wants
from reconciler.controllers.unsettled import exposed, lacks_pods
from reconciler.model.meta import Object
from reconciler.model.phrases import titled
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload


class Reach:
    """Collects what may be deleted in one namespace, since no namespaced object can own one in another.

    Say what happens with `remove`, `unblock` and `change`, call `follow_all`, and read `causes`. With
    `upwards=False`, no controller is taken to go on unless it is given to `change`.
    """

    def __init__(self, snapshot: Snapshot, namespace: str, *, upwards: bool = True) -> None:
        self._snapshot, self._namespace, self._upwards = snapshot, namespace, upwards
        # For each object that may be deleted, by UID: the reason, as a clause.
        self.causes: dict[str, str] = {}
        # Whether the walk reached any object other than a PVC.
        self.involves_controllers = False
        # Whether it matters that the namespace may be being deleted.
        self.involves_namespace = False
        # The UIDs of the objects that may go on with their work, and of the PVCs whose pods may start.
        self._unblocked: set[str] = set()
        self._freed_claims: set[str] = set()
        self._made_room = self._frees_quota = False
        # Whether the walk reached an object that may own objects of a kind that was not read.
        self._may_own_unread = False
        # A queue, since a chain of owners may be of any length.
        self._to_visit: deque[Callable[[], None]] = deque()

    def remove(self, items: Iterable[Object], cause: str) -> None:
        """Note that these objects may be deleted, for the reason that `cause` gives as a clause."""
        self._to_visit.extend(partial(self._remove, item, cause) for item in items)

    def unblock(self, items: Iterable[Object]) -> None:
        """Note that whatever held up these objects may end, so that they and their owners go on."""
        self._to_visit.extend(partial(self._mark_unblocked, item.uid, titled(item)) for item in items)

    def change(self, workload: Workload) -> None:
        """Note that the controller of this workload acts on the spec that is given here."""
        self.involves_controllers = True
        verb = (
            "may then end, and take pods or PVCs with it"
            if workload.kind == "Job"
            else "may yet delete pods or PVCs"
        )
        self.remove(exposed(self._snapshot, workload), f"{titled(workload)} {verb}")

    def follow(self) -> None:
        """Follow all that was noted, through the objects that the snapshot has."""
        while self._to_visit:
            self._to_visit.popleft()()

    def follow_all(self) -> None:
        """Follow all that was noted, and also what no read shows: unread owners, and freed quota."""
        self.follow()
        self.involves_namespace = self.involves_controllers
        if self.involves_namespace and self._namespace in self._snapshot.deleting_namespaces:
            self.remove_namespace()
        self._follow_unread_owners()
        # Last, since no quota helps in a namespace that is being deleted. ResourceQuotas are not read, so
        # any pod or PVC that is missing may be one that a quota refused.
        if self._frees_quota and self._upwards:
            items = self._snapshot.objects_in(self._namespace)
            self.unblock(each for each in items if _may_await_quota(self._snapshot, each))
            self._follow_unread_owners()

    def _follow_unread_owners(self) -> None:
        self.follow()
        if self._may_own_unread:
            self.remove_unknown()
        self.follow()

    def remove_namespace(self) -> None:
        """Note that the namespace's PVCs may be deleted, because the namespace is being deleted.

        From Kubernetes 1.33 they are deleted only after its last pod, so removing a pod can set that off.
        """
        self.remove(
            self._snapshot.claims_in(self._namespace), f"namespace {self._namespace} is being deleted"
        )

    def remove_unknown(self) -> None:
        """Note that objects whose owner was not read may be deleted.

        Such an owner may itself be owned by something that is deleted. The exception is an owner that the
        walk reached on its way up.
        """
        for item, owner in self._snapshot.absent_owners(self._namespace):
            if owner.uid not in self._unblocked and not is_gone(self._snapshot, self._namespace, owner):
                self.remove([item], f"the owner {owner.kind} {owner.name} was not read")

    def _remove(self, item: Object, cause: str) -> None:
        if item.uid in self.causes:
            return
        self.causes[item.uid] = cause
        self.remove(self._owned_by(item.uid), cause)
        self._frees_quota |= isinstance(item, Claim | Pod)
        if isinstance(item, Claim):
            self._unblock_users(item)
            # A StatefulSet cannot start a pod while the pod's PVC is Terminating, so it may go on now.
            sets = self._snapshot.sets_by_prefix(item.namespace, item.name) if item.deleting else []
            self.unblock(each for each in sets if each.kind == "StatefulSet" and wants(each, item.name))
            return
        self.involves_controllers = self._may_own_unread = True
        self._unblock_owners(item)
        if isinstance(item, Pod):
            self._after_pod(item, cause)

    def _after_pod(self, pod: Pod, cause: str) -> None:
        if pod.spec.node_name and not pod.finished:
            self._make_room()
        for claim in self._snapshot.claims_of(pod):
            self._unblock_users(claim)
            if claim.deleting:
                self.remove([claim], f"PVC {claim.name} is being deleted")
        workload = self._snapshot.workload_of(pod)
        if workload and workload.kind == "CloneSet" and not workload.reuses_claims:
            self.remove(instance_claims(self._snapshot, workload, pod), cause)

    def _make_room(self) -> None:
        """Unblock each pod that the scheduler has refused.

        A pod has left its node, so any of them may now fit, by resources, ports, affinity or spread.
        """
        if not self._made_room:
            self._made_room = True
            pods = (each for each in self._snapshot.objects_in(self._namespace) if isinstance(each, Pod))
            self.unblock(pod for pod in pods if pod.active and _is_refused(pod))

    def _unblock_users(self, claim: Claim) -> None:
        if claim.uid not in self._freed_claims:
            self._freed_claims.add(claim.uid)
            self.unblock(pod for pod in self._snapshot.pods_using(claim) if pod.active and not pod.ready)

    def _mark_unblocked(self, uid: str, title: str) -> None:
        if uid in self._unblocked or not self._upwards:
            return
        self._unblocked.add(uid)
        self.involves_controllers = True
        item = self._snapshot.by_uid.get(uid)
        if item and item.deleting:
            self.remove([item], f"{title} is being deleted")
        elif isinstance(item, Workload):
            self.change(item)
        elif not isinstance(item, Pod):
            self._unblock_unknown_kind(uid, title)
        if item:
            self._unblock_owners(item)

    def _unblock_unknown_kind(self, uid: str, title: str) -> None:
        """Unblock an owner whose controller is unknown, and so may finish its work and delete what it owns.

        Two things are not taken as deleted, but are followed in their own right: its workloads that have a
        replica count, and the resources through which the walk came up from the pod.
        """
        self._may_own_unread = True
        for each in self._owned_by(uid):
            if isinstance(each, Workload) and each.replicas is not None:
                self.unblock([each])
            elif isinstance(each, Pod | Workload | Claim) or each.uid not in self._unblocked:
                self.remove([each], f"{title} may go on, and delete what it owns")

    def _unblock_owners(self, item: Object) -> None:
        owners = item.metadata.owner_references
        self._to_visit.extend(
            partial(self._mark_unblocked, owner.uid, f"{owner.kind} {owner.name}") for owner in owners
        )

    def _owned_by(self, uid: str) -> list[Object]:
        owned = (*self._snapshot.dependents(uid), *self._snapshot.claims_owned_by(uid))
        return [each for each in owned if each.namespace == self._namespace]


def claims_at_risk(snapshot: Snapshot, workload: Workload) -> list[Claim]:
    """Return the PVCs that the workload's own controller may delete, if its spec is as given."""
    reach = Reach(snapshot, workload.namespace, upwards=False)
    reach.change(workload)
    reach.follow()
    return [claim for claim in snapshot.claims_in(workload.namespace) if claim.uid in reach.causes]


def under_way(snapshot: Snapshot, namespace: str) -> Reach:
    """Return what may be deleted as things stand, with no further change."""
    reach = Reach(snapshot, namespace, upwards=False)
    if namespace in snapshot.deleting_namespaces:
        reach.remove_namespace()
    for item in snapshot.objects_in(namespace):
        if item.deleting:
            reach.remove([item], f"{titled(item)} is being deleted")
        elif isinstance(item, Workload):
            reach.change(item)
        elif isinstance(item, Pod) and _is_leaving(snapshot, item):
            reach.remove([item], f"{titled(item)} has ended, or its node is down")
    for item, owner in snapshot.absent_owners(namespace):
        if is_gone(snapshot, namespace, owner):
            reach.remove([item], f"the owner {owner.kind} {owner.name} is gone")
    reach.follow_all()
    return reach


def _is_refused(pod: Pod) -> bool:
    scheduled = pod.condition("PodScheduled")
    return scheduled is not None and scheduled.status == "False"


def _may_await_quota(snapshot: Snapshot, item: Object) -> bool:
    if isinstance(item, Pod):
        unplaced = item.active and not item.spec.node_name
        return unplaced and any((item.namespace, name) not in snapshot.claims for name in item.claim_names)
    # A workload that has no other work left, and no owner that may be waiting for it, can delete nothing.
    return (
        isinstance(item, Workload)
        and lacks_pods(snapshot, item)
        and bool(item.metadata.owner_references or exposed(snapshot, item))
    )


def _is_leaving(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.nodes.get(pod.spec.node_name)
    on_failed_node = bool(pod.spec.node_name) and (node is None or not node.ready or node.out_of_service)
    return pod.finished or on_failed_node
