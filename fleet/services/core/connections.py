"""Connects to a cluster with its stored credentials, and checks that it is the registered cluster.

A cluster's "identity" is the UID of its kube-system namespace. It is stored ("pinned") at the first contact,
so that credentials which later lead to a different cluster are noticed.
"""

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

# The fields of a cluster that are replaced when it gets new credentials.
CREDENTIAL_FIELDS = (
    *("source", "encrypted_kubeconfig", "kubeconfig_path", "context", "server"),
    *(field.name for field in CredentialState._meta.fields),
)


class WrongCluster(ClusterError):
    """The credentials lead to another cluster than the one that was registered."""


def inline_credentials(kubeconfig: str, context: str | None = None) -> Cluster:
    """Return an unsaved cluster with this kubeconfig, to test, register or copy the credentials from."""
    with _as_invalid(), kubeconfigs.from_inline(kubeconfig, context or None) as connection:
        cluster = _unsaved(connection, Cluster.Source.INLINE)
    cluster.unsaved_kubeconfig = kubeconfig
    return cluster


def with_token(cluster: Cluster, token: str) -> Cluster:
    """Return an unsaved cluster with the stored kubeconfig but a new token. Its address and proxy stay."""
    if cluster.source != Cluster.Source.INLINE:
        raise Invalid(f"{cluster} has no stored kubeconfig to put a token in. Send a whole `kubeconfig`.")
    with _as_invalid():
        text = kubeconfigs.with_token(
            credentials.decrypt(cluster.encrypted_kubeconfig), cluster.context, token
        )
    return inline_credentials(text)


def file_credentials(path: str | Path | None = None, context: str | None = None) -> Cluster:
    """Return an unsaved cluster whose credentials are in a kubeconfig file on the server.

    Only the server's command line may call this, because such a file can run commands. The context is stored,
    so that `kubectl config use-context` does not point the registration at another cluster.
    """
    with _as_invalid(), kubeconfigs.from_file(path, context or None) as connection:
        files = os.pathsep.join(map(str, kubeconfigs.paths(path)))
        return _unsaved(connection, Cluster.Source.FILE, kubeconfig_path=files)


def service_account_credentials() -> Cluster:
    with _as_invalid(), kubeconfigs.in_cluster() as connection:
        return _unsaved(connection, Cluster.Source.SERVICE_ACCOUNT)


def connect(cluster: Cluster) -> Connection:
    """Return a connection to the cluster. Raise ClusterError if its credentials cannot be used."""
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
    """Raise WrongCluster if the cluster's identity has changed. The first contact stores the identity.

    Reads pass `required=False`, so that they work with credentials that were never allowed to get
    kube-system.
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
            "was rebuilt, forget its identity in its settings."
        )


@contextmanager
def reaching(cluster: Cluster) -> Iterator[Connection]:
    """Yield a connection to the cluster, having checked its identity. A ClusterError becomes Refused."""
    if cluster.uploaded:
        raise Refused(
            "cluster-is-dump",
            f"{cluster} is an uploaded dump, which may be partial, so no plan can be made from it.",
            "Register the cluster with a kubeconfig to act on it.",
        )
    try:
        with connect(cluster) as connection:
            check_identity(cluster, connection)
            yield connection
    except ClusterError as error:
        raise Refused("cluster-unreachable", f"{cluster} could not be read just now: {error}") from error


def lifetime(connection: Connection) -> Lifetime:
    """Return the lifetime that is written in a fixed credential. No plugin is run and no request is sent."""
    return lifetime_of(connection.fixed_credential) if connection.fixed_credential else Lifetime()


def described(life: Lifetime) -> dict[str, Any]:
    """Return the values of the cluster's fields that describe a credential with this lifetime."""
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
