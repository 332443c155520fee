"""Predicts a CloneSet's scale-down, whether Kruise chooses the pods or they are named in podsToDelete."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import partial

from reconciler.controllers.cloneset import rollout
from reconciler.controllers.cloneset.method import Method, update_method
from reconciler.controllers.cloneset.ranking import Ranker
from reconciler.controllers.cloneset.scaling import Controller
from reconciler.controllers.forecast import LEAVING, Forecast, Member, Notice, member_of, own_pods
from reconciler.controllers.limits import cloneset_limits
from reconciler.model.phrases import count
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload


def forecast(
    snapshot: Snapshot,
    workload: Workload,
    replicas: int,
    now: datetime,
    named: Collection[str] = (),
    choose: Callable[[Controller, Ranker], list[Member]] | None = None,
    method_of: Callable[[str], Method] | None = None,
) -> Forecast:
    """Return what happens to each pod if the CloneSet is scaled to `replicas`.

    The pods in `named`, and those that `choose` picks, are added to podsToDelete in the same patch as the
    replicas. `method_of` gives the update method by a pod's revision hash. Pass it if the snapshot does not
    have the newest revision yet.
    """
    members = [member_of(pod, workload, now) for pod in own_pods(snapshot, workload) if pod.active]
    limits = cloneset_limits(workload, replicas)
    ranker = Ranker(snapshot, workload, members)
    controller = Controller(workload, limits, members, ranker, named)
    if choose:
        controller.marked.update(choose(controller, ranker))
    controller.run()
    for member in controller.wanted:
        member.decide("blocked", f"{member.reason} But maxUnavailable blocks removing this ready pod.")

    result = Forecast(
        members,
        stall=_stall(controller),
        surge=controller.demand().surge,
        partition=limits.partition if any(not member.updated for member in members) else None,
        deletes_with=claims_by_instance(snapshot, workload),
    )
    result.notices += rollout.follow(controller, method_of or partial(update_method, snapshot, workload))
    result.notices += _partition_notices(workload, members, limits.partition)
    shrinks = any(member.fate in LEAVING for member in members)
    for member in members:
        member.reason = member.reason or _why_untouched(member, shrinks)
    return result


def claims_by_instance(snapshot: Snapshot, workload: Workload) -> Callable[[Pod], list[Claim]]:
    """Return a function that gives the PVCs which Kruise deletes together with a pod.

    These are the set's PVCs with the pod's instance ID, even if the pod does not mount them or the set reuses
    PVCs.
    """
    by_id = grouped(
        (claim for claim in snapshot.claims_owned_by(workload.uid) if not claim.deleting),
        lambda claim: (claim.metadata.labels.get(INSTANCE_ID_LABEL, ""),),
    )
    return lambda pod: by_id.get(pod.metadata.labels.get(INSTANCE_ID_LABEL, ""), [])


def _why_untouched(member: Member, shrinks: bool) -> str:
    if not shrinks:
        return "The set has no pods to remove."
    if member.updated:
        return "Removing other pods is enough."
    return "The partition keeps it on the old revision."


def _stall(controller: Controller) -> str:
    # If the set is already down to its size, a marked pod that has to wait does not count as a stall.
    if not controller.wanted or len(controller.live) <= controller.limits.replicas:
        return ""
    staying = [member for member in controller.live if member.fate == "kept"]
    unavailable = sum(not member.available for member in staying)
    text = (
        f"The controller stops at {count(len(controller.live), 'pod')}: it keeps {unavailable:,} that "
        f"{'is' if unavailable == 1 else 'are'} not available, maxUnavailable is "
        f"{controller.limits.unavailable:,}, and so it cannot remove another ready pod."
    )
    if starting := sum(member.ready and not member.available for member in controller.live):
        text += f" That may change once {count(starting, 'pod')} reach minReadySeconds."
    return text


def _partition_notices(workload: Workload, members: list[Member], partition: int) -> Iterator[Notice]:
    old = [member for member in members if not member.updated]
    left = sum(member.fate not in LEAVING for member in old)
    if left >= min(partition, len(old)):
        return
    yield Notice(
        "partition",
        f"The partition of {workload.partition} asks for {count(partition, 'pod')} on the old revision, "
        f"but {left:,} would be left. "
        "Nothing rolls back, unless Kruise runs with the CloneSetPartitionRollback feature gate.",
    )
