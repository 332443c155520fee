"""A PodGroup with no unfinished member, whose owner is at zero replicas or has finished."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.meta import Object
from reconciler.model.phrases import count, titled
from reconciler.model.pod import Pod
from reconciler.model.podgroup import VOLCANO, PodGroup, groups_joined_by, possible_members
from reconciler.model.policy import Policy
from reconciler.model.quantity import LARGEST, amount, format_bytes, whole
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.workload import Workload
from reconciler.planner import retention
from reconciler.planner.claims import marks
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeletePodGroup

NAME = "leaked-podgroup"
DELETE = Remedy(
    "delete",
    "Delete the PodGroup.",
    keeps="Its owner and every pod. If a pod joins meanwhile, the group is put back.",
    loses="The group, and its place in the queue.",
)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    idle = [
        (group, owners)
        for group in snapshot.all(PodGroup)
        if not group.deleting and (owners := _idle_owners(snapshot, group))
    ]
    if not idle:
        return
    candidates = possible_members(snapshot.all(Pod), {group.name for group, _ in idle})
    joined = {key for pod in candidates if not pod.finished for key in groups_joined_by(pod)}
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
        impact = _held(group)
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


def _held(group: PodGroup) -> Impact:
    # Volcano charges a queue only once it has admitted the group.
    waiting = group.ref.group == VOLCANO and group.status.phase == "Pending"
    resources = {} if waiting else group.spec.min_resources or {}
    # Volcano lists a resource plainly, under a quota's prefix, or both.
    plain = {key.removeprefix("requests."): value for key, value in sorted(resources.items(), reverse=True)}
    gpus = (
        value for key, value in plain.items() if key.endswith(("/gpu", "gpu-number")) and "limits." not in key
    )
    return Impact(
        queue=group.spec.queue,
        cpu_millis=min(int(amount(plain.get("cpu", 0)) * 1000), LARGEST),
        memory_bytes=whole(plain.get("memory", 0)),
        gpus=min(sum(map(whole, gpus)), LARGEST),
    )


def _holding(impact: Impact) -> str:
    held = [
        *([f"{impact.cpu_millis / 1000:g} CPU"] if impact.cpu_millis else []),
        *([f"{format_bytes(impact.memory_bytes)} of memory"] if impact.memory_bytes else []),
        *([count(impact.gpus, "GPU")] if impact.gpus else []),
    ]
    verb = f"holds, in queue {impact.queue}," if impact.queue else "asks for"
    return f" It {verb} {', '.join(held)}." if held else ""


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    target = request.target
    group = snapshot.pod_groups[target.group, target.namespace, target.name]
    return Intent(
        f"Deletes the empty PodGroup {group.namespace}/{group.name}.{_holding(_held(group))}",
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
