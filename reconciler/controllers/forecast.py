"""The data that predictions share: each pod as its controller sees it (`Member`), and its predicted fate."""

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

# The fates of the pods that the scale-down itself removes, at once or later.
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
    # It cannot be predicted whether the scale-down removes this pod.
    uncertain: bool = False
    # The same, for what follows the scale-down, such as a rollout.
    uncertain_later: bool = False
    # A rollout will reach this pod only after a wait of unknown length, such as for a fix or a hook.
    deferred: bool = False
    # The rollout updates this pod, and would recreate it if a Kruise feature gate were on.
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
    # Why the controller stops before it is down to the target size. Empty if it gets there.
    stall: str = ""
    # How many extra pods a rollout keeps above the target size.
    surge: int = 0
    partition: int | None = None
    # Gives the PVCs that the controller deletes with a pod, besides those that are garbage-collected.
    deletes_with: Callable[[Pod], list[Claim]] = lambda _: []

    def having(self, *fates: Fate) -> list[Member]:
        return [member for member in self.members if member.fate in fates]


def short_hash(revision: str) -> str:
    """Return the hash at the end of a revision's name.

    Kruise labels a pod with the whole name or, under a feature gate, with only the hash.
    """
    return revision.rpartition("-")[2]


def own_pods(snapshot: Snapshot, workload: Workload) -> list[Pod]:
    """Return the workload's pods that still match its selector. Its controller releases the others."""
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
    """Return whether the pod is marked for deletion. Kruise then deletes it and its PVCs, even if paused."""
    labelled = SPECIFIED_DELETE_LABEL in pod.metadata.labels
    place = bisect_left(workload.pods_to_delete, pod.name)
    return labelled or pod.preparing_delete or pod.name in workload.pods_to_delete[place : place + 1]
