"""The working state of a prediction: each pod as its controller sees it, and what has been decided."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec

from reconciler.model.pod import LIFECYCLE_LABEL, REVISION_LABEL, SPECIFIED_DELETE_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload

# `held` waits in a preDelete hook, and `later` goes once something else has finished.
# `blocked` should go, but the controller stalls before it does.
# `recreated` and `updated` stay through the scale-down, and the rollout then replaces or changes them.
Fate = Literal["removed", "held", "later", "blocked", "recreated", "updated", "kept"]
Health = Literal["running", "starting", "not-ready", "pending", "unschedulable"]
Topic = Literal[
    "stall", "toss-up", "rollout", "partition", "hook", "manager", "budget", "behind", "unread", "scale-up"
]

# The fates of the pods that the scale-down itself takes, at once or in the end.
LEAVING: frozenset[Fate] = frozenset({"removed", "held", "later"})


class Notice(msgspec.Struct, frozen=True):
    topic: Topic
    text: str


@dataclass(slots=True, eq=False)
class Member:
    pod: Pod
    name: str
    revision: str
    updated: bool
    ready: bool
    # Ready for at least minReadySeconds.
    available: bool
    fate: Fate = "kept"
    reason: str = ""
    # The scale-down may take it or leave it.
    uncertain: bool = False
    # What follows the scale-down may take it or leave it.
    uncertain_later: bool = False
    # A rollout will reach it only after something that may take any time, such as a fix or a hook.
    deferred: bool = False
    # The rollout reaches it, and would recreate it under a feature gate.
    gated: bool = False

    def decide(self, fate: Fate, reason: str) -> None:
        self.fate, self.reason = fate, reason

    @property
    def health(self) -> Health:
        if self.ready:
            return "running" if self.available else "starting"
        if not self.pod.spec.node_name:
            return "unschedulable"
        return "pending" if self.pod.status.phase == "Pending" else "not-ready"


@dataclass
class Forecast:
    members: list[Member]
    notices: list[Notice] = field(default_factory=list)
    # Why the controller stops above the target. Empty if it does not.
    stall: str = ""
    # How many pods a rollout keeps above the target.
    surge: int = 0
    partition: int | None = None
    # The claims that the controller deletes with a pod, besides those that garbage collection does.
    deletes_with: Callable[[Pod], list[Claim]] = lambda _: []

    def having(self, *fates: Fate) -> list[Member]:
        return [member for member in self.members if member.fate in fates]


def short_hash(revision: str) -> str:
    """Kruise labels a pod with the revision's whole name or, under a feature gate, its last part."""
    return revision.rpartition("-")[2]


def own_pods(snapshot: Snapshot, workload: Workload) -> list[Pod]:
    """A controller releases a pod that its selector no longer matches."""
    pods, selector = snapshot.pods_of(workload.uid), workload.selector
    return [pod for pod in pods if selector.matches(pod.metadata.labels)] if selector else pods


def member_of(pod: Pod, workload: Workload, now: datetime) -> Member:
    labels = pod.metadata.labels
    condition = pod.condition("Ready")
    since = condition.last_transition_time if condition else None
    ready = condition is not None and condition.status == "True" and pod.status.phase == "Running"
    if ready and workload.api_version.startswith("apps.kruise.io/"):
        gate = pod.condition("InPlaceUpdateReady")
        ready = labels.get(LIFECYCLE_LABEL, "") in ("", "Normal") and (gate is None or gate.status == "True")
    wait = workload.min_ready_seconds
    available = ready and (not wait or (since is not None and (now - since).total_seconds() >= wait))
    revision, newest = short_hash(labels.get(REVISION_LABEL, "")), workload.status.update_revision
    updated = not newest or revision == short_hash(newest)
    return Member(pod, pod.metadata.name, revision, updated, ready, available)


def is_hooked(workload: Workload, pod: Pod) -> bool:
    hook = workload.lifecycle.pre_delete
    return hook is not None and hook.holds(pod)


def on_revision(pod: Pod, revision: str) -> bool:
    return short_hash(pod.metadata.labels.get(REVISION_LABEL, "")) == short_hash(revision)


def is_condemned(workload: Workload, pod: Pod) -> bool:
    """The controller will delete it and its claims, paused or not."""
    labelled = SPECIFIED_DELETE_LABEL in pod.metadata.labels
    place = bisect_left(workload.pods_to_delete, pod.name)
    return labelled or pod.preparing_delete or pod.name in workload.pods_to_delete[place : place + 1]
