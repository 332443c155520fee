"""Checks whether a person has a role. Which rows they may see is decided by each model's `visible_to`."""

from fleet.models import Cluster, Role, User
from fleet.services.core.errors import Denied


def can(user: User, role: Role, cluster: Cluster | None = None, namespace: str = "") -> bool:
    """Return whether the user has at least this role in the namespace.

    Without a namespace, the role must cover the whole cluster. Without a cluster, it must cover the fleet.
    """
    return user.is_active and any(
        grant.role >= role
        and (
            grant.cluster_id is None
            or (cluster is not None and grant.cluster_id == cluster.pk and grant.namespace in ("", namespace))
        )
        for grant in user.grants.all()
    )


def can_in_part(user: User, role: Role, cluster: Cluster) -> bool:
    """Return whether the user has at least this role in the cluster or in any of its namespaces."""
    return any(can(user, role, cluster, grant.namespace) for grant in user.grants.all())


def can_anywhere(user: User, role: Role) -> bool:
    return user.is_active and any(grant.role >= role for grant in user.grants.all())


def require(actor: User | None, role: Role, cluster: Cluster | None = None, namespace: str = "") -> None:
    """Raise Denied unless the actor has this role.

    An actor of None is the server's command line or Fleetkeeper itself, which may do anything.
    """
    if actor is None or can(actor, role, cluster, namespace):
        return
    scope = "the whole fleet"
    if cluster:
        scope = f"namespace {namespace} in {cluster}" if namespace else f"the whole of cluster {cluster}"
    raise Denied(f"This needs the {role.label} role for {scope}. Ask an administrator for it.")
