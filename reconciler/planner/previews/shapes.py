"""Defines the result of a scale-down preview, which the CLI, the API and the pages all render."""

from typing import Literal

import msgspec

from reconciler.controllers.forecast import Fate, Health, Notice
from reconciler.model.meta import Ref
from reconciler.planner.request import Strategy

# What the PV's reclaim policy does once the PVC is gone, unless a plan sets Retain first.
DataFate = Literal["destroyed", "retained", "none", "unknown"]
Cause = Literal["scale-down", "hook", "rollout", "kept"]


class PodFate(msgspec.Struct, frozen=True):
    name: str
    node: str
    revision: str
    # Whether it is on the workload's newest revision.
    updated: bool
    health: Health
    fate: Fate
    reason: str
    # Whether the controller could equally choose otherwise. `fate` is then one of the possible outcomes.
    uncertain: bool = False


class ClaimFate(msgspec.Struct, frozen=True):
    name: str
    pod: str
    bytes: int
    storage_class: str
    volume: str
    reclaim_policy: str
    data: DataFate
    # `kept`: the PVC outlives its removed pod or, if uncertain, is deleted should a tie fall the other way.
    # `hook`: the PVC is deleted with a pod whose fate is `held` or `later`.
    deleted_by: Cause
    uncertain: bool = False


class Outcome(msgspec.Struct, frozen=True):
    """What is left once the scale-down has ended, and before any rollout that follows."""

    pods: int
    running: int
    unschedulable: int
    old_revision: int
    new_revision: int
    # How many pods the partition asks to keep on the old revision. None where it has no bearing.
    partition: int | None
    # These two include the PVCs that are deleted later, after a hook or in the rollout.
    deleted_bytes: int
    destroyed_bytes: int
    # How many of the running pods the rollout then moves to a revision on which no pod has become ready.
    then_down: int = 0


class Preview(msgspec.Struct, frozen=True):
    workload: Ref
    current_replicas: int
    replicas: int
    strategy: Strategy
    # The strategies that this kind of workload has.
    strategies: tuple[Strategy, ...]
    summary: str

    removed_pods: tuple[str, ...]
    held_pods: tuple[str, ...]
    uncertain_pods: tuple[str, ...]
    deleted_claims: tuple[str, ...]
    stalls: bool
    # The pods that the rollout recreates after the scale-down, and the PVCs that are deleted with them.
    recreated_pods: tuple[str, ...]
    recreated_claims: tuple[str, ...]

    outcome: Outcome
    # Every active pod, by name.
    pods: tuple[PodFate, ...]
    # The PVCs of every pod that is removed, or may be.
    claims: tuple[ClaimFate, ...]
    # Most serious first.
    warnings: tuple[Notice, ...]
