"""Defines the result of a check. It contains names, field paths and counts, and no value from a manifest."""

from typing import Literal

import msgspec

from reconciler.planner.previews.losses import DeletedClaim

ACCEPT_ANNOTATION = "fleetkeeper.io/accept-data-loss"

# `kept`: the object has left the manifests, but its tool leaves it in the cluster. `replaced`: the object is
# deleted and recreated.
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
    # The pods that tie. The three fields above give one possible outcome for them.
    uncertain_pods: tuple[str, ...] = ()
    claims: tuple[DeletedClaim, ...] = ()
    # Whether the object's annotation accepts the loss. Its PVCs and doubts then do not fail the check.
    accepted: bool = False
    safer: Safer | None = None
    warnings: tuple[str, ...] = ()
    # The reasons why the check cannot tell whether more data is destroyed.
    doubts: tuple[str, ...] = ()
    # The PVCs whose data those doubts are about.
    at_stake: tuple[DeletedClaim, ...] = ()
    # The data is kept, but the pods that used it get new, empty PVCs.
    starts_empty: bool = False
    # The cluster's name, if one check covers several clusters.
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
        """Return the pods under a heading for each fate. Pods that tie are listed apart, with no fate."""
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
    # The PVCs deleted in one possible outcome, even if their data is kept, and those that depend on a tie.
    deleted_claims: tuple[str, ...]
    uncertain_claims: tuple[str, ...]
    # The bytes destroyed, not counting losses that an annotation accepts.
    destroyed_bytes: int
    # Worst first.
    changes: tuple[ObjectChange, ...]
    # Workloads and PVCs that the manifests leave as they are.
    unchanged: int
    # What was left out of the check.
    notes: tuple[str, ...]

    @property
    def leaves_pods_empty(self) -> bool:
        """Return whether the check passes although some pods will run on new, empty PVCs."""
        return self.verdict == "safe" and any(
            each.starts_empty and not each.accepted for each in self.changes
        )
