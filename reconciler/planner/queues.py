"""Reports on Volcano's queues: which PodGroups use quota while running nothing, and which are waiting."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.controllers.garbage import is_gone
from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.meta import Ref
from reconciler.model.phrases import count
from reconciler.model.pod import Pod
from reconciler.model.podgroup import DEFAULT_QUEUE, VOLCANO, PodGroup, groups_joined_by, possible_members
from reconciler.model.policy import Policy
from reconciler.model.quantity import LARGEST, amount, whole
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.planner.finding import Impact
from reconciler.planner.plan import Refusal


def is_admitted(group: PodGroup) -> bool:
    """Return whether Volcano counts the group against its queue: from admission until completion."""
    return group.ref.group == VOLCANO and group.status.phase not in ("", "Pending", "Completed")


def asked_by(group: PodGroup) -> Impact:
    # Volcano may list a resource as `cpu`, as `requests.cpu`, or as both.
    resources = sorted((group.spec.min_resources or {}).items(), reverse=True)
    plain = {key.removeprefix("requests."): value for key, value in resources}
    gpus = (
        value for key, value in plain.items() if key.endswith(("/gpu", "gpu-number")) and "limits." not in key
    )
    return Impact(
        queue=_queue_of(group),
        cpu_millis=min(int(amount(plain.get("cpu", 0)) * 1000), LARGEST),
        memory_bytes=whole(plain.get("memory", 0)),
        gpus=min(sum(map(whole, gpus)), LARGEST),
    )


def held_by(group: PodGroup) -> Impact:
    charged = is_admitted(group) or group.ref.group != VOLCANO
    return asked_by(group) if charged else Impact(queue=_queue_of(group))


def _queue_of(group: PodGroup) -> str:
    return group.spec.queue or (DEFAULT_QUEUE if group.ref.group == VOLCANO else "")


def members_of(snapshot: Snapshot, groups: list[PodGroup]) -> dict[tuple[str, str, str], list[Pod]]:
    """Return each group's unfinished pods, by the group's key."""
    candidates = possible_members(snapshot.all(Pod), {group.name for group in groups})
    return grouped((pod for pod in candidates if not pod.finished), lambda pod: set(groups_joined_by(pod)))


def ownership(snapshot: Snapshot, group: PodGroup) -> str:
    """Return a clause that says who owns the group."""
    owner = group.controller or next(iter(group.metadata.owner_references), None)
    if owner is None:
        return "it has no owner"
    named = f"{owner.kind} {owner.name}"
    if owner.uid in snapshot.by_uid:
        return f"it belongs to {named}"
    gone = is_gone(snapshot, group.namespace, owner)
    return f"its owner {named} {'is gone' if gone else 'was not found, or is of a kind that is not read'}"


def jobs_without_group(snapshot: Snapshot) -> Iterator[CustomResource]:
    """Yield the Volcano Jobs that wait in a queue and have no PodGroup.

    A group that merely has the Job's name counts only if it has no owner, as it may be an earlier Job's.
    """
    for job in snapshot.all(CustomResource):
        if not job.waits_in_queue or job.deleting or snapshot.gaps([kinds.VOLCANO_GROUP], job.namespace):
            continue
        keys = ((VOLCANO, job.namespace, name) for name in (f"{job.name}-{job.uid}", job.name))
        named = filter(None, map(snapshot.pod_groups.get, keys))
        owned = (each for each in snapshot.dependents(job.uid) if isinstance(each, PodGroup))
        if not any(owned) and all(group.metadata.owner_references for group in named):
            yield job


@dataclass(frozen=True)
class Entry:
    object: Ref
    state: str
    # A sentence on the entry's pods and its owner.
    note: str
    made_at: datetime | None
    # The resources that it asks for. None for a Job without a PodGroup.
    asks: Impact | None = None


@dataclass
class Queue:
    name: str
    # The groups that were admitted, and have no pod on a node.
    idle: list[Entry] = field(default_factory=list)
    waiting: list[Entry] = field(default_factory=list)
    running: list[Entry] = field(default_factory=list)

    @property
    def idle_total(self) -> Impact:
        asked = [entry.asks for entry in self.idle if entry.asks]
        return Impact(
            cpu_millis=sum(each.cpu_millis for each in asked),
            memory_bytes=sum(each.memory_bytes for each in asked),
            gpus=sum(each.gpus for each in asked),
        )


def queues(snapshot: Snapshot, policy: Policy) -> dict[str, Queue]:
    """Return each queue that a PodGroup or a Job names, with its largest idle and oldest groups first."""
    if gaps := snapshot.gaps([kinds.VOLCANO_GROUP, kinds.POD]):
        raise Refusal("read-incomplete", *(f"{gap}." for gap in gaps))
    groups = [group for group in snapshot.all(PodGroup) if group.ref.group == VOLCANO]
    members = members_of(snapshot, groups)
    found: dict[str, Queue] = {}
    for group in sorted(groups, key=_oldest_first):
        asks, pods = asked_by(group), members.get(group.key, [])
        queue = found.setdefault(asks.queue, Queue(asks.queue))
        placed = sum(bool(pod.spec.node_name) for pod in pods)
        if group.status.phase == "Completed" and not placed:
            continue
        has = f"{placed:,} of {count(len(pods), 'pod')} on a node" if pods else "no unfinished pod"
        note = f"The group has {has}, and {ownership(snapshot, group)}."
        if policy.excludes(group.namespace):
            note += " The cluster's policy excludes this namespace, so the group gets no finding."
        section = queue.running if placed else queue.idle if is_admitted(group) else queue.waiting
        made = group.metadata.creation_timestamp
        section.append(Entry(group.ref, group.status.phase or "Pending", note, made, asks))
    for job in jobs_without_group(snapshot):
        note = "This Volcano Job has no PodGroup, so the scheduler does not know of it."
        entry = Entry(job.ref, "No PodGroup", note, job.metadata.creation_timestamp)
        found.setdefault(job.waits_in_queue, Queue(job.waits_in_queue)).waiting.append(entry)
    for queue in found.values():
        queue.idle.sort(key=lambda entry: (-entry.asks.gpus, -entry.asks.cpu_millis) if entry.asks else ())
    return dict(sorted(found.items()))


def _oldest_first(group: PodGroup) -> float:
    made = group.metadata.creation_timestamp
    return made.timestamp() if made else 0
