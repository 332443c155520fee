"""Limits and results for acting on several findings, PVs or plans in one request.

Each item succeeds or is refused by itself, so one refusal does not stop the others.
"""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Self

from fleet.models import Finding, Plan, QuarantinedVolume
from fleet.services.core.errors import Invalid, ServiceError
from reconciler.model.reasons import Code

MAX_BATCH = 1000
# The PVs of a namespace share one plan, so far more can be chosen for a restore.
MAX_RESTORED = 5000

Subject = Finding | Plan | QuarantinedVolume


@dataclass(frozen=True)
class Outcome:
    """The result for one item of a batch: either its plan, or the error that refused the item."""

    subject: Subject
    plan: Plan | None = None
    refusal: ServiceError | None = None

    @classmethod
    def of(cls, subject: Subject, result: Plan | ServiceError) -> Self:
        return cls(subject, result) if isinstance(result, Plan) else cls(subject, refusal=result)

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.refusal.reasons if self.refusal else ()

    @property
    def codes(self) -> tuple[Code, ...]:
        return self.refusal.codes if self.refusal else ()


def check_size(items: Sized) -> None:
    if len(items) > MAX_BATCH:
        raise Invalid(
            f"{len(items)} items were selected, which is too many. Select at most {MAX_BATCH:,} at a time."
        )
