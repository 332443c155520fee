"""Reasons for refusing a request. Each is a sentence for people, with a stable code for programs.

A sentence may be reworded in any release. A code keeps its name and its meaning, so clients and tests match
on codes. A sentence of advice has the same code as the cause that it follows:

    refusal = Refusal("keep-mark", "PVC data is marked to be kept.", "Remove the mark first.")
    refusal.codes == ("keep-mark", "keep-mark")
"""

from collections.abc import Sequence
from typing import Literal, Self, get_args

Code = Literal[
    # The request
    "invalid-input",
    "not-found",
    "name-taken",
    "too-large",
    "method-not-allowed",
    "confirmation-needed",
    "page-outdated",
    "already-made",
    "all-refused",
    "needs-own-decision",
    # Who asks
    "not-authenticated",
    "denied",
    "throttled",
    "user-deactivated",
    "single-sign-on-only",
    "role-from-group",
    "last-administrator",
    # The cluster
    "cluster-is-dump",
    "cluster-is-live",
    "cluster-removed",
    "cluster-unreachable",
    "cluster-not-read",
    "different-cluster",
    "read-incomplete",
    "namespace-excluded",
    "no-such-scope",
    # The finding
    "finding-ended",
    "finding-hidden",
    "finding-unconfirmed",
    "no-such-rule",
    "remedy-not-offered",
    "override-too-narrow",
    # The workload or node
    "object-gone",
    "being-deleted",
    "nothing-to-do",
    "unsupported-workload",
    "controller-behind",
    "already-paused",
    "not-paused",
    "scale-down-stalls",
    "victims-uncertain",
    "node-alive",
    "node-must-stay-fenced",
    # The data
    "keep-mark",
    "cannot-retain",
    "disk-shared",
    "not-in-quarantine",
    "deletion-unclear",
    "volume-wanted",
    "volume-is-copy",
    "cannot-bind",
    "cannot-swap",
    "would-mix",
    "node-unusable",
    "disruption-budget",
    "namespace-gone",
    "protected-elsewhere",
    # Why a purge needs a person, or must wait
    "name-reused",
    "workload-wants-data",
    "restore-proposed",
    "objected",
    "quarantined-unattended",
    "another-installation",
    "disk-not-understood",
    "own-policy-retain",
    "history-has-gap",
    "last-state-missed",
    "last-state-pending",
    "quarantine-not-over",
    "owner-has-no-route",
    "notice-undelivered",
    "time-to-object",
    # The plan
    "digest-mismatch",
    "plan-not-proposed",
    "plan-expired",
    "plan-ended",
    "plan-stopped",
    "plan-outdated",
    "plan-running",
    "plan-conflict",
    "plan-of-another",
    "plan-not-dated",
    "cannot-be-dated",
    "already-scheduled",
    # The checks on an approval
    "frozen",
    "read-only",
    "breaker-tripped",
    "cap-exceeded",
    "outside-window",
    "second-person",
    "approver-lapsed",
    "approver-lost-role",
    "override-needs-person",
    "standing-void",
    "already-given",
    # The server
    "server-fault",
    "database-version",
    "key-missing",
    "backup-failed",
    "delivery-failed",
    "too-many-routes",
]
CODES: frozenset[str] = frozenset(get_args(Code))


class Reason(str):
    """A sentence that carries its code. Store `str(reason)`, because msgspec encodes only plain strings."""

    code: Code

    def __new__(cls, code: Code, sentence: str) -> Self:
        if code not in CODES:
            raise ValueError(f"{code!r} is not a code. Add it to `Code` in {__name__}.")
        reason = super().__new__(cls, sentence)
        reason.code = code
        return reason

    def __reduce__(self) -> tuple[type[Self], tuple[Code, str]]:
        return type(self), (self.code, str(self))


# What a single check returns: its reason, or an empty string if it has nothing against going on.
MaybeReason = Reason | Literal[""]


class CodedRefusal(Exception):
    """The base of every refusal. Each sentence gets `code`, unless it is a `Reason` with its own code."""

    def __init__(self, code: Code, *sentences: str) -> None:
        if not sentences:
            raise ValueError("A refusal takes a code and then at least one sentence.")
        coded = [each if isinstance(each, Reason) else Reason(code, each) for each in sentences]
        super().__init__(" ".join(coded))
        self.reasons = tuple(str(reason) for reason in coded)
        self.codes = tuple(reason.code for reason in coded)

    @classmethod
    def of(cls, reasons: Sequence[Reason]) -> Self:
        """Return a refusal for reasons that were gathered with their codes."""
        return cls(reasons[0].code, *reasons)

    @classmethod
    def like(cls, other: "CodedRefusal") -> Self:
        """Return a refusal of this class with the reasons and codes of another."""
        return cls.of([Reason(*pair) for pair in zip(other.codes, other.reasons, strict=True)])
