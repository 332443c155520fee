"""The steps that plans are made of. The executor has one handler for each kind of step.

Each step is data, and knows its own description, its kubectl commands, the permissions that it needs, and
which objects it removes, unblocks or changes.
"""

from reconciler.steps.base import Disturbance
from reconciler.steps.claims import DeleteClaim, DetachClaims
from reconciler.steps.nodes import FenceNode, ReleaseReplica, UnfenceNode
from reconciler.steps.pods import AwaitReplacement, DeletePod, DeletePodGroup
from reconciler.steps.restore import (
    AttachClaims,
    AwaitInstances,
    AwaitPods,
    BarClaims,
    BindVolumes,
    FinishRestore,
    MakeNamespace,
    Outgoing,
    PinClaims,
    RemakeVolumes,
    Restoration,
    SwapOutClaims,
    Takeover,
)
from reconciler.steps.retired import RestoreClaim, VacateClaim
from reconciler.steps.volumes import AdoptVolume, DeleteVolume, DropVolume, RetainVolume, ReturnPolicy
from reconciler.steps.workloads import (
    AwaitScale,
    AwaitUpdate,
    PodWithClaims,
    ReplacePods,
    SetHold,
    SetReplicas,
)

__all__ = [
    "AdoptVolume",
    "AttachClaims",
    "AwaitInstances",
    "AwaitPods",
    "AwaitReplacement",
    "AwaitScale",
    "AwaitUpdate",
    "BarClaims",
    "BindVolumes",
    "DeleteClaim",
    "DeletePod",
    "DeletePodGroup",
    "DeleteVolume",
    "DetachClaims",
    "Disturbance",
    "DropVolume",
    "FenceNode",
    "FinishRestore",
    "MakeNamespace",
    "Outgoing",
    "PinClaims",
    "PodWithClaims",
    "ReleaseReplica",
    "RemakeVolumes",
    "ReplacePods",
    "Restoration",
    "RestoreClaim",
    "RetainVolume",
    "ReturnPolicy",
    "SetHold",
    "SetReplicas",
    "Step",
    "SwapOutClaims",
    "Takeover",
    "UnfenceNode",
    "VacateClaim",
]

Step = (
    RetainVolume
    | AdoptVolume
    | ReturnPolicy
    | DropVolume
    | DeleteVolume
    | DeleteClaim
    | MakeNamespace
    | RemakeVolumes
    | BarClaims
    | PinClaims
    | AttachClaims
    | SwapOutClaims
    | BindVolumes
    | AwaitInstances
    | AwaitPods
    | FinishRestore
    | VacateClaim
    | RestoreClaim
    | DetachClaims
    | DeletePod
    | AwaitReplacement
    | FenceNode
    | ReleaseReplica
    | UnfenceNode
    | DeletePodGroup
    | SetReplicas
    | AwaitScale
    | AwaitUpdate
    | SetHold
    | ReplacePods
)
