"""Why a plan may not go on, at each stage of its life. `why_not` is the only function that says.

These are the checks that need history or the rest of the fleet, so they are outside the planner and the
digest. `checks.py` has each of them, and the table here says at which stage it is made and what follows.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from fleet.models import Plan, StandingAuthority, User
from fleet.services.approvals import checks
from fleet.services.approvals.checks import Batch, Case, Check
from reconciler.model.reasons import Reason


class Stage(Enum):
    # A person or a standing authority approves it now, or a person approves it for a date.
    APPROVING = auto()
    DATING = auto()
    # It is approved for a date: at each read, and then also once the date has come.
    SCHEDULED = auto()
    DUE = auto()
    # A worker has it. It has written nothing, or has only set PVs to Retain, or is about to take any step.
    STARTING = auto()
    RETAINING = auto()
    RUNNING = auto()


class Hindrance(NamedTuple):
    reasons: list[Reason]
    # The state in which the plan ends. If it is empty, the plan stays as it is, and may pass later.
    ends_as: str


_STAYS, _CANCELLED, _STALE = "", Plan.State.CANCELLED, Plan.State.STALE

_AT_ANY_TIME = (
    checks.lacks_role,
    checks.lacks_authority,
    checks.halted,
    checks.finding_is_hidden,
    checks.protected_elsewhere,
    checks.wipes_another_clusters_disk,
)
# These will have moved on by a plan's date.
_OF_THE_MOMENT = (checks.outside_windows, checks.breaker_tripped, checks.not_confirmed, checks.over_caps)
_WITHDRAWN = (checks.breaker_tripped, checks.finding_is_hidden, checks.approver_lost_role)
_OVERTAKEN = (
    checks.outdated,
    checks.confirmation_broken,
    checks.purge_no_longer_allowed,
    checks.wipes_another_clusters_disk,
)

# The first group of a stage that finds anything decides.
_TABLE: dict[Stage, Sequence[tuple[str, Sequence[Check]]]] = {
    Stage.APPROVING: [(_STAYS, [checks.not_proposed]), (_STAYS, [*_AT_ANY_TIME, *_OF_THE_MOMENT])],
    Stage.DATING: [
        (_STAYS, [checks.not_proposed]),
        (_STAYS, _AT_ANY_TIME),
        (_STAYS, [checks.used_since_proposal, checks.outdated]),
    ],
    Stage.SCHEDULED: [(_STALE, [checks.used_since_proposal]), (_CANCELLED, [checks.approver_lost_role])],
    Stage.DUE: [
        (
            _STAYS,
            [
                checks.notice_blockers,
                *_AT_ANY_TIME,
                *_OF_THE_MOMENT,
                checks.not_confirmed_today,
                checks.approver_lapsed,
            ],
        )
    ],
    Stage.STARTING: [(_CANCELLED, [checks.stopped, checks.halted, *_WITHDRAWN]), (_STALE, _OVERTAKEN)],
    # After any other write, the plan may itself be why its finding has gone.
    Stage.RETAINING: [(_CANCELLED, [checks.expired_while_retaining, *_WITHDRAWN]), (_STALE, _OVERTAKEN)],
    Stage.RUNNING: [
        (
            _CANCELLED,
            [
                checks.stopped,
                checks.halted,
                checks.purge_lost_authority,
                checks.purge_no_longer_allowed,
                checks.wipes_another_clusters_disk,
            ],
        )
    ],
}


def why_not(
    plan: Plan,
    stage: Stage,
    actor: User | None = None,
    *,
    standing: StandingAuthority | None = None,
    batch: Batch | None = None,
) -> Hindrance | None:
    """Return what keeps the plan from passing this stage, or None. It asks the cluster nothing.

    `actor` and `standing` are who approves, at the stages at which somebody does.
    """
    actor = plan.approved_by if stage is Stage.DUE else actor
    case = Case(plan, actor, standing, standing is not None or stage is Stage.DUE, batch or Batch())
    for ends_as, group in _TABLE[stage]:
        if reasons := list(dict.fromkeys(reason for check in group for reason in check(case))):
            return Hindrance(reasons, ends_as)
    return None


def obstacles(actor: User | None, plan: Plan, *, standing: StandingAuthority | None = None) -> list[Reason]:
    """Return every reason why this person's approval would be refused now."""
    found = why_not(plan, Stage.APPROVING, actor, standing=standing)
    return found.reasons if found else []


def obstacles_in_turn(actor: User, plans: Iterable[Plan]) -> Iterator[list[Reason]]:
    """Yield the obstacles to each plan of a batch. Those that pass count against the caps of the next."""
    batch = Batch()
    for plan in plans:
        found = why_not(plan, Stage.APPROVING, actor, batch=batch)
        if not found and not plan.outdated:
            batch.passed.append(plan)
        yield found.reasons if found else []
