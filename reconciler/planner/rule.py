"""Defines what a rule declares. Each file under rules/ has one Rule, named RULE."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from reconciler.model.kinds import Kind
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.planner.finding import Finding
from reconciler.planner.plan import Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.traits import Traits


class Category(Enum):
    """Where a rule's findings count on the first page, in the totals and in the trends."""

    # The findings' bytes are leftover storage. The bytes of any other finding are in use, or at risk.
    LEFTOVER = auto()
    # Something is stuck or about to be lost, even where no replica is counted as blocked.
    PRESSING = auto()
    # The findings' CPU, memory and GPUs use a queue's quota.
    QUOTA = auto()


@dataclass(frozen=True)
class Rule:
    name: str
    title: str
    # If any of these kinds was not read, the rule offers no remedy and resolves no finding.
    reads: tuple[Kind, ...]
    find: Callable[[Snapshot, Policy, datetime], Iterable[Finding]]
    # Called only for a remedy that `find` offers on the same snapshot.
    plan: Callable[[Snapshot, Policy, datetime, FixFinding], Intent] | None = None
    # Whether a finding must be seen for `confirm_seconds` without a break before it can be approved.
    needs_confirming: bool = False
    # The minimum length of that wait, in seconds and in reads. No policy can lower these.
    least_seconds: int = 0
    least_reads: int = 1
    # A finding on an object younger than `min_age_seconds` is left out, and counted.
    waits_for_age: bool = False
    # The kinds of `reads` without which a finding could be false. If one is unread, nothing is reported.
    blind_without: tuple[Kind, ...] = ()

    # A symbol of static/fleet/icons.svg.
    icon: str = "search"
    category: Category | None = None
    # The traits of each remedy that does not have the defaults, by the remedy's name.
    remedies: Mapping[str, Traits] = field(default_factory=dict)
    # Whether many findings at once trip the breaker, which stops the cluster's clean-ups. Set it if each
    # finding in a namespace is a PVC that seems abandoned.
    trips_breaker: bool = False
    # Whether the rule reports unused PVCs. The finding's page then says what used the PVC last.
    finds_unused: bool = False
    # Whether the reported state is normal while a plan is acting on the object, which no snapshot shows.
    yields_to_plans: bool = False
