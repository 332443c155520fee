"""What a person can do with a plan, in one place for pages and API."""

from fleet.services.batch import MAX_BATCH, Outcome
from fleet.services.decisions import approve, approve_many, cancel, reject
from fleet.services.proposals import (
    propose,
    propose_again,
    propose_fix,
    propose_hold,
    propose_lift_hold,
    propose_many,
    propose_purge,
    propose_restore,
    propose_scale,
    propose_tidy,
)

__all__ = [
    "MAX_BATCH",
    "Outcome",
    "approve",
    "approve_many",
    "cancel",
    "propose",
    "propose_again",
    "propose_fix",
    "propose_hold",
    "propose_lift_hold",
    "propose_many",
    "propose_purge",
    "propose_restore",
    "propose_scale",
    "propose_tidy",
    "reject",
]
