"""Safety rule 7 for pods: the claims that go when a pod does."""

from collections.abc import Collection

from reconciler.controllers.garbage import (
    dependents_of,
)
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.plan import Change, Effect


def removals(snapshot: Snapshot, pods: Collection[Pod]) -> list[Effect]:
    return [*(Effect(Change.POD_REMOVED, pod.ref) for pod in pods), *removals_after(snapshot, pods)]


def removals_after(snapshot: Snapshot, pods: Collection[Pod]) -> list[Effect]:
    following = (each for each in dependents_of(snapshot, pods) if isinstance(each, Pod))
    return [Effect(Change.POD_REMOVED, pod.ref) for pod in following]


def fate_of(claims: list[Claim]) -> str:
    """A sentence to follow another, or nothing."""
    if not claims:
        return ""
    names = listed(claim.name for claim in claims)
    size = format_bytes(sum(claim.size for claim in claims))
    return f" That deletes {count(len(claims), 'claim')} ({names}), whose {size} is kept in quarantine."
