"""Steps that earlier releases stored in plans. They can still be shown, but are never planned or run."""

from reconciler.model.meta import Ref
from reconciler.model.phrases import listed
from reconciler.model.snapshot import Snapshot
from reconciler.steps.base import BaseStep, Disturbance


class _Retired(BaseStep, frozen=True):
    def commands(self) -> list[str]:
        return []

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class VacateClaim(_Retired, frozen=True, tag="vacate-claim"):
    claim: Ref
    volume: Ref | None
    pods: tuple[Ref, ...]

    def describe(self) -> str:
        evictions = f", and evict {listed(self.pods)}" if self.pods else ""
        return f"Reserve {self.target} for the name {self.claim.name}, delete {self.claim}{evictions}."


class RestoreClaim(_Retired, frozen=True, tag="restore-claim"):
    namespace: str
    claim_name: str
    waiting: Ref | None = None
    retained_as: str = ""

    @property
    def claim(self) -> Ref:
        return Ref("PersistentVolumeClaim", self.namespace, self.claim_name, "")

    def describe(self) -> str:
        claim = f"{self.namespace}/{self.claim_name}"
        action = f"Bind the PVC {claim} to" if self.waiting else f"Make the PVC {claim} again on"
        then = "which stays on Retain" if self.retained_as else "then return its former reclaim policy"
        return f"{action} {self.target}, {then}."
