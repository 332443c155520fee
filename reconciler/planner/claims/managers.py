"""Finds the other tools that control a workload's replicas or pause, and the change to make in each.

Fleetkeeper does not write a field that an autoscaler, a GitOps tool or an operator would change back. This is
safety rule 11 in docs/architecture.md.
"""

from collections.abc import Iterable
from typing import NamedTuple

from reconciler.model.autoscaler import KEDA_PAUSED_REPLICAS, Autoscaler
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.model.wire.cloneset import pause_path, reuse_fields
from reconciler.model.workload import HOLD_ANNOTATION, Workload
from reconciler.planner.claims.marks import tracking_tools

# GitOps tools, by the prefix of their field manager's name.
_GITOPS = {
    "argocd": "Argo CD",
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
    "flux": "Flux",
    "fleetagent": "Rancher Fleet",
    "configsync.gke.io": "Config Sync",
}


class Rival(NamedTuple):
    """Another tool that controls a field: why it would undo a change, and what to do instead."""

    why: str
    instead: str

    def __str__(self) -> str:
        return f"{self.why} {self.instead}"


def _gitops(managers: Iterable[str]) -> list[str]:
    return sorted({tool for name in managers for start, tool in _GITOPS.items() if name.startswith(start)})


def git_owns_policy(volume: Volume) -> bool:
    """Return whether a GitOps tool manages the PV, and so would undo a change to Retain.

    A PV that such a tool tracks counts, no matter who last wrote the reclaim policy.
    """
    return git_wrote_policy(volume) or bool(tracking_tools(volume))


def git_wrote_policy(volume: Volume) -> bool:
    """Return whether a GitOps tool applied the PV's present reclaim policy.

    Whoever changes a field takes it from its earlier managers, so this is never about an earlier value.
    """
    return bool(_gitops(volume.policy_managers))


def policy_to_return(volume: Volume) -> str:
    """Return the PV's former policy, or Retain if Git has applied that since or may now declare it."""
    note = volume.retention
    taken_over = note and not note.policy_from_git and git_owns_policy(volume)
    return "Retain" if taken_over or (note and git_wrote_policy(volume)) else volume.former_policy


def tracked_by(workload: Workload) -> str:
    """Return the GitOps tool that applies the workload, whichever fields it owns, or an empty string."""
    tools = tracking_tools(workload) + _gitops(workload.managers.replicas)
    return tools[0] if tools else ""


def autoscalers_of(snapshot: Snapshot, workload: Workload) -> list[Autoscaler]:
    """Return the workload's autoscalers. An HPA that a KEDA ScaledObject owns is left out."""
    scalers = [scaler for scaler in snapshot.all(Autoscaler) if scaler.scales(workload)]
    return [scaler for scaler in scalers if not any(scaler.owned_by(other.uid) for other in scalers)]


def _autoscaler_rival(scaler: Autoscaler, replicas: int) -> Rival:
    sets = f"sets the replicas, from {scaler.min_replicas:,} to {scaler.max_replicas:,}"
    owner = scaler.controller
    if not scaler.is_keda and not (owner and owner.kind == "ScaledObject"):
        if not replicas:
            return Rival(
                f"{scaler.ref} {sets}, and would stop scaling at zero.", "Remove the autoscaler first."
            )
        instead = (
            f"Set `spec.maxReplicas: {replicas}` on the autoscaler instead, with `minReplicas` no higher."
        )
        return Rival(f"{scaler.ref} {sets}, and would undo this.", instead)
    # KEDA undoes edits to its HPA, so the change is always to the ScaledObject.
    name = scaler.name if scaler.is_keda or not owner else owner.name
    why = f"KEDA's ScaledObject {scaler.namespace}/{name} {sets}, and would undo this"
    pin = f'Annotate the ScaledObject with `{KEDA_PAUSED_REPLICAS}: "{replicas}"` instead.'
    if scaler.paused:
        return Rival(f"{why}, at the latest when its pause ends.", pin)
    instead = (
        f"Set `spec.maxReplicaCount: {replicas}` on the ScaledObject instead, with `minReplicaCount` no "
        "higher."
    )
    return Rival(f"{why}.", instead if replicas else pin)


def replica_rivals(snapshot: Snapshot, workload: Workload, replicas: int) -> list[Rival]:
    rivals = [_autoscaler_rival(scaler, replicas) for scaler in autoscalers_of(snapshot, workload)]
    rivals += [
        Rival(
            f"{tool} manages the replicas and would undo this.", f"Commit `spec.replicas: {replicas}` in Git."
        )
        for tool in _gitops(workload.managers.replicas)
    ]
    if owner := workload.controller:
        why = f"{owner.kind} {owner.name} controls this workload and would undo the change."
        rivals.append(Rival(why, f"Scale that {owner.kind} instead."))
    return rivals


def reuse_rivals(clone_set: Workload) -> list[Rival]:
    """Return who would turn PVC reuse off again while a restore needs it on."""
    ((field, value),) = reuse_fields(clone_set.ref, reuse=True)["scaleStrategy"].items()
    needs = f"CloneSet {clone_set.name} takes earlier PVCs only with PVC reuse on"
    change = (
        f"Commit `spec.scaleStrategy.{field}: {str(value).lower()}` in Git until the restore has finished."
    )
    rivals = [
        Rival(f"{needs}, and {tool} keeps that off.", change) for tool in _gitops(clone_set.managers.reuse)
    ]
    if owner := clone_set.controller:
        why = f"{needs}, and {owner.kind} {owner.name} would turn that off again."
        rivals.append(Rival(why, f"Turn PVC reuse on in that {owner.kind} until the restore has finished."))
    return rivals


def pause_change(workload: Workload, paused: bool) -> str:
    """Return the change to commit in Git to pause or unpause the workload.

    The field's path depends on the manifest's API version. At the wrong path it is dropped, and has no
    effect.
    """
    version = workload.managers.manifest_version or workload.api_version
    field = f"`spec.{'.'.join(pause_path(version))}: {str(paused).lower()}`"
    if not workload.managers.manifest_version and not version.endswith("/v1alpha1"):
        field += " (without `rollingUpdate` in a v1alpha1 manifest)"
    if paused:
        return f'Commit {field} in Git, with the annotation `{HOLD_ANNOTATION}: "true"`.'
    return f"Commit {field} in Git, and remove the annotation `{HOLD_ANNOTATION}`."


def paused_in_git(workload: Workload) -> bool:
    return workload.paused and bool(_gitops(workload.managers.paused))


def pause_rivals(workload: Workload, paused: bool) -> list[Rival]:
    rivals = [
        Rival(f"{tool} manages the pause and would undo a change to it.", pause_change(workload, paused))
        for tool in _gitops(workload.managers.paused)
    ]
    if workload.released_in_steps:
        why = (
            "Kruise Rollouts manages this set's pause and partition, and unpauses the set when a release "
            "starts."
        )
        rivals.append(Rival(why, "Pause the release in its Rollout instead."))
    if owner := workload.controller:
        why = f"{owner.kind} {owner.name} controls this set and would undo a change to its pause."
        rivals.append(Rival(why, f"Make the change in that {owner.kind}."))
    return rivals
