"""Reports what an ended plan leaves behind in the cluster, such as PVs on Retain or a paused CloneSet."""

from collections.abc import Sequence
from typing import Any

from reconciler import steps
from reconciler.executor.context import Context
from reconciler.executor.handler import Handler
from reconciler.executor.handlers.rollout import may_be_unpaused
from reconciler.executor.progress import Progress
from reconciler.executor.rollout_state import describe_rollout
from reconciler.model.meta import Ref
from reconciler.model.phrases import count
from reconciler.model.restoring import RESTORE_FINALIZER
from reconciler.model.storage import Volume
from reconciler.planner.plan import Plan
from reconciler.planner.wording import listed_by_claim
from reconciler.sources.errors import ClusterError

_QUARANTINED = "In quarantine"
_RETAINED = "Left on Retain"
_UNSEEN = "Perhaps left on Retain, as the cluster did not answer"


def unreturned(plan: Plan, progress: Progress) -> list[Ref]:
    """Return the PVs that the plan may have left on Retain, going by its saved progress alone."""
    volumes: dict[Ref, None] = {}
    for step, record in zip(plan.steps, progress.steps, strict=False):
        wrote = record.wrote and record.state != "put-back"
        match step:
            case steps.RetainVolume() if wrote:
                volumes[step.target] = None
            case steps.BindVolumes() if wrote:
                volumes |= {each.volume: None for each in step.restorations}
            case steps.FinishRestore() if record.state == "done":
                for each in step.restorations:
                    volumes.pop(each.volume, None)
            case steps.RestoreClaim() | steps.ReturnPolicy() | steps.DropVolume():
                if record.state == "done" and record.accepted:
                    volumes.pop(step.target, None)
                elif wrote or record.state == "done":
                    volumes[step.target] = None
    return list(volumes)


def note_leftovers(context: Context, handlers: Sequence[Handler[Any]]) -> None:
    progress = context.progress
    left = []
    if progress.ending != "succeeded":
        left = [*describe_rollout(handlers[0]), *(text for h in handlers if (text := h.left_behind()))]
    places: dict[str, list[Ref]] = {_QUARANTINED: [], _RETAINED: [], _UNSEEN: []}
    refs = unreturned(context.plan, progress)
    unknown = [ref for ref in refs if ref not in context.seen_in_quarantine]
    try:
        volumes = handlers[0].client.each_named(unknown, Volume)
    except ClusterError:
        volumes, places[_UNSEEN] = {}, unknown
    for ref in refs:
        if ref in context.seen_in_quarantine:
            places[_QUARANTINED].append(ref)
        elif (live := volumes.get(ref.name)) and live.object.stands_for(ref) and live.object.retention:
            places[_QUARANTINED if live.object.quarantined else _RETAINED].append(ref)
    left += [
        f"{place}: {count(len(refs), 'PV')} ({listed_by_claim(context.plan, refs)})."
        for place, refs in places.items()
        if refs
    ]
    progress.left = list(dict.fromkeys([*progress.left, *left]))


def abandon(plan: Plan, progress: Progress, message: str) -> Progress:
    """End a plan whose cluster cannot be used at all. Nothing is rolled back, and every Retain stays."""
    records = list(zip(plan.steps, progress.steps, strict=False))
    for _, record in records:
        if record.state == "running":
            record.state, record.note = "failed", message
    written = [step for step, record in records if record.wrote and record.state != "put-back"]
    progress.state = progress.ending = "failed"
    progress.message, progress.wait_seconds = message, 0
    if written:
        progress.left = [
            f"{count(len(written), 'step')} wrote to the cluster, and nothing could be rolled back."
        ]
    elif any(record.wrote for _, record in records):
        progress.left = ["Everything that the plan changed has been rolled back."]
    else:
        progress.left = ["Nothing was written."]
    if any(isinstance(step, steps.BarClaims) for step in written):
        progress.left.append(
            f"PVCs may still have the finalizer {RESTORE_FINALIZER}, which keeps a deleted one from going. "
            "Restore again to carry on, or take it off the PVCs that are not Terminating."
        )
    holds = [(step, record) for step, record in records if isinstance(step, steps.SetHold) and record.wrote]
    if holds:
        last, record = holds[-1]
        # The set is known to be paused only if a pause was completed, or an unpause was rolled back.
        if record.state != ("done" if last.held else "put-back"):
            progress.left.append(may_be_unpaused(last.target))
    return progress
