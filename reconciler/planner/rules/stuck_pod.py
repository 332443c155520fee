"""Reports a pod that is stuck in one of three ways.

- It stays Terminating, or in Kruise's PreparingDelete.
- It has finished, and its CloneSet needs its name for the replacement.
- It stays Pending because its storage is missing, or is tied to a node that it cannot run on.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial

import msgspec

from reconciler.controllers.garbage import claims_going_with
from reconciler.controllers.ordinals import wants
from reconciler.model import kinds
from reconciler.model.meta import Timestamp
from reconciler.model.phrases import count, listed, titled, when
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner import evidence, retention
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.claims.stranded_pods import Cause, Stranding
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.evidence import node_state
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.remedies import pods as pod_remedies
from reconciler.planner.remedies.fences import FENCE_TRAITS, fence_remedy
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits

NAME = "stuck-pod"
LIFECYCLE_TIME_ANNOTATION = "lifecycle.apps.kruise.io/timestamp"
JOB_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    use, stranding = ClaimUse(snapshot), Stranding(snapshot, policy, now)
    unread_in = cache(partial(snapshot.gaps, (kinds.CLAIM, kinds.VOLUME, kinds.NODE)))
    for pod in snapshot.all(Pod):
        if pod.metadata.deletion_timestamp or pod.preparing_delete:
            if is_overdue(pod, policy, now):
                yield _lingering(snapshot, use, stranding, pod)
        elif pod.status.phase == "Running":
            continue
        elif pod.finished:
            workload = snapshot.workload_of(pod)
            if workload and workload.kind == "CloneSet" and _blocks(snapshot, use, workload, pod):
                yield _lingering(snapshot, use, stranding, pod)
        elif not unread_in(pod.namespace) and (cause := stranding.cause(pod)):
            yield _stranded(snapshot, pod, cause)


def is_overdue(pod: Pod, policy: Policy, now: datetime) -> bool:
    """Return whether the pod has been Terminating or in PreparingDelete long enough to be reported."""
    since = _waiting_since(pod) if pod.deleting or pod.preparing_delete else None
    return since is not None and (now - since).total_seconds() >= policy.stuck_after_seconds


def _waiting_since(pod: Pod) -> datetime | None:
    """Return the time from which the pod's removal counts as late.

    A deletionTimestamp is the deadline itself: it already includes the grace period.
    """
    if pod.deleting:
        return pod.metadata.deletion_timestamp
    with suppress(msgspec.ValidationError):
        entered: datetime = msgspec.convert(
            pod.metadata.annotations.get(LIFECYCLE_TIME_ANNOTATION), Timestamp
        )
        return entered
    return pod.metadata.creation_timestamp


def _blocks(snapshot: Snapshot, use: ClaimUse, workload: Workload | None, pod: Pod) -> bool:
    """Return whether the workload lacks a pod because the replacement needs this pod's name."""
    if workload is None or workload.deleting or pod.active:
        return False
    if workload.kind == "StatefulSet":
        return wants(workload, pod.name)
    return bool(pod_remedies.reused_claims(snapshot, workload, pod)) and use.is_short(workload)


def _held_by(pod: Pod, workload: Workload | None) -> str:
    hook = workload.lifecycle.pre_delete if workload else None
    if pod.preparing_delete and (not pod.deleting or (hook and hook.holds(pod))):
        marks = [*hook.labels_handler, *hook.finalizers_handler] if hook else []
        return f"a preDelete hook ({listed(marks)})" if marks else "a preDelete hook"
    # The Job controller removes its finalizer once the pod has ended. Until then, that is not the cause.
    finalizers = [name for name in pod.metadata.finalizers if pod.finished or name != JOB_TRACKING_FINALIZER]
    return f"the finalizer {listed(finalizers)}" if finalizers else ""


def _diagnose(snapshot: Snapshot, pod: Pod, workload: Workload | None) -> tuple[str, list[Remedy], list[str]]:
    """Return why the pod is stuck, the remedies that would remove it, and why others are withheld."""
    name = pod.spec.node_name
    node = snapshot.nodes.get(name)
    if holder := _held_by(pod, workload):
        advice = (
            "Fleetkeeper never clears a finalizer or a hook. Check the controller that is responsible for "
            "clearing it."
        )
        return f"it waits on {holder}", [], [advice]
    if not pod.deleting:
        return "it keeps its name until it is deleted", [pod_remedies.removal_remedy(snapshot, pod)], []
    if not name or snapshot.gaps([kinds.NODE]):
        return "the cause is not known", [], ["The pod has no node, or the nodes could not be read."]
    if node and node.ready:
        advice = (
            "The kubelet is alive, so a force-delete could hide a process that still runs. Look at the "
            "kubelet's log."
        )
        return f"the kubelet on {name} is alive but has not ended it", [], [advice]
    cause = f"node {name} is {node_state(node)}"
    if node and not node.out_of_service:
        return (
            cause,
            [fence_remedy(node)],
            ["Force-deleting is not offered, because the machine may still be running the pod."],
        )
    if pod.metadata.finalizers:
        advice = (
            "Kubernetes should mark the pod Failed, and its Job should then remove the finalizer. Look at "
            "kube-controller-manager's log."
        )
        return (
            cause,
            [],
            [
                "Force-deleting is not offered, because the Job's tracking finalizer would keep the pod.",
                advice,
            ],
        )
    return cause, [pod_remedies.removal_remedy(snapshot, pod)], []


