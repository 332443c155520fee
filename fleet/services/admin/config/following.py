"""Applies the last fleet's file to a cluster when the cluster is added or its labels change."""

from collections.abc import Iterable
from typing import Any

from fleet.models import Cluster, StandingApproval, User
from fleet.services.admin.config.shape import Approval, Wanted, last_applied, plain
from fleet.services.approvals import authority, standing
from fleet.services.plans import lifecycle
from reconciler.model.policy import Policy

NOTHING = Wanted({}, {})


def wanted_for(cluster: Cluster, labels: dict[str, str]) -> Wanted:
    """Return what the last file says for a cluster with these labels.

    Call this in a transaction. It takes `gate_lock`, so that the transaction cannot overlap an apply.
    """
    with lifecycle.gate_lock():
        config = last_applied()
    return config.wanted_for(cluster.name, labels) if config else NOTHING


def policy_changes(before: Wanted, after: Wanted, present: Policy) -> dict[str, Any]:
    """Return the policy fields that differ because the labels changed, so that other edits are kept.

    A change of labels never turns `second_person` off, and never removes a protection scope.
    """
    fields = {*before.policy, *after.policy}
    changes = {f: after.policy.get(f) for f in fields if before.policy.get(f) != after.policy.get(f)}
    if not changes.get("second_person"):
        changes.pop("second_person", None)
    if "protect" in changes:
        scopes = plain(present.protect)
        changes["protect"] = scopes + [each for each in changes["protect"] or () if each not in scopes]
    return changes


def approvals_of(cluster: Cluster) -> dict[Approval, StandingApproval]:
    live = StandingApproval.objects.filter(cluster=cluster, voided_at=None).select_related(
        "cluster", "approver"
    )
    return {Approval(row.rule, row.namespace, row.approver.username): row for row in live.order_by("pk")}


def change_approvals(cluster: Cluster, ended: Iterable[Approval], given: Iterable[Approval]) -> None:
    """Remove and give standing approvals. An existing one for the same rule and namespace is kept."""
    present = approvals_of(cluster)
    for approval in ended:
        if approval in present:
            authority.remove(None, present.pop(approval))
    taken = {(each.rule, each.namespace) for each in present}
    for rule, namespace, approver in () if cluster.uploaded else given:
        if (rule, namespace) not in taken:
            standing.save_from_file(User.objects.get(username=approver), cluster, rule, namespace)


def follow_approvals(cluster: Cluster, before: Wanted, after: Wanted) -> None:
    old, new = before.approvals.keys(), after.approvals.keys()
    if old != new:
        change_approvals(cluster, sorted(old - new), sorted(new - old))
