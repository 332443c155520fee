"""A cluster's waits, caps and approval rules."""

from typing import Annotated

import msgspec
from msgspec import Meta

Seconds = Annotated[int, Meta(ge=0, le=366 * 86400)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Name = Annotated[str, Meta(pattern=r"\A[a-z0-9]([a-z0-9.-]*[a-z0-9])?\Z", max_length=253)]
Names = Annotated[tuple[Name, ...], Meta(max_length=1000)]


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    interval_seconds: Annotated[int, Meta(ge=1, le=86400)] = 60
    min_age_seconds: Seconds = 3600
    stuck_after_seconds: Seconds = 300
    confirm_seconds: Seconds = 600
    quarantine_seconds: Seconds = 7 * 86400

    excluded_namespaces: Names = ()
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

    # A month's price for one GiB, by storage class.
    storage_prices: dict[Name, Annotated[float, Meta(ge=0, le=1e6)]] = {}
