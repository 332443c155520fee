"""Tests a cluster's credentials, and reports which permissions they lack. It stores nothing."""

from dataclasses import dataclass

from fleet.models import Cluster
from fleet.services.core import connections
from fleet.services.core.errors import Refused
from reconciler.model.permission import Permission
from reconciler.sources import live
from reconciler.sources.connection import Connection, Patience
from reconciler.sources.errors import ClusterError, Rejected
from reconciler.sources.permissions import missing_permissions, permissions


@dataclass(frozen=True)
class Checked:
    server: str
    # Empty if the credentials may not get the kube-system namespace.
    identity: str
    missing_for_reads: list[Permission]
    missing_for_writes: list[Permission]


def check(cluster: Cluster) -> Checked:
    """Test the credentials, and return the permissions that they lack.

    Raise Refused if the cluster does not answer, rejects them, or is not the cluster that was registered.
    """
    try:
        with connections.connect(cluster) as connection:
            # Retry only briefly, because someone is waiting for the answer.
            connection.patience = Patience(pauses=(0.2,), longest_retry_after=2)
            identity = _identity(connection)
            missing = missing_permissions(connection, cluster.policy, writes=True)
    except ClusterError as error:
        raise Refused("cluster-unreachable", str(error)) from None
    if cluster.identity and identity and identity != cluster.identity:
        raise Refused(
            "different-cluster",
            f"These credentials lead to a different cluster: its kube-system has the UID {identity}, "
            f"not {cluster.identity}.",
        )
    reads = permissions(cluster.policy, writes=False)
    return Checked(
        cluster.server, identity, [p for p in missing if p in reads], [p for p in missing if p not in reads]
    )


def check_replacement(cluster: Cluster, new: Cluster) -> Checked:
    """Try new credentials for a registered cluster. Raises Refused if they fail or lead to another one."""
    new.identity, new.policy_overrides = cluster.identity, cluster.policy_overrides
    return check(new)


def _identity(connection: Connection) -> str:
    try:
        return live.cluster_identity(connection)
    except Rejected as error:
        if error.status != 403:
            raise
        return ""
