"""Safety rule 11: who else decides a workload's replicas or its pause, and the change to make there."""

from collections.abc import Iterable
from typing import NamedTuple

from reconciler.model.autoscaler import Autoscaler
from reconciler.model.snapshot import Snapshot
from reconciler.model.wire.cloneset import pause_path
from reconciler.model.workload import HOLD_ANNOTATION, Workload
from reconciler.planner.claims.marks import tracking_tools

# By the start of the field manager's name.
_GITOPS = {
    "argocd": "Argo CD",
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
    "flux": "Flux",
    "fleetagent": "Rancher Fleet",
    "configsync.gke.io": "Config Sync",
}


class Rival(NamedTuple):
    why: str
    instead: str

    def __str__(self) -> str:
        return f"{self.why} {self.instead}"


def _gitops(managers: Iterable[str]) -> list[str]:
    return sorted({tool for name in managers for start, tool in _GITOPS.items() if name.startswith(start)})


def tracked_by(workload: Workload) -> str:
    """The GitOps tool that applies it, whichever fields that tool owns."""
    tools = tracking_tools(workload) + _gitops(workload.managers.replicas)
    return tools[0] if tools else ""


def replica_rivals(snapshot: Snapshot, workload: Workload, replicas: int) -> list[Rival]:
    rivals = [
        Rival(
            f"{scaler.ref} sets the replicas, from {scaler.min_replicas:,} to {scaler.max_replicas:,}, and "
            + ("would stop scaling at zero." if not replicas else "would undo this."),
            f"Set its `spec.maxReplicas: {replicas}` instead, with `minReplicas` no higher."
            if replicas
            else "Remove it first.",
        )
        for scaler in snapshot.all(Autoscaler)
        if scaler.scales(workload)
    ]
    rivals += [
        Rival(
            f"{tool} manages the replicas and would undo this.", f"Commit `spec.replicas: {replicas}` in Git."
        )
        for tool in _gitops(workload.managers.replicas)
    ]
    if owner := workload.controller:
        why = f"{owner.kind} {owner.name} controls it and would undo this."
        rivals.append(Rival(why, f"Scale that {owner.kind} instead."))
    return rivals


def pause_change(workload: Workload, paused: bool) -> str:
    field = f"`spec.{'.'.join(pause_path(workload.ref))}: {str(paused).lower()}`"
    if paused:
        return f'Commit {field} in Git, with the annotation `{HOLD_ANNOTATION}: "true"`.'
    return f"Commit {field} in Git, and remove the annotation `{HOLD_ANNOTATION}`."


def pause_rivals(workload: Workload, paused: bool) -> list[Rival]:
    rivals = [
        Rival(f"{tool} manages the pause and would undo a change to it.", pause_change(workload, paused))
        for tool in _gitops(workload.managers.paused)
    ]
    if workload.released_in_steps:
        why = "Kruise Rollouts manages its pause and its partition, and lifts a pause when a release starts."
        rivals.append(Rival(why, "Pause the release in its Rollout instead."))
    if owner := workload.controller:
        why = f"{owner.kind} {owner.name} controls it and would undo a change to its pause."
        rivals.append(Rival(why, f"Make the change in that {owner.kind}."))
    return rivals
