"""Finds which of a plan's predicted effects the cluster does not show yet (safety rule 9).

Each step waits for the result of its own write. Later consequences are up to controllers, and may take
minutes or never happen. Examples are the PVCs that go with a fenced node's pods, and a disk that a
provisioner wipes.
"""

from collections.abc import Iterable
from contextlib import suppress

from reconciler.executor.context import Context
from reconciler.executor.reader import Reader
from reconciler.model import kinds
from reconciler.model.meta import Object, Ref
from reconciler.model.phrases import count
from reconciler.model.pod import Pod
from reconciler.model.snapshot import ALL_NAMESPACES, Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.plan import Change, Effect, Plan
from reconciler.planner.wording import listed_by_claim
from reconciler.sources.errors import ClusterError
from reconciler.steps import DeletePod, ReleaseReplica

# To check more effects than this, list their kinds instead, although that lists every PV in the cluster.
MOST_READ_BY_NAME = 20

# For each effect that a controller brings about: the kind to read, its noun, and what to say if it is unseen.
_LEFT_TO_CONTROLLERS = {
    Change.POD_REMOVED: (kinds.POD, "pod", "not seen to go"),
    Change.POD_REPLACED: (kinds.POD, "pod", "not seen to be replaced"),
    Change.CLAIM_DELETED: (kinds.CLAIM, "PVC", "not seen to go"),
    Change.VOLUME_QUARANTINED: (kinds.VOLUME, "PV", "not seen in quarantine"),
    Change.DATA_DESTROYED: (kinds.VOLUME, "PV", "not seen to go"),
}


def unseen_in(snapshot: Snapshot, effects: Iterable[Effect]) -> list[Effect]:
    return [effect for effect in effects if not _shows(snapshot, effect)]


def _shows(snapshot: Snapshot, effect: Effect) -> bool:
    if snapshot.gaps([_LEFT_TO_CONTROLLERS[effect.change][0]], effect.object.namespace):
        return False
    return _shown_by(snapshot.by_uid.get(effect.object.uid), effect)


def _shown_by(found: Object | None, effect: Effect) -> bool:
    if effect.change is Change.VOLUME_QUARANTINED:
        return isinstance(found, Volume) and found.quarantined
    return found is None


def _find(reader: Reader, ref: Ref) -> Object | None:
    live = reader.get(ref, Object)
    return live.object if live else None


def look_for_effects(context: Context) -> list[Effect]:
    """Return the plan's effects that a live read does not show. If the read fails, all stay unseen."""
    progress, reader = context.progress, Reader(context.connection)
    awaited = progress.unseen or [e for e in context.plan.effects if e.change in _LEFT_TO_CONTROLLERS]
    with suppress(ClusterError):
        _note_started_pods(context, reader, awaited)
    seen = {(Change.VOLUME_QUARANTINED, ref) for ref in context.seen_in_quarantine}
    awaited = [e for e in awaited if e not in progress.needless and (e.change, e.object) not in seen]
    if not awaited:
        return []
    namespaces = {effect.object.namespace for effect in awaited} - {""}
    needed = tuple({_LEFT_TO_CONTROLLERS[effect.change][0] for effect in awaited})
    try:
        if len(awaited) <= MOST_READ_BY_NAME:
            return [e for e in awaited if not _shown_by(_find(reader, e.object), e)]
        snapshot = context.read(namespaces.pop() if len(namespaces) == 1 else ALL_NAMESPACES, (), also=needed)
    except ClusterError:
        return awaited
    return unseen_in(snapshot, awaited)


def _note_started_pods(context: Context, reader: Reader, awaited: list[Effect]) -> None:
    """Record each Pending pod that was scheduled before its step ran. No step deletes such a pod."""
    waiting = {
        step.target if isinstance(step, DeletePod) else step.pod
        for step in context.plan.steps
        if isinstance(step, ReleaseReplica) or (isinstance(step, DeletePod) and step.because == "unscheduled")
    }
    progress = context.progress
    for effect in awaited:
        if (
            effect.change is Change.POD_REPLACED
            and effect.object in waiting
            and effect not in progress.needless
        ):
            live = reader.get(effect.object, Pod)
            if live and live.object.spec.node_name and not live.object.deleting:
                progress.needless.append(effect)
                progress.left.append(f"{effect.object} started by itself, so it did not have to be replaced.")


def describe_unseen(plan: Plan, unseen: list[Effect]) -> str:
    """Return a sentence that lists the unseen effects, or "" if there are none.

    It is shown instead of the plan's summary, which would describe them as done.
    """
    parts = [
        f"{count(len(refs), noun)} {state} ({listed_by_claim(plan, refs)})"
        for change, (_, noun, state) in _LEFT_TO_CONTROLLERS.items()
        if (refs := [effect.object for effect in unseen if effect.change is change])
    ]
    return f"Its steps are done, and the rest is up to the cluster: {'; '.join(parts)}." if parts else ""
