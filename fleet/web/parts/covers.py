"""How much of a cluster's data is protected, in words."""

from typing import Any

from fleet.models import Cluster, User
from fleet.services.reports import protection
from fleet.services.reports.amounts import Amount
from reconciler.planner.claims.protection import UNKEPT, Cover

# Each cover's title, its tone, and what a deletion of the PVC does.
WORDS = {
    Cover.PROTECTED: ("Protected", "ok", "The PV is kept in quarantine."),
    Cover.PENDING: (
        "Not protected yet",
        "warn",
        "The PV is selected for protection, but is not on Retain yet.",
    ),
    Cover.UNPROTECTED: ("Not protected", "danger", "The PV is destroyed with its PVC."),
    Cover.CONTESTED: (
        "Operator sets Delete",
        "danger",
        "The PV is not protected, because its operator undoes Retain.",
    ),
    Cover.UNDONE: (
        "Retain was undone",
        "danger",
        "The PV is not protected, because something keeps undoing Retain.",
    ),
    Cover.DOOMED: (
        "Driver may destroy it",
        "danger",
        "The PV is not protected, because its CSI driver may destroy the disk despite Retain.",
    ),
    Cover.RETAINED: (
        "On Retain",
        "muted",
        "The PV is kept by its own reclaim policy, and not by Fleetkeeper.",
    ),
    Cover.EPHEMERAL: (
        "Ephemeral",
        "muted",
        "The PV is never protected, because it is meant to go with its pod.",
    ),
    Cover.GIT_OWNED: (
        "Owned by Git",
        "warn",
        "The PV is destroyed with its PVC. A GitOps tool manages the PV, so set Retain in Git.",
    ),
    Cover.UNRETAINABLE: (
        "Placeholder",
        "warn",
        "Retain has no effect on a vCluster's placeholder PV. Protect the host cluster instead.",
    ),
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
