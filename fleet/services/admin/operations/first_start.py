"""What `fleetkeeper up` sets up by itself, so that the first page is already useful."""

from django.conf import settings

from fleet.models import AuditEntry, Cluster, Role
from fleet.services.admin import clusters
from fleet.services.admin.accounts import people, sign_in
from fleet.services.core import audit, names
from fleet.services.core.errors import ServiceError
from fleet.services.plans import lifecycle
from reconciler.sources import kubeconfig
from reconciler.sources.errors import ClusterError

FIRST_ADMIN = "admin"
_SET_UP = "fleet.set-up"


@lifecycle.gate_lock()
def prepare() -> list[str]:
    """Add the first admin and cluster on the very first start, and return the lines to print.

    Later starts do not add them again, so a cluster that was removed stays removed.
    """
    lines = []
    if not AuditEntry.objects.filter(action=_SET_UP).exists():
        audit.record(None, _SET_UP, "Started for the first time")
        if not people.fleet_admin_grants().exists() and not people.find(FIRST_ADMIN):
            people.add(None, FIRST_ADMIN, Role.ADMIN)
        if not Cluster.objects.exists():
            lines.append(_register_current_context())
    return [*lines, *_sign_in_instructions()]


def _register_current_context() -> str:
    if not any(path.exists() for path in kubeconfig.paths()):
        return "No kubeconfig was found, so there is no cluster yet. The first page says how to add one."
    try:
        context = kubeconfig.current_context()
        cluster = clusters.register_file(names.cluster_names_for([context])[context], None, context=context)
    except (ClusterError, ServiceError) as error:
        return f"The current kubeconfig context was not registered. {error}"
    return f"Registered the current kubeconfig context as {cluster}, read-only."


def _sign_in_instructions() -> list[str]:
    """Return the lines that say how to sign in.

    Until the first admin has a password, each start prints a new link, or they would be locked out.
    """
    first = people.fleet_admin_grants().filter(user__username=FIRST_ADMIN).first()
    if first and not first.user.has_usable_password() and not sign_in.uses_oidc(first.user):
        link = sign_in.new_link(None, first.user)
        return [
            f"Fleetkeeper is running. Sign in as {FIRST_ADMIN} with this link, which works once:",
            f"\n  {link}\n",
        ]
    command = "link NAME" if people.fleet_admin_grants().exists() else "add NAME --role admin"
    return [
        f"Fleetkeeper is running at {settings.PUBLIC_URL}/",
        f"`fleetkeeper user {command}` prints a one-time sign-in link.",
    ]
