"""A cluster's settings: what is protected, waiting times, limits and approval rules."""

from copy import copy
from functools import cached_property
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from reconciler.model import globs, selectors, windows
from reconciler.model.meta import Selector

NAME_PATTERN = r"\A[a-z0-9]([a-z0-9.-]*[a-z0-9])?\Z"
LABEL_KEY_PATTERN = r"\A([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?\Z"

# Used instead of an installation's ID by the commands that work without a server.
COMMAND_LINE = "command-line"

Seconds = Annotated[int, Meta(ge=0, le=366 * 86400)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Name = Annotated[str, Meta(pattern=NAME_PATTERN, max_length=253)]
Names = Annotated[tuple[Name, ...], Meta(max_length=1000)]
LabelKeys = Annotated[tuple[Annotated[str, Meta(pattern=LABEL_KEY_PATTERN)], ...], Meta(max_length=20)]


class Scope(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """A set of PVs to protect: those whose PVCs meet every condition that is set."""

    namespaces: Annotated[tuple[globs.NamespaceGlob, ...], Meta(min_length=1, max_length=1000)]
    storage_classes: Names = ()
    # Matched against the PVC's labels.
    selector: selectors.Written = ""
    # If set, overrides the policy's `quarantine_seconds`.
    quarantine_seconds: Seconds | None = None

    def __post_init__(self) -> None:
        _ = self.label_selector

    def __str__(self) -> str:
        classes = f", storage class {' or '.join(self.storage_classes)}" * bool(self.storage_classes)
        labels = selectors.as_text(self.label_selector)
        return f"{' and '.join(self.namespaces)}{classes}{f', labels {labels}' * bool(labels)}"

    @cached_property
    def label_selector(self) -> Selector:
        return selectors.parse(self.selector)

    def matches(self, namespace: str, storage_class: str, labels: dict[str, str]) -> bool:
        return self.reaches(namespace, storage_class) and self.label_selector.matches(labels)

    def reaches(self, namespace: str, storage_class: str) -> bool:
        """Return whether a PVC there would match, if its labels met the selector."""
        in_class = not self.storage_classes or storage_class in self.storage_classes
        return in_class and globs.matches(namespace, self.namespaces)


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    interval_seconds: Annotated[int, Meta(ge=1, le=86400)] = 60
    min_age_seconds: Seconds = 3600
    stuck_after_seconds: Seconds = 300
    confirm_seconds: Seconds = 600
    quarantine_seconds: Seconds = 7 * 86400
    protect: Annotated[tuple[Scope, ...], Meta(max_length=100)] = ()

    excluded_namespaces: globs.NamespaceGlobs = ()
    owner_labels: LabelKeys = ("team", "owner")
    # These two add to the built-in tables. A kind is written as `plural.group`.
    local_drivers: Names = ()
    custom_kinds: Names = ()

    second_person: bool = False
    plan_expiry_seconds: Annotated[int, Meta(ge=1, le=30 * 86400)] = 3600
    max_objects_per_hour: Count = 500
    max_bytes_per_hour: Count = 20 * 1024**4
    breaker_claims: Count = 20
    breaker_nodes: Count = 2
    breaker_percent: Percent = 30
    # When approvals that were given in advance (standing, or for a date) may act. Empty means at any time.
    maintenance_windows: windows.Windows = ()

    # A month's price for one GiB, by storage class.
    storage_prices: dict[Name, Annotated[float, Meta(ge=0, le=1e6)]] = {}

    def __post_init__(self) -> None:
        for window in self.maintenance_windows:
            windows.parse(window)

    @cached_property
    def installation(self) -> str:
        """Return the ID of the installation that uses this policy.

        It is not a setting, so it is not a field.
        """
        return COMMAND_LINE

    def of_installation(self, installation: str) -> Self:
        """Return a copy of the policy for the server with this ID. The ID is written in its notes on PVs."""
        owned = copy(self)
        owned.__dict__["installation"] = installation
        return owned

    def excludes(self, namespace: str) -> bool:
        return globs.matches(namespace, self.excluded_namespaces)

    def scopes_of(self, namespace: str, storage_class: str, labels: dict[str, str]) -> list[Scope]:
        """Return the scopes that protect such a PVC. None does in an excluded namespace."""
        found = [scope for scope in self.protect if scope.matches(namespace, storage_class, labels)]
        return [] if found and self.excludes(namespace) else found

    def quarantine_in(self, *scopes: Scope) -> int:
        """Return the seconds of quarantine for a PV in these scopes. If they differ, the longest applies."""
        own = (scope.quarantine_seconds for scope in scopes)
        times = (self.quarantine_seconds if seconds is None else seconds for seconds in own)
        return max(times, default=self.quarantine_seconds)
