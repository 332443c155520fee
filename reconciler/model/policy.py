"""A cluster's waits, caps and approval rules."""

from typing import Annotated

import msgspec
from msgspec import Meta

from reconciler.model import globs, windows

NAME_PATTERN = r"\A[a-z0-9]([a-z0-9.-]*[a-z0-9])?\Z"
LABEL_KEY_PATTERN = r"\A([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?\Z"

Seconds = Annotated[int, Meta(ge=0, le=366 * 86400)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Name = Annotated[str, Meta(pattern=NAME_PATTERN, max_length=253)]
Names = Annotated[tuple[Name, ...], Meta(max_length=1000)]
LabelKeys = Annotated[tuple[Annotated[str, Meta(pattern=LABEL_KEY_PATTERN)], ...], Meta(max_length=20)]


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    interval_seconds: Annotated[int, Meta(ge=1, le=86400)] = 60
    min_age_seconds: Seconds = 3600
    stuck_after_seconds: Seconds = 300
    confirm_seconds: Seconds = 600
    quarantine_seconds: Seconds = 7 * 86400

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
    # When standing and dated approvals act. With none, they act at any time.
    maintenance_windows: windows.Windows = ()

    # A month's price for one GiB, by storage class.
    storage_prices: dict[Name, Annotated[float, Meta(ge=0, le=1e6)]] = {}

    def __post_init__(self) -> None:
        for window in self.maintenance_windows:
            windows.parse(window)

    def excludes(self, namespace: str) -> bool:
        return globs.matches(namespace, self.excluded_namespaces)
