"""Reports a PodGroup that has no unfinished pod, and may still use its queue's quota.

Deletion is offered only if every owner of the group has finished or is at zero replicas. A group whose owners
show nothing either way is reported without a remedy.
"""

import shlex
from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.meta import Object
from reconciler.model.phrases import count, titled, when
from reconciler.model.pod import Pod
from reconciler.model.podgroup import PodGroup
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.workload import Workload
from reconciler.planner import retention
from reconciler.planner.claims import marks
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.holders import finalizer_holder
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.queues import held_by, is_admitted, members_of, ownership
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeletePodGroup

NAME = "leaked-podgroup"
DELETE = Remedy(
    "delete",
    "Delete the PodGroup.",
    keeps="The PodGroup's owner and every pod. If a pod joins the group meanwhile, the deletion is rolled "
    "back.",
    loses="The group, and its place in the queue.",
)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    yield from _terminating(snapshot)
    groups = [group for group in snapshot.all(PodGroup) if not group.deleting]
    idle = [(group, owners) for group in groups if (owners := _idle_owners(snapshot, group))]
    unowned = [group for group in groups if is_admitted(group) and _has_silent_owners(snapshot, group)]
    if not (idle or unowned):
        return
    joined = members_of(snapshot, [*unowned, *(group for group, _ in idle)])
    yield from (_unclear_owner_finding(snapshot, group) for group in unowned if group.key not in joined)
    named_by = grouped(
        (workload for workload in snapshot.all(Workload) if not workload.finished),
        lambda workload: {(workload.namespace, name) for name in workload.pod_groups},
    )
    for group, owners in idle:
        if group.key in joined:
            continue
        withheld = marks.keep_marks(group) + marks.tracking_marks(group)
        withheld += [
            f"The pod template of {titled(workload)} names this PodGroup, and nothing would recreate the "
            "group."
            for workload in named_by.get((group.namespace, group.name), [])
        ]
        impact = held_by(group)
        states = [f"{titled(owner)} {_idleness(owner)}" for owner in owners]
        yield Finding(
            rule=NAME,
            object=group.ref,
            summary=f"PodGroup {group.name} is left over: {states[0]}.{_quota_sentence(impact)}",
            evidence=(
                *(f"The PodGroup's owner {state}." for state in states),
                "No unfinished pod belongs to this PodGroup, or is about to join it.",
                f"The PodGroup's phase is {group.status.phase or 'not set'}.",
            ),
            remedies=() if withheld else (DELETE,),
            withheld=tuple(withheld),
            impact=impact,
            chain=(
                Link(group.ref, f"{group.status.phase or 'Present'}, with no pod", at_fault=True),
                *(Link(owner.ref, _idleness(owner)) for owner in owners),
            ),
        )


def _terminating(snapshot: Snapshot) -> Iterator[Finding]:
    """Report each empty PodGroup that was deleted and still exists, so that its finding stays open."""
    if not (groups := [group for group in snapshot.all(PodGroup) if group.deleting]):
        return
    joined = members_of(snapshot, groups)
    for group in (each for each in groups if each.key not in joined):
        held, impact = [finalizer_holder(name) for name in group.metadata.finalizers], held_by(group)
        yield Finding(
            rule=NAME,
            object=group.ref,
            summary=f"PodGroup {group.name} was deleted, but still exists.{_quota_sentence(impact)}",
            evidence=(
                f"The PodGroup was deleted at {when(group.metadata.deletion_timestamp)}.",
                *(each.evidence for each in held),
            ),
            withheld=("The PodGroup is already being deleted.", *(each.advice for each in held)),
            impact=impact,
            chain=(Link(group.ref, "Terminating", at_fault=True),),
        )


def _has_silent_owners(snapshot: Snapshot, group: PodGroup) -> bool:
    """Return whether none of the group's owners shows if the group is still needed.

    That is so if each owner is absent, or is a custom resource whose state is unknown. Return False if an
    owner's kind could not be listed, because that owner probably exists and is busy.
    """
    for owner in group.metadata.owner_references:
        present = snapshot.by_uid.get(owner.uid)
        if isinstance(present, CustomResource) and _is_silent(present):
            continue
        kind = kinds.kind_of(owner.api_version, owner.kind) or kinds.CUSTOM
        if present or snapshot.gaps([kind], group.namespace):
            return False
    return True


