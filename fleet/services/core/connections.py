"""From credentials to a connection, and the check that it leads to the cluster that was registered."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster
from fleet.models.credential_state import CredentialState
from fleet.services.core import audit, credentials
from fleet.services.core.errors import Invalid, Refused
from reconciler.sources import kubeconfig as kubeconfigs
from reconciler.sources import live
from reconciler.sources.connection import Connection
from reconciler.sources.errors import BadCredentials, ClusterError, Rejected
from reconciler.sources.lifetimes import Lifetime, lifetime_of

# All that new credentials replace.
CREDENTIAL_FIELDS = (
    *("source", "encrypted_kubeconfig", "kubeconfig_path", "context", "server"),
    *(field.name for field in CredentialState._meta.fields),
)


class WrongCluster(ClusterError):
    """The credentials lead to another cluster than the one that was registered."""


def inline_credentials(kubeconfig: str, context: str | None = None) -> Cluster:
    """An unsaved cluster that `connect` can try, to register or to take new credentials from."""
    with _as_invalid(), kubeconfigs.from_inline(kubeconfig, context or None) as connection:
        cluster = _unsaved(connection, Cluster.Source.INLINE)
    cluster.unsaved_kubeconfig = kubeconfig
    return cluster


def with_token(cluster: Cluster, token: str) -> Cluster:
    """Return the stored kubeconfig with another token, as an unsaved cluster. Its address and proxy stay."""
    if cluster.source != Cluster.Source.INLINE:
        raise Invalid(f"{cluster} has no stored kubeconfig to put a token in. Send a whole `kubeconfig`.")
    with _as_invalid():
        text = kubeconfigs.with_token(
            credentials.decrypt(cluster.encrypted_kubeconfig), cluster.context, token
        )
    return inline_credentials(text)


def file_credentials(path: str | Path | None = None, context: str | None = None) -> Cluster:
    """For the command line alone, as such a file may run commands.

    The context is stored, so that `kubectl config use-context` does not move the cluster.
    """
    with _as_invalid(), kubeconfigs.from_file(path, context or None) as connection:
        files = os.pathsep.join(map(str, kubeconfigs.paths(path)))
        return _unsaved(connection, Cluster.Source.FILE, kubeconfig_path=files)


def service_account_credentials() -> Cluster:
    with _as_invalid(), kubeconfigs.in_cluster() as connection:
        return _unsaved(connection, Cluster.Source.SERVICE_ACCOUNT)


def connect(cluster: Cluster) -> Connection:
    """Raises ClusterError where the credentials cannot be used."""
    match cluster.source:
        case Cluster.Source.INLINE:
            text = cluster.unsaved_kubeconfig or credentials.decrypt(cluster.encrypted_kubeconfig)
            return kubeconfigs.from_inline(text, cluster.context)
        case Cluster.Source.FILE:
            return kubeconfigs.from_file(cluster.kubeconfig_path, cluster.context)
        case Cluster.Source.SERVICE_ACCOUNT:
            return kubeconfigs.in_cluster()
    raise BadCredentials(f"{cluster} is an uploaded dump, so there is no cluster to connect to.")


def check_identity(cluster: Cluster, connection: Connection, *, required: bool = True) -> None:
    """Pins the identity at the first contact, and from then on raises WrongCluster if it differs.

    A mere read passes `required=False`, to go on with credentials that have never been allowed to see it.
    """
    try:
        found = live.cluster_identity(connection)
    except Rejected as error:
        if error.status == 403 and not required and not cluster.identity:
            return
        raise
    if not cluster.identity:
        with transaction.atomic():
            if Cluster.objects.filter(pk=cluster.pk, identity="").update(identity=found):
                summary = f"Pinned cluster {cluster} to the identity {found}"
                audit.record(
                    None,
                    "cluster.identity-pinned",
                    summary,
                    cluster=cluster,
                    target=f"Cluster/{cluster}",
                    data={"identity": found},
                )
            cluster.refresh_from_db(fields=["identity"])
    if found != cluster.identity:
        raise WrongCluster(
            f"The credentials of {cluster} now lead to a different cluster: its kube-system has the UID "
            f"{found}, not {cluster.identity}. No plan will run. Correct the credentials or, if the cluster "
            "was built again, forget its identity in its settings."
        )


@contextmanager
def reaching(cluster: Cluster) -> Iterator[Connection]:
    """A connection to the very cluster that was registered. A failure becomes a refusal."""
    if cluster.uploaded:
        raise Refused(
            "cluster-is-dump",
            f"{cluster} is an uploaded dump, which may be partial and gives no plan.",
            "Register the cluster with a kubeconfig to act on it.",
        )
    try:
        with connect(cluster) as connection:
            check_identity(cluster, connection)
            yield connection
    except ClusterError as error:
        raise Refused("cluster-unreachable", f"{cluster} could not be read just now: {error}") from error


def lifetime(connection: Connection) -> Lifetime:
    """Return what a fixed credential says of itself. It runs no plugin and sends no request."""
    return lifetime_of(connection.fixed_credential) if connection.fixed_credential else Lifetime()


def described(life: Lifetime) -> dict[str, Any]:
    """Return the fields of a cluster that follow from its credential alone."""
    seconds = int((life.ends - life.issued).total_seconds()) if life.ends and life.issued else None
    return {
        "credentials_end_at": life.ends,
        "credentials_life_seconds": seconds,
        "credentials_account": str(life.account or ""),
        "credentials_problem": "",
    }


def _unsaved(connection: Connection, source: str, **fields: str) -> Cluster:
    if not connection.context.isprintable():
        raise Invalid("The context's name has characters that cannot be printed. Rename it.")
    known = described(lifetime(connection)) | {"credentials_check_at": timezone.now()}
    return Cluster(source=source, server=connection.server, context=connection.context, **fields, **known)


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        raise Invalid(str(error)) from None
