"""Whether a person holds a role somewhere. Which rows they see is decided by each model's `visible_to`."""

from fleet.models import Cluster, Role, User
from fleet.services.core.errors import Denied


def can(user: User, role: Role, cluster: Cluster | None = None, namespace: str = "") -> bool:
    """No cluster asks about the whole fleet, and no namespace about the whole cluster."""
    return user.is_active and any(
        grant.role >= role
        and (
            grant.cluster_id is None
            or (cluster is not None and grant.cluster_id == cluster.pk and grant.namespace in ("", namespace))
        )
        for grant in user.grants.all()
    )


def can_in_part(user: User, role: Role, cluster: Cluster) -> bool:
    return any(can(user, role, cluster, grant.namespace) for grant in user.grants.all())


def can_anywhere(user: User, role: Role) -> bool:
    return user.is_active and any(grant.role >= role for grant in user.grants.all())


def require(actor: User | None, role: Role, cluster: Cluster | None = None, namespace: str = "") -> None:
    """No actor is the server's command line or Fleetkeeper itself, which may do anything."""
    if actor is None or can(actor, role, cluster, namespace):
        return
    scope = "the whole fleet"
    if cluster:
        scope = f"namespace {namespace} in {cluster}" if namespace else f"the whole of cluster {cluster}"
    raise Denied(f"This needs the {role.label} role for {scope}. Ask an administrator for it.")
