"""What a plan leaves in the cluster beyond what it set out to do."""

from collections.abc import Sequence
from typing import Any

from reconciler import steps
from reconciler.executor.context import Context
from reconciler.executor.handler import Handler
from reconciler.executor.handlers.rollout import may_be_unpaused
from reconciler.executor.progress import Progress, StepProgress
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.storage import Volume
from reconciler.planner.plan import Change, Plan
from reconciler.sources.errors import ClusterError

# A restore that stops after making its claim leaves the volume on Retain, too.
_RETAINING = (steps.RetainVolume, steps.RestoreClaim)


def note_leftovers(context: Context, handlers: Sequence[Handler[Any]]) -> None:
    progress = context.progress
    succeeded = progress.ending == "succeeded"
    # A plan that only retains does so for another manager's change, and is tidied once that has come.
    if succeeded and not all(isinstance(h.step, steps.RetainVolume) for h in handlers):
        letting_go = steps.ReturnPolicy | steps.DropVolume
        # A claim that is meant to go, at once or after a hook, has no step that returns its volume's policy.
        lost = {name for each in progress.comparisons for name in each.observed}
        meant = context.plan.objects(Change.CLAIM_DELETED) if progress.comparisons else []
        spared = {claim.name for claim in meant} - lost
        # Nor has one that is at risk from a stalled change, which the plan has let go on.
        returned = {step.target for step in context.plan.steps if isinstance(step, steps.ReturnPolicy)}
        awaiting = set(context.plan.objects(Change.VOLUME_PROTECTED)) - returned
        suspects = [
            h
            for h in handlers
            if (isinstance(h.step, letting_go) and not h.record.accepted)
            or (isinstance(h.step, steps.RetainVolume) and h.step.claim.name in spared)
            or h.step.target in awaiting
        ]
    else:
        suspects = [h for h in handlers if isinstance(h.step, _RETAINING) and _has_retained(h.record)]
    quarantined: list[Ref] = []
    progress.retained = []
    reachable = True
    for handler in {h.step.target: h for h in suspects}.values():
        try:
            live = handler.client.get(handler.step.target, Volume) if reachable else None
        except ClusterError:
            reachable = False
        if not reachable:
            progress.retained.append(handler.step.target)
        elif live is not None and live.object.retention is not None:
            (quarantined if live.object.quarantined else progress.retained).append(handler.step.target)

    left = [] if succeeded else [text for handler in handlers if (text := handler.left_behind())]
    if quarantined:
        left.append(f"In quarantine: {count(len(quarantined), 'volume')} ({listed(quarantined)}).")
    if progress.retained:
        volumes = f"{count(len(progress.retained), 'volume')} ({listed(progress.retained)})"
        left.append(f"Left on Retain, as their claims might still be deleted: {volumes}.")
    progress.left = list(dict.fromkeys([*progress.left, *left]))


def abandon(plan: Plan, progress: Progress, message: str) -> Progress:
    """End a plan whose cluster cannot be used at all. Nothing is put back, and no Retain is lifted."""
    records = list(zip(plan.steps, progress.steps, strict=False))
    for _, record in records:
        if record.state == "running":
            record.state, record.note = "failed", message
    written = [step for step, record in records if record.wrote and record.state != "put-back"]
    progress.state = progress.ending = "failed"
    progress.message, progress.wait_seconds = message, 0
    progress.retained = [step.target for step in written if isinstance(step, _RETAINING)]
    if written:
        progress.left = [
            f"{count(len(written), 'step')} wrote to the cluster, and nothing could be put back."
        ]
    elif any(record.wrote for _, record in records):
        progress.left = ["All that it wrote has been put back."]
    else:
        progress.left = ["Nothing was written."]
    holds = [(step, record) for step, record in records if isinstance(step, steps.SetHold) and record.wrote]
    if holds:
        last, record = holds[-1]
        # Only a hold that is done, or a lift that was put back, is known to have left it paused.
        if record.state != ("done" if last.held else "put-back"):
            progress.left.append(may_be_unpaused(last.target))
    return progress


def _has_retained(record: StepProgress) -> bool:
    return record.state == "done" or (record.wrote and record.state != "put-back")
