"""Maps each kind of step to its handler."""

from typing import Any

from reconciler import steps
from reconciler.executor.handler import Handler
from reconciler.executor.handlers import (
    claims,
    nodes,
    podgroups,
    pods,
    replicas,
    rollout,
    scaling,
    volumes,
)
from reconciler.executor.handlers.restore import bind, clonesets, finish, remake, swap

HANDLERS: dict[type[steps.Step], type[Handler[Any]]] = {
    steps.RetainVolume: volumes.RetainVolume,
    steps.AdoptVolume: volumes.AdoptVolume,
    steps.ReturnPolicy: volumes.ReturnPolicy,
    steps.DropVolume: volumes.DropVolume,
    steps.DeleteVolume: volumes.DeleteVolume,
    steps.DeleteClaim: claims.DeleteClaim,
    steps.MakeNamespace: bind.MakeNamespace,
    steps.RemakeVolumes: remake.RemakeVolumes,
    steps.BarClaims: swap.BarClaims,
    steps.PinClaims: bind.PinClaims,
    steps.AttachClaims: clonesets.AttachClaims,
    steps.SwapOutClaims: swap.SwapOutClaims,
    steps.BindVolumes: bind.BindVolumes,
    steps.AwaitInstances: clonesets.AwaitInstances,
    steps.AwaitPods: finish.AwaitPods,
    steps.FinishRestore: finish.FinishRestore,
    steps.VacateClaim: finish.Retired,
    steps.RestoreClaim: finish.Retired,
    steps.DetachClaims: claims.DetachClaims,
    steps.DeletePod: pods.DeletePod,
    steps.AwaitReplacement: pods.AwaitReplacement,
    steps.FenceNode: nodes.FenceNode,
    steps.ReleaseReplica: replicas.ReleaseReplica,
    steps.UnfenceNode: nodes.UnfenceNode,
    steps.DeletePodGroup: podgroups.DeletePodGroup,
    steps.SetReplicas: scaling.SetReplicas,
    steps.AwaitScale: scaling.AwaitScale,
    steps.AwaitUpdate: rollout.AwaitUpdate,
    steps.SetHold: rollout.SetHold,
    steps.ReplacePods: rollout.ReplacePods,
}
