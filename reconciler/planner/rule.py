"""What a rule is. Each file under rules/ defines one, as RULE."""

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

    # Their bytes are left over. Those of any other finding are in use, or at risk.
    LEFTOVER = auto()
    # Something is stuck or about to be lost, even where no replica is counted as blocked.
    PRESSING = auto()
    # Their CPU, memory and GPUs use a queue's quota.
    QUOTA = auto()


@dataclass(frozen=True)
class Rule:
    name: str
    title: str
    # With any of these unread, the rule offers no remedy and resolves no finding.
    reads: tuple[Kind, ...]
    find: Callable[[Snapshot, Policy, datetime], Iterable[Finding]]
    # Called only for a remedy that `find` offers on the same snapshot.
    plan: Callable[[Snapshot, Policy, datetime, FixFinding], Intent] | None = None
    # Whether a finding must be seen for `confirm_seconds` without a break before it can be approved.
    needs_confirming: bool = False
    # Floors under that wait, which no policy lowers.
    least_seconds: int = 0
    least_reads: int = 1
    # A finding on an object younger than `min_age_seconds` is left out, and counted.
    waits_for_age: bool = False
    # Those of `reads` without which a finding could be false. With one unread, the rule reports nothing.
    blind_without: tuple[Kind, ...] = ()

    # A symbol of static/fleet/icons.svg.
    icon: str = "search"
    category: Category | None = None
    # By name, the remedies whose traits are not the defaults.
    remedies: Mapping[str, Traits] = field(default_factory=dict)
    # Each finding in a namespace is a PVC that seems gone, and many at once trip the breaker.
    trips_breaker: bool = False
    # It finds a PVC unused, so its page says what used that PVC last.
    finds_unused: bool = False
    # What it reports is as it should be while a plan acts on the object, which no snapshot shows.
    yields_to_plans: bool = False