def _lingering(snapshot: Snapshot, use: ClaimUse, stranding: Stranding, pod: Pod) -> Finding:
    workload = snapshot.workload_of(pod)
    blocked = workload if _blocks(snapshot, use, workload, pod) else None
    cause, remedies, withheld = _diagnose(snapshot, pod, workload)
    if remedies and blocked and blocked.kind == "CloneSet":
        # Detaching is listed after a remedy that keeps the replica's data, and before fencing, which affects
        # the whole node.
        remedies.insert(0 if remedies[0].name == "fence" else 1, pod_remedies.detach_remedy(blocked))
    going = claims_going_with(snapshot, [pod]) if remedies else []
    if placeholders := [reason for claim in going for reason in unretainable(snapshot.volume_of(claim))]:
        remedies, withheld = [], [*withheld, *placeholders]
    name = pod.spec.node_name
    known = bool(name) and not snapshot.gaps([kinds.NODE])
    node_links = [evidence.node_link(name, snapshot.nodes.get(name))] if known else []
    short = f" {_replicas_of(snapshot, blocked)}, because this pod blocks its replacement." if blocked else ""
    return Finding(
        rule=NAME,
        object=pod.ref,
        summary=f"Pod {pod.name} is {evidence.pod_link(pod).state}: {cause}.{short}",
        evidence=(
            *_history(snapshot, pod),
            *(f"The pod's node {name} is {link.state}." for link in node_links),
            *([f"{titled(blocked)} must give the replacement pod the same name."] if blocked else []),
            *(
                f"The PV of {claim.name} is still attached to {name}."
                for claim in snapshot.claims_of(pod)
                if any(attachment.spec.node_name == name for attachment in stranding.attachments(claim))
            ),
        ),
        remedies=tuple(remedies),
        withheld=tuple(withheld),
        impact=Impact(blocked_replicas=int(blocked is not None)),
        chain=(*node_links, *_chain(snapshot, pod)),
        node=name if any(link.at_fault for link in node_links) else "",
    )


def _replicas_of(snapshot: Snapshot, workload: Workload) -> str:
    active = sum(pod.active for pod in snapshot.pods_of(workload.uid))
    if active >= (workload.replicas or 0):
        return f"{titled(workload)} is a replica short"
    return f"{titled(workload)} has {active:,} of {count(workload.replicas or 0, 'replica')}"


def _history(snapshot: Snapshot, pod: Pod) -> Iterator[str]:
    if pod.deleting:
        yield f"The pod should have terminated by {when(pod.metadata.deletion_timestamp)}."
    elif pod.preparing_delete:
        yield f"The pod has been in PreparingDelete since {when(_waiting_since(pod))}."
    if pod.finished:
        yield f"The pod's phase is {pod.status.phase}" + (
            f" ({pod.status.reason})." if pod.status.reason else "."
        )
    if pod.namespace in snapshot.deleting_namespaces:
        yield (
            "The namespace is being deleted. Once its last pod is gone, every PVC in it will be deleted too."
        )


def _stranded(snapshot: Snapshot, pod: Pod, cause: Cause) -> Finding:
    reason, node, advice = cause
    workload = snapshot.workload_of(pod)
    short = f" {titled(workload)} is a replica short until this pod starts." if workload else ""
    return Finding(
        rule=NAME,
        object=pod.ref,
        summary=f"Pod {pod.name} is Pending: {reason}.{short}",
        evidence=(f"The pod was created at {when(pod.metadata.creation_timestamp)}, and has not started.",),
        withheld=(advice,),
        impact=Impact(blocked_replicas=1),
        chain=(
            *([evidence.node_link(node, snapshot.nodes.get(node))] if node else []),
            *_chain(snapshot, pod),
        ),
        node=node,
    )


def _chain(snapshot: Snapshot, pod: Pod) -> list[Link]:
    storage = [link for claim in snapshot.claims_of(pod) for link in evidence.storage_links(snapshot, claim)]
    return [
        evidence.pod_link(pod, at_fault=True),
        *storage,
        *evidence.workload_links(snapshot.workload_of(pod)),
    ]


RULE = Rule(
    NAME,
    title="Stuck pod",
    icon="pod",
    category=Category.PRESSING,
    # VolumeAttachments only add evidence, so remedies are offered even if they could not be listed.
    reads=(*retention.READS, kinds.NODE),
    find=find,
    plan=pod_remedies.plan,
    remedies={
        "detach-claims": Traits("Detach PVCs", may_stand=True, recovers_node=True, urgent=True),
        "delete": Traits(urgent=True),
        "force-delete": Traits(recovers_node=True, urgent=True),
        "fence": FENCE_TRAITS,
    },
)
