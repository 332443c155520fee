"""The steps that plans are made of, each with its wording, its kubectl commands, the permissions that it
needs and what it disturbs. The executor has one handler for each."""

from reconciler.steps.base import Disturbance
from reconciler.steps.claims import DeleteClaim, DetachClaims, RestoreClaim
from reconciler.steps.nodes import FenceNode, UnfenceNode
from reconciler.steps.pods import AwaitReplacement, DeletePod, DeletePodGroup
from reconciler.steps.volumes import DeleteVolume, DropVolume, RetainVolume, ReturnPolicy
from reconciler.steps.workloads import (
    AwaitScale,
    AwaitUpdate,
    PodWithClaims,
    ReplacePods,
    SetHold,
    SetReplicas,
)

__all__ = [
    "AwaitReplacement",
    "AwaitScale",
    "AwaitUpdate",
    "DeleteClaim",
    "DeletePod",
    "DeletePodGroup",
    "DeleteVolume",
    "DetachClaims",
    "Disturbance",
    "DropVolume",
    "FenceNode",
    "PodWithClaims",
    "ReplacePods",
    "RestoreClaim",
    "RetainVolume",
    "ReturnPolicy",
    "SetHold",
    "SetReplicas",
    "Step",
    "UnfenceNode",
]

Step = (
    RetainVolume
    | ReturnPolicy
    | DropVolume
    | DeleteVolume
    | DeleteClaim
    | RestoreClaim
    | DetachClaims
    | DeletePod
    | AwaitReplacement
    | FenceNode
    | UnfenceNode
    | DeletePodGroup
    | SetReplicas
    | AwaitScale
    | AwaitUpdate
    | SetHold
    | ReplacePods
)
