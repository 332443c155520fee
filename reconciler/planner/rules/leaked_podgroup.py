"""A PodGroup with no unfinished member, whose owner is idle, or that uses quota for no clear purpose."""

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
    keeps="Its owner and every pod. If a pod joins meanwhile, the deletion is rolled back.",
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
    yield from (_unowned(snapshot, group) for group in unowned if group.key not in joined)
    named_by = grouped(
        (workload for workload in snapshot.all(Workload) if not workload.finished),
        lambda workload: {(workload.namespace, name) for name in workload.pod_groups},
    )
    for group, owners in idle:
        if group.key in joined:
            continue
        withheld = marks.keep_marks(group) + marks.tracking_marks(group)
        withheld += [
            f"The pod template of {titled(workload)} names it, and nothing would make it again."
            for workload in named_by.get((group.namespace, group.name), [])
        ]
        impact = held_by(group)
        states = [f"{titled(owner)} {_idleness(owner)}" for owner in owners]
        yield Finding(
            rule=NAME,
            object=group.ref,
            summary=f"PodGroup {group.name} is left over: {states[0]}.{_holding(impact)}",
            evidence=(
                *(f"Its owner {state}." for state in states),
                "No unfinished pod names it, or is about to be given it.",
                f"Its phase is {group.status.phase or 'not set'}.",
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
    """Report each empty group that was deleted and has not gone, so that its finding stays open."""
    if not (groups := [group for group in snapshot.all(PodGroup) if group.deleting]):
        return
    joined = members_of(snapshot, groups)
    for group in (each for each in groups if each.key not in joined):
        held, impact = [finalizer_holder(name) for name in group.metadata.finalizers], held_by(group)
        yield Finding(
            rule=NAME,
            object=group.ref,
            summary=f"PodGroup {group.name} was deleted, but has not gone yet.{_holding(impact)}",
            evidence=(
                f"It was deleted at {when(group.metadata.deletion_timestamp)}.",
                *(each.evidence for each in held),
            ),
            withheld=("It is being deleted already.", *(each.advice for each in held)),
            impact=impact,
            chain=(Link(group.ref, "Terminating", at_fault=True),),
        )


def _has_silent_owners(snapshot: Snapshot, group: PodGroup) -> bool:
    """Return whether no owner says if the group is needed: each is absent, or a resource with no known state.

    An owner of a kind that failed to be read is likely there, and busy.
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
    # Volcano looks after the group of its own Job for as long as that Job can go on.
    return not _idleness(owner) and owner.replicas is None and owner.ref.group != "batch.volcano.sh"


def _unowned(snapshot: Snapshot, group: PodGroup) -> Finding:
    impact = held_by(group)
    owners = group.metadata.owner_references
    advice = "Nothing shows that its owner is done with it."
    if not owners:
        advice = "Pods may still join this PodGroup. If it is deleted, nothing recreates it."
    elif any(owner.uid not in snapshot.by_uid for owner in owners):
        advice += " If its kind is not read, add that to custom_kinds."
    command = shlex.join(["kubectl", "delete", kinds.VOLCANO_GROUP.key, group.name, "-n", group.namespace])
    return Finding(
        rule=NAME,
        object=group.ref,
        summary=f"PodGroup {group.name} runs nothing, and {ownership(snapshot, group)}.{_holding(impact)}",
        evidence=(
            f"It was made at {when(group.metadata.creation_timestamp)}, and is {group.status.phase}.",
            "No unfinished pod names it, or is about to be given it.",
        ),
        withheld=(*marks.keep_marks(group), advice, f"If you know that it is finished with: `{command}`."),
        impact=impact,
        chain=(Link(group.ref, f"{group.status.phase}, with no pod", at_fault=True),),
    )


def _idle_owners(snapshot: Snapshot, group: PodGroup) -> list[Object]:
    """Its owners, provided that each was read and is idle. An absent one is the garbage collector's."""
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


def _holding(impact: Impact) -> str:
    held = [
        *([f"{impact.cpu_millis / 1000:g} CPU"] if impact.cpu_millis else []),
        *([f"{format_bytes(impact.memory_bytes)} of memory"] if impact.memory_bytes else []),
        *([count(impact.gpus, "GPU")] if impact.gpus else []),
    ]
    verb = f"uses quota in queue {impact.queue}:" if impact.queue else "asks for"
    return f" It {verb} {', '.join(held)}." if held else ""


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    target = request.target
    group = snapshot.pod_groups[target.group, target.namespace, target.name]
    return Intent(
        f"Deletes the empty PodGroup {group.namespace}/{group.name}.{_holding(held_by(group))}",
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
