"""Turns a forecast into the parts of a plan: its effects, and the step that waits for them.

Only what is certain becomes an effect. A tie between pods therefore cannot change the plan's digest.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from reconciler.controllers.forecast import LEAVING, Forecast, Member
from reconciler.controllers.garbage import doomed_with
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.effects import (
    removals_after,
)
from reconciler.planner.plan import Change, Effect
from reconciler.steps import AwaitScale


@dataclass(frozen=True)
class PodImpact:
    snapshot: Snapshot
    forecast: Forecast
    removed: list[Member]
    held: list[Member]
    recreated: list[Member]
    # Pods that may be removed: they rank equally with others, or their rollout cannot move yet.
    unsure: list[Member]

    def claims_of(self, members: Iterable[Member]) -> list[Claim]:
        return [claim for member in members for claim in doomed_with(self.snapshot, self.forecast, member)]

    @property
    def deleted(self) -> list[Claim]:
        return self.claims_of([*self.removed, *self.held, *self.recreated])

    @property
    def deleted_promptly(self) -> list[Claim]:
        return self.claims_of([*self.removed, *self.recreated])

    @property
    def effects(self) -> list[Effect]:
        return [
            *(Effect(Change.POD_REMOVED, ref) for ref in refs([*self.removed, *self.held])),
            *(Effect(Change.POD_REPLACED, ref) for ref in refs(self.recreated)),
            *removals_after(self.snapshot, [m.pod for m in (*self.removed, *self.held, *self.recreated)]),
        ]

    @property
    def unsure_effects(self) -> tuple[Effect, ...]:
        going = sum(member.fate in (*LEAVING, "recreated") for member in self.unsure)
        costs = sorted(map(self._cost_of, self.unsure), key=lambda cost: -sum(each.bytes for each in cost))
        doubted = set(self.unsure)
        blocked = [self._cost_of(m) for m in self.forecast.having("blocked") if m not in doubted]
        return tuple(effect for cost in (*costs[:going], *blocked) for effect in cost)

    def _cost_of(self, member: Member) -> list[Effect]:
        claims = self.claims_of([member])
        volumes = filter(None, map(self.snapshot.volume_of, claims))
        return [
            Effect(Change.POD_REPLACED if member.fate == "recreated" else Change.POD_REMOVED, member.pod.ref),
            *(Effect(Change.CLAIM_DELETED, claim.ref) for claim in claims),
            *(Effect(Change.VOLUME_QUARANTINED, volume.ref, volume.size) for volume in volumes),
        ]

    @property
    def old_pods_left(self) -> int:
        """Return how many pods stay on an old revision once the rollout has gone as far as it can."""
        reached = sum(not member.deferred for member in self.forecast.having("recreated", "updated"))
        return sum(not m.updated and m.fate not in LEAVING for m in self.forecast.members) - reached

    def wait(self, workload: Workload, replicas: int) -> AwaitScale:
        rolls = any(not member.deferred for member in self.forecast.having("recreated"))
        return AwaitScale(
            target=workload.ref,
            replicas=replicas,
            removed_pods=refs(self.removed),
            held_pods=refs(self.held),
            recreated_pods=refs(self.recreated),
            uncertain_pods=refs(self.unsure),
            deleted_claims=tuple(sorted(claim.ref for claim in self.deleted_promptly)),
            surge=self.forecast.surge,
            old_pods=self.old_pods_left if rolls else None,
        )


def refs(members: Iterable[Member]) -> tuple[Ref, ...]:
    return tuple(sorted(member.pod.ref for member in members))


def impact_of(snapshot: Snapshot, forecast: Forecast) -> PodImpact:
    unsure = [
        member
        for member in forecast.members
        if member.uncertain or member.uncertain_later or (member.deferred and member.fate == "recreated")
    ]
    doubted = set(unsure)
    sure = [member for member in forecast.members if member not in doubted]
    return PodImpact(
        snapshot,
        forecast,
        removed=[member for member in sure if member.fate == "removed"],
        held=[member for member in sure if member.fate in ("held", "later")],
        recreated=[member for member in sure if member.fate == "recreated"],
        unsure=unsure,
    )
