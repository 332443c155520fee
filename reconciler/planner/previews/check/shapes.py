"""The result of a check. It holds names, paths and counts, and no value from a manifest."""

from typing import Literal

import msgspec

from reconciler.planner.previews.losses import DeletedClaim

ACCEPT_ANNOTATION = "fleetkeeper.io/accept-data-loss"

# `kept` has left the manifests, but its tool leaves it in the cluster. `replaced` is deleted and made again.
Action = Literal["changed", "created", "deleted", "replaced", "kept"]
Verdict = Literal["destroys", "unknown", "safe"]


class Safer(msgspec.Struct, frozen=True):
    text: str
    # YAML to merge into the manifest.
    lines: str = ""


class ObjectChange(msgspec.Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    action: Action
    summary: str = ""
    paths: tuple[str, ...] = ()
    removed_pods: tuple[str, ...] = ()
    recreated_pods: tuple[str, ...] = ()
    updated_pods: tuple[str, ...] = ()
    # A tie, of which the three above give one possible outcome.
    uncertain_pods: tuple[str, ...] = ()
    claims: tuple[DeletedClaim, ...] = ()
    # Its annotation accepts the loss, so neither its PVCs nor its doubts fail the check.
    accepted: bool = False
    safer: Safer | None = None
    warnings: tuple[str, ...] = ()
    # Why it cannot be told whether more data goes.
    doubts: tuple[str, ...] = ()
    # The PVCs whose data those doubts are about.
    at_stake: tuple[DeletedClaim, ...] = ()
    # The data is kept, but the pods that used it get new, empty PVCs.
    starts_empty: bool = False
    # Set where one check covers several.
    cluster: str = ""

    @property
    def title(self) -> str:
        name = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{self.kind} {name}" + (f" in {self.cluster}" if self.cluster else "")

    @property
    def is_notable(self) -> bool:
        return bool(self.claims or self.doubts or self.warnings or self.starts_empty)

    @property
    def pods_by_fate(self) -> dict[str, list[str]]:
        """For people: no pod of a tie is given a fate."""
        tied = set(self.uncertain_pods)
        fates = {
            "Removed": [name for name in self.removed_pods if name not in tied],
            "Recreated": [name for name in self.recreated_pods if name not in tied],
            "In place": [name for name in self.updated_pods if name not in tied],
            "In a tie": list(self.uncertain_pods),
        }
        return {fate: names for fate, names in fates.items() if names}

    @property
    def costly(self) -> list[DeletedClaim]:
        return [loss for loss in self.claims if loss.costs_data]

    @property
    def verdict(self) -> Verdict:
        return (
            "safe" if self.accepted else "destroys" if self.costly else "unknown" if self.doubts else "safe"
        )


class Check(msgspec.Struct, frozen=True):
    verdict: Verdict
    exit_code: int
    summary: str
    # One possible outcome, whatever becomes of the data, and then the ties.
    deleted_claims: tuple[str, ...]
    uncertain_claims: tuple[str, ...]
    # Without the losses that are accepted.
    destroyed_bytes: int
    # Worst first.
    changes: tuple[ObjectChange, ...]
    # Workloads and PVCs that the manifests leave as they are.
    unchanged: int
    # What was left out of the check.
    notes: tuple[str, ...]

    @property
    def leaves_pods_empty(self) -> bool:
        """Whether it passes, though pods will run on new, empty PVCs."""
        return self.verdict == "safe" and any(
            each.starts_empty and not each.accepted for each in self.changes
        )
