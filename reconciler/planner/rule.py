"""What a rule is. Each file under rules/ defines one, as RULE."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from reconciler.model.kinds import Kind
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.planner.finding import Finding
from reconciler.planner.plan import Plan
from reconciler.planner.request import FixFinding


@dataclass(frozen=True)
class Rule:
    name: str
    # With any of these unread, the rule offers no remedy and resolves no finding.
    reads: tuple[Kind, ...]
    find: Callable[[Snapshot, Policy, datetime], Iterable[Finding]]
    # Called only for a remedy that `find` offers on the same snapshot.
    plan: Callable[[Snapshot, Policy, datetime, FixFinding], Plan] | None = None
    # Whether a finding must be seen for `confirm_seconds` without a break before it can be approved.
    needs_confirming: bool = False
    # Floors under that wait, which no policy lowers.
    least_seconds: int = 0
    least_reads: int = 1
    # Those of `reads` without which a finding could be false. With one unread, the rule reports nothing.
    blind_without: tuple[Kind, ...] = ()
