"""Decides whether a plan may go on, at each stage from its approval to its last step.

"The gate" is the set of checks that need history or the rest of the fleet, such as the freeze, the hourly
caps and the breaker. One snapshot cannot answer them, so they are outside the planner and the plan's digest.
`checks.py` defines them, `_TABLE` lists those of each stage, and `why_not` is the only way to run them.

The same check can have different results at different stages. For example, a tripped breaker refuses an
approval but leaves the plan proposed, and cancels an approved plan that is about to start.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from fleet.models import Plan, StandingAuthority, User
from fleet.services.approvals import checks
from fleet.services.approvals.checks import Batch, Case, Check
from reconciler.model.reasons import Reason


class Stage(Enum):
    # A person or a standing authority is approving the plan now (APPROVING), or a person is approving it for
    # a later date (DATING).
    APPROVING = auto()
    DATING = auto()
    # The plan is approved for a date. SCHEDULED is checked at each read, and DUE too once the date has come.
    SCHEDULED = auto()
    DUE = auto()
    # A worker has the plan, which has written nothing (STARTING), has only set PVs to Retain (RETAINING), or
    # is about to take any step (RUNNING).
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
# These depend on the moment, so a plan that is approved for a date faces them on that date.
_OF_THE_MOMENT = (checks.outside_windows, checks.breaker_tripped, checks.not_confirmed, checks.over_caps)
_WITHDRAWN = (checks.breaker_tripped, checks.finding_is_hidden, checks.approver_lost_role)
_OVERTAKEN = (
    checks.outdated,
    checks.confirmation_broken,
    checks.purge_no_longer_allowed,
    checks.wipes_another_clusters_disk,
    checks.copies_unknown,
)

# For each stage, groups of checks with the state that they end the plan in. The first group that gives a
# reason decides.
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
    # Only while the plan has just set Retain. After any other write, the plan itself may be why its finding
    # has gone.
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
        ),
        # A cancelled purge counts as an objection for good, whereas a failed read passes.
        (_STALE, [checks.copies_unknown]),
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
    """Return what keeps the plan from passing this stage, or None. This makes no call to the cluster.

    At the stages where the plan is being approved, `actor` and `standing` say who or what approves it.
    """
    actor = plan.approved_by if stage is Stage.DUE else actor
    case = Case(plan, actor, standing, standing is not None or stage is Stage.DUE, batch or Batch())
    for ends_as, group in _TABLE[stage]:
        if reasons := list(dict.fromkeys(reason for check in group for reason in check(case))):
            return Hindrance(reasons, ends_as)
    return None


def obstacles(actor: User | None, plan: Plan) -> list[Reason]:
    """Return every reason why this person's approval would be refused now."""
    found = why_not(plan, Stage.APPROVING, actor)
    return found.reasons if found else []


def obstacles_in_turn(actor: User, plans: Iterable[Plan]) -> Iterator[list[Reason]]:
    """Yield the reasons against approving each plan. Plans that pass count against the caps of later ones."""
    batch = Batch()
    for plan in plans:
        found = why_not(plan, Stage.APPROVING, actor, batch=batch)
        if not found and not plan.outdated:
            batch.passed.append(plan)
        yield found.reasons if found else []
