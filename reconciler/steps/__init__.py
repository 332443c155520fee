"""The steps that plans are made of, each with its wording, its kubectl commands, the permissions that it
needs and what it disturbs. The executor has one handler for each."""

from reconciler.steps.base import Disturbance
from reconciler.steps.claims import DeleteClaim, DetachClaims, RestoreClaim, VacateClaim
from reconciler.steps.nodes import FenceNode, ReleaseReplica, UnfenceNode
from reconciler.steps.pods import AwaitReplacement, DeletePod, DeletePodGroup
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
    "ReleaseReplica",
    "ReplacePods",
    "RestoreClaim",
    "RetainVolume",
    "ReturnPolicy",
    "SetHold",
    "SetReplicas",
    "Step",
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
