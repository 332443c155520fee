"""Steps and effects as sentences, for pages, the API and the audit log."""

from typing import assert_never

from reconciler import steps
from reconciler.model.phrases import count, listed
from reconciler.model.quantity import format_bytes
from reconciler.planner.plan import Change, Effect, Plan

_EFFECTS = {
    Change.POD_REMOVED: "{object} is removed.",
    Change.POD_REPLACED: "{object} is replaced by a new pod.",
    Change.CLAIM_DELETED: "{object} is deleted.",
    Change.CLAIM_DETACHED: "{object} stays, with its data, but no longer belongs to the set.",
    Change.CLAIM_RESTORED: "{object} is made again.",
    Change.VOLUME_QUARANTINED: "{object} ({size}) goes into quarantine, with its data.",
    Change.VOLUME_PROTECTED: "{object} ({size}) is set to Retain while its claim is at risk.",
    Change.VOLUME_UNPROTECTED: "{object} ({size}) gets its former reclaim policy back.",
    Change.DATA_DESTROYED: "The data of {object} ({size}) is given up.",
    Change.NODE_FENCED: "{object} is declared out of service.",
    Change.NODE_UNFENCED: "{object} goes back into service.",
    Change.PODGROUP_DELETED: "{object} is deleted.",
    Change.WORKLOAD_CHANGED: "{object} is changed.",
}


def describe_effect(effect: Effect) -> str:
    return _EFFECTS[effect.change].format(object=effect.object, size=format_bytes(effect.bytes))


def irreversible(plan: Plan) -> list[str]:
    """What no later plan can undo."""
    sentences = []
    if lost := [effect for effect in plan.effects if effect.change is Change.DATA_DESTROYED]:
        size, names = format_bytes(sum(e.bytes for e in lost)), listed([e.object for e in lost])
        sentences.append(f"{size} of data on {count(len(lost), 'volume')} is given up for good: {names}.")
    if nodes := plan.objects(Change.NODE_FENCED):
        sentences.append(
            f"The volumes of {listed(nodes)} are detached at once. If the machine is still running, "
            "two writers may corrupt them."
        )
    if pods := plan.objects(Change.POD_REMOVED, Change.POD_REPLACED):
        sentences.append(
            f"What {count(len(pods), 'pod')} held in memory, logs or emptyDir is lost: {listed(pods)}."
        )
    if groups := plan.objects(Change.PODGROUP_DELETED):
        sentences.append(f"{listed(groups)} is not kept, beyond its manifest in the audit log.")
    return sentences


def describe_step(step: steps.Step) -> str:
    target = step.target
    match step:
        case steps.RetainVolume():
            return f"Set {target} to Retain, and note its claim {step.claim.name} on it."
        case steps.ReturnPolicy():
            by = f" Plan {step.retained_by} retained it." if step.retained_by else ""
            return f"Give {target} its former reclaim policy, if its claim {step.claim.name} is safe.{by}"
        case steps.DropVolume():
            return f"Let {target} go under its {step.former_policy} policy, unless a pod wants its claim."
        case steps.DeleteVolume() | steps.DeleteClaim():
            return f"Delete {target}."
        case steps.RestoreClaim():
            claim = f"{step.namespace}/{step.claim_name}"
            return f"Make the claim {claim} again on {target}, then return its former reclaim policy."
        case steps.DetachClaims():
            return f"Detach {listed(step.claims)} from {step.workload}."
        case steps.DeletePod():
            return f"Force-delete {target}." if step.because == "node-lost" else f"Delete {target}."
        case steps.AwaitReplacement():
            state = " with a Ready pod on a new claim" if step.ready_without else ""
            return f"Wait for {target} to replace {step.pod.name}{state}."
        case steps.FenceNode():
            return f"Taint {target} out of service, if its Lease stays silent."
        case steps.UnfenceNode():
            return f"Lift the out-of-service taint from {target}."
        case steps.DeletePodGroup():
            return f"Delete {target}, and make it again if a pod joins meanwhile."
        case steps.SetReplicas():
            naming = f", naming {listed(step.pods_to_delete)}" if step.pods_to_delete else ""
            return f"Scale {target} from {step.former} to {step.replicas}{naming}."
        case steps.AwaitScale():
            return f"Wait for {target} to settle at {count(step.replicas, 'replica')}."
        case steps.AwaitUpdate(ready=True):
            return f"Wait for the updated pods of {target} to be ready."
        case steps.AwaitUpdate():
            return f"Wait for {target} to reach revision {step.revision}."
        case steps.SetHold():
            return f"Pause the updates of {target}." if step.held else f"Lift the pause on {target}."
        case steps.ReplacePods():
            pods = listed([entry.pod for entry in step.pods])
            return f"Evict {pods}, and wait for each to come back on the new revision with the same claims."
    assert_never(step)