def _is_silent(owner: CustomResource) -> bool:
    # Volcano manages the PodGroup of a Volcano Job for as long as that Job can still run.
    return not _idleness(owner) and owner.replicas is None and owner.ref.group != "batch.volcano.sh"


def _unclear_owner_finding(snapshot: Snapshot, group: PodGroup) -> Finding:
    impact = held_by(group)
    owners = group.metadata.owner_references
    advice = "Nothing shows that the owner has finished with this PodGroup."
    if not owners:
        advice = "Pods may still join this PodGroup. If it is deleted, nothing recreates it."
    elif any(owner.uid not in snapshot.by_uid for owner in owners):
        advice += (
            " If Fleetkeeper does not read the owner's kind, add that kind to the policy's custom_kinds."
        )
    command = shlex.join(["kubectl", "delete", kinds.VOLCANO_GROUP.key, group.name, "-n", group.namespace])
    return Finding(
        rule=NAME,
        object=group.ref,
        summary=f"PodGroup {group.name} runs nothing, and "
        f"{ownership(snapshot, group)}.{_quota_sentence(impact)}",
        evidence=(
            f"The PodGroup was created at {when(group.metadata.creation_timestamp)}, and is "
            f"{group.status.phase}.",
            "No unfinished pod belongs to this PodGroup, or is about to join it.",
        ),
        withheld=(
            *marks.keep_marks(group),
            advice,
            f"If you know that the PodGroup is no longer needed, run `{command}`.",
        ),
        impact=impact,
        chain=(Link(group.ref, f"{group.status.phase}, with no pod", at_fault=True),),
    )


def _idle_owners(snapshot: Snapshot, group: PodGroup) -> list[Object]:
    """Return the group's owners if every one was read and is idle, and otherwise an empty list.

    A missing owner does not count as idle: what it owned is for the garbage collector to delete.
    """
    uids = (owner.uid for owner in group.metadata.owner_references)
    owners = [snapshot.workloads.get(uid) or snapshot.by_uid.get(uid) for uid in uids]
    idle = [owner for owner in owners if owner and _idleness(owner)]
    return idle if len(idle) == len(owners) else []


def _idleness(owner: Object) -> str:
    if isinstance(owner, Pod | Workload | CustomResource) and owner.finished:
        return "has finished"
    if isinstance(owner, Workload | CustomResource) and owner.replicas == 0:
        return "is at zero replicas"
    return ""


def _quota_sentence(impact: Impact) -> str:
    held = [
        *([f"{impact.cpu_millis / 1000:g} CPU"] if impact.cpu_millis else []),
        *([f"{format_bytes(impact.memory_bytes)} of memory"] if impact.memory_bytes else []),
        *([count(impact.gpus, "GPU")] if impact.gpus else []),
    ]
    verb = f"uses quota in queue {impact.queue}:" if impact.queue else "asks for"
    return f" The group {verb} {', '.join(held)}." if held else ""


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    target = request.target
    group = snapshot.pod_groups[target.group, target.namespace, target.name]
    return Intent(
        f"Deletes the empty PodGroup {group.namespace}/{group.name}.{_quota_sentence(held_by(group))}",
        (DeletePodGroup(target=group.ref, recheck=True),),
        (Effect(Change.PODGROUP_DELETED, group.ref),),
    )


RULE = Rule(
    NAME,
    title="Leaked PodGroup",
    icon="queue",
    category=Category.QUOTA,
    reads=(*kinds.POD_GROUPS, *retention.READS, kinds.CUSTOM),
    find=find,
    waits_for_age=True,
    plan=plan,
    needs_confirming=True,
    blind_without=(kinds.POD,),
    remedies={DELETE.name: Traits(may_stand=True)},
)
