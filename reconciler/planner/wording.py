"""Turns a plan's effects into sentences for pages, the API and the audit log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reconciler import steps
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes
from reconciler.planner.plan import Change, Effect, Plan
from reconciler.planner.request import Purge

_EFFECTS = {
    Change.POD_REMOVED: "{object} is removed.",
    Change.POD_REPLACED: "{object} is replaced by a new pod.",
    Change.CLAIM_DELETED: "{object} is deleted.",
    Change.CLAIM_DETACHED: "{object} stays, with its data, but no longer belongs to the set.",
    Change.CLAIM_RESTORED: "{object} is recreated.",
    Change.NAMESPACE_MADE: "{object} is recreated.",
    Change.VOLUME_REMADE: "{volume} is recreated from its saved manifest.",
    Change.VOLUME_QUARANTINED: "{volume} goes into quarantine, with its data.",
    Change.VOLUME_PROTECTED: "{volume} is set to Retain while its PVC is at risk.",
    Change.VOLUME_UNPROTECTED: "{volume} gets its former reclaim policy back.",
    Change.DATA_DESTROYED: "{volume} is deleted, and its data is lost.",
    Change.SNAPSHOT_AT_RISK: "{object} may be destroyed with its PV, as some storage drivers do.",
    Change.NODE_FENCED: "{object} is declared out of service.",
    Change.NODE_UNFENCED: "{object} goes back into service.",
    Change.PODGROUP_DELETED: "{object} is deleted.",
    Change.WORKLOAD_CHANGED: "{object} is changed.",
}
# A restored PV can stay on Retain for reasons other than a risk. The plan's summary gives the reason.
_RESTORED_EFFECTS = _EFFECTS | {Change.VOLUME_PROTECTED: "{volume} stays on Retain after the restore."}


def _claims_by_volume(plan: Plan) -> Iterator[tuple[Ref, Ref]]:
    """Yield each PV of the plan with its PVC, by which people know it. A PV's name is usually a UUID."""
    for step in plan.steps:
        match step:
            case steps.DeleteClaim(volume=Ref() as volume):
                yield volume, step.target
            case steps.BindVolumes():
                yield from ((each.volume, each.claim) for each in step.restorations)
            case (
                steps.RetainVolume()
                | steps.AdoptVolume()
                | steps.ReturnPolicy()
                | steps.DropVolume()
                | steps.DeleteVolume()
                | steps.RestoreClaim()
            ) if step.claim:
                yield step.target, step.claim


def _claim_noun(plan: Plan) -> str:
    """Return "former PVC" for a purge, since another PVC may have that name by now, and else "PVC"."""
    return "former PVC" if isinstance(plan.request, Purge) else "PVC"


def describe_target(plan: Plan) -> str:
    target = plan.request.target
    for step in plan.steps:
        if (
            isinstance(step, steps.BindVolumes)
            and len(step.restorations) > 1
            and target.kind == "PersistentVolume"
        ):
            return f"{count(len(step.restorations), 'PVC')} in {step.target.name}"
    claim = dict(_claims_by_volume(plan)).get(target)
    return f"PV of {claim.name}" if claim else target.name


def describe_effects(plan: Plan, effects: Iterable[Effect]) -> list[str]:
    claims = dict(_claims_by_volume(plan))
    binds = (step for step in plan.steps if isinstance(step, steps.BindVolumes))
    restored = {each.volume.name for step in binds for each in step.restorations}
    sentences = []
    for effect in effects:
        ref, size = effect.object, format_bytes(effect.bytes)
        volume = f"The PV {ref.name} ({size})"
        if claim := claims.get(ref):
            volume = f"The PV of the {_claim_noun(plan)} {claim.namespace}/{claim.name} ({size}, {ref.name})"
        wording = _RESTORED_EFFECTS if ref.name in restored else _EFFECTS
        sentences.append(wording[effect.change].format(object=ref, volume=volume))
    return sentences


def listed_by_claim(plan: Plan, objects: Sequence[Ref]) -> str:
    """Return a list of the PVs to follow their count. They go by their PVCs' names, if all are known."""
    claims = dict(_claims_by_volume(plan))
    if not all(ref in claims for ref in objects):
        return listed(objects)
    whose = f"that of the {_claim_noun(plan)}" if len(objects) == 1 else "those of the PVCs"
    return f"{whose} {listed(claims[ref] for ref in objects)}"


def describe_precautions(plan: Plan) -> list[str]:
    """Return a sentence for each reason that the plan has to retain PVs whose PVCs it does not delete."""
    by_cause = defaultdict(list)
    for step in filter(plan.is_precaution, plan.steps):
        by_cause[plan.precautions[step.target.uid]].append(step.target)
    return [
        f"This plan may unblock other work in the cluster, and {cause}. So the plan first sets "
        f"{count(len(volumes), 'PV')} to Retain ({listed_by_claim(plan, volumes)}), which keeps the data."
        for cause, volumes in by_cause.items()
    ]


def describe_unsure(plan: Plan) -> str:
    """Return sentences on what the plan removes beyond its effects, which name only what is certain."""
    changes = Counter(effect.change for effect in plan.unsure_effects)
    pods = changes[Change.POD_REMOVED] + changes[Change.POD_REPLACED]
    if not pods:
        return ""
    more = "more pod" if plan.objects(Change.POD_REMOVED, Change.POD_REPLACED) else "pod"
    text = (
        f"The plan removes or replaces {count(pods, more)}. The choice depends on a tie between pods, or on "
        "a rollout that is waiting."
    )
    if claims := changes[Change.CLAIM_DELETED]:
        size = format_bytes(sum(effect.bytes for effect in plan.unsure_effects))
        text += f" That deletes up to {count(claims, 'PVC')}, and puts up to {size} in quarantine."
    return text


def irreversible(plan: Plan) -> list[str]:
    """Return a sentence for each result of the plan that no later plan can undo."""
    sentences = []
    if lost := [effect for effect in plan.effects if effect.change is Change.DATA_DESTROYED]:
        size, names = (
            format_bytes(sum(e.bytes for e in lost)),
            listed_by_claim(plan, [e.object for e in lost]),
        )
        sentences.append(f"{size} of data on {count(len(lost), 'PV')} is lost for good: {names}.")
    if snapshots := plan.objects(Change.SNAPSHOT_AT_RISK):
        sentences.append(
            f"Some drivers, such as Longhorn, destroy a PV's snapshots with it: {listed(snapshots)}."
        )
    if nodes := plan.objects(Change.NODE_FENCED):
        sentences.append(
            f"The PVs attached to {listed(nodes)} are detached at once. If the machine is still running, "
            "two pods may write to the same PV and corrupt it."
        )
    if pods := plan.objects(Change.POD_REMOVED, Change.POD_REPLACED):
        sentences.append(
            f"The memory, logs and emptyDir files of {count(len(pods), 'pod')} are lost: {listed(pods)}."
        )
    if unsure := describe_unsure(plan):
        sentences.append(f"{unsure} Each such pod loses its memory, logs and emptyDir files.")
    if groups := plan.objects(Change.PODGROUP_DELETED):
        sentences.append(
            f"PodGroup {listed(groups)} is deleted for good. Only its manifest stays, in the audit log."
        )
    return sentences
