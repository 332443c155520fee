"""How much of a cluster's data is protected, in words."""

from typing import Any

from fleet.models import Cluster, User
from fleet.services.reports import protection
from fleet.services.reports.amounts import Amount
from reconciler.planner.claims.protection import UNKEPT, Cover

# Each cover's title, its tone, and what a deletion of the PVC does.
WORDS = {
    Cover.PROTECTED: ("Protected", "ok", "Goes into quarantine."),
    Cover.PENDING: ("Not protected yet", "warn", "In a scope, and waits to be put on Retain."),
    Cover.UNPROTECTED: ("Not protected", "danger", "Destroyed with its PVC."),
    Cover.CONTESTED: ("Operator sets Delete", "danger", "Not protected: its operator undoes Retain."),
    Cover.UNDONE: ("Retain was undone", "danger", "Not protected: something keeps undoing Retain."),
    Cover.DOOMED: ("Driver may destroy it", "danger", "Not protected: its driver does not heed Retain here."),
    Cover.RETAINED: ("On Retain", "muted", "In no scope, but its reclaim policy keeps it."),
    Cover.EPHEMERAL: ("Ephemeral", "muted", "Left out: it is meant to go with its pod."),
    Cover.GIT_OWNED: ("Owned by Git", "warn", "Left out, and destroyed with its PVC. Commit Retain in Git."),
    Cover.UNRETAINABLE: ("Placeholder", "warn", "Left out: Retain keeps nothing. Protect the host cluster."),
}


def rows_of(amounts: dict[Cover, Amount]) -> list[dict[str, Any]]:
    return [
        {"title": title, "tone": tone, "fate": fate, "amount": amounts[cover]}
        for cover, (title, tone, fate) in WORDS.items()
        if cover in amounts and amounts[cover].volumes
    ]


def summary(user: User, cluster: Cluster) -> dict[str, Any]:
    sums = protection.of_cluster(user, cluster)
    wanted = cluster.policy.protect or sums.covers[Cover.PENDING].volumes
    return {
        "rows": rows_of(sums.covers),
        "unkept": protection.unkept(user, cluster) if any(sums.covers[c].volumes for c in UNKEPT) else [],
        "quarantined": sums.quarantined,
        "obstacle": protection.obstacle(user, cluster) if wanted else "",
    }
