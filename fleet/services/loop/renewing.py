"""Keeps a cluster's token from ending, and announces credentials that will end.

A stored token that may renew itself is replaced by one of the same lifetime once a tenth of that has passed.
A week's token is thus at most 18 hours old, and the server can be down for six days. The new token is tried
before it is stored, and the old one stays valid, so no read or plan sees the change.
"""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from fleet.models import Cluster
from fleet.services.core import audit, connections, credentials, rows
from fleet.services.core.errors import Invalid
from fleet.services.notices import credential_news
from reconciler.executor import tokens
from reconciler.model.phrases import when
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError
from reconciler.sources.lifetimes import Account

RENEW_AFTER = 0.1
# A token that is still failing to renew at this share of its life counts as one that does not renew.
GIVEN_UP_AFTER = 0.5
CHECK_EVERY = timedelta(hours=1)
RETRY_AFTER = timedelta(minutes=1)


def before_read(cluster: Cluster) -> None:
    """Look at the credentials if that is due. Call it under the cluster's lease."""
    now = timezone.now()
    if cluster.credentials_check_at is None or cluster.credentials_check_at > now:
        return
    # First, since a cluster stays due for a read until this moves, whatever fails below.
    _unchanged(cluster).update(credentials_check_at=now + RETRY_AFTER)
    try:
        with connections.connect(cluster) as connection:
            found = _check(cluster, connection, now)
    except ClusterError as error:
        found = {"credentials_problem": rows.text(str(error), 2000)}
    with transaction.atomic():
        _unchanged(cluster).update(**found)
        cluster.refresh_from_db(fields=[*connections.CREDENTIAL_FIELDS])
        credential_news.tell(cluster)


def _check(cluster: Cluster, connection: Connection, now: datetime) -> dict[str, Any]:
    """Renew the token if it is time, and return the fields to store."""
    ends, issued, account = life = connections.lifetime(connection)
    found: dict[str, Any] = connections.described(life) | {"credentials_check_at": now + CHECK_EVERY}
    if not (account and ends and issued and cluster.source == Cluster.Source.INLINE):
        # A plugin or the kubelet gives out whatever is not fixed.
        return found | {"credentials_renew": connection.fixed_credential is None}
    span = max(ends - issued, tokens.SHORTEST_LIFE)
    found["credentials_life_seconds"] = cluster.credentials_life_seconds or found["credentials_life_seconds"]
    # Whatever is found below, it is looked at again several times before the token ends.
    pause = min(CHECK_EVERY, span * RENEW_AFTER, max((ends - now) / 2, RETRY_AFTER))
    found["credentials_check_at"] = now + pause
    try:
        connections.check_identity(cluster, connection, required=False)
        if not tokens.may_renew_itself(connection, account):
            return found | {"credentials_renew": False}
        if issued + span * RENEW_AFTER - connection.clock_skew <= now:
            asked = timedelta(seconds=found["credentials_life_seconds"])
            found["credentials_end_at"] = _renew(cluster, connection, account, asked, ends)
    except (ClusterError, Invalid) as error:
        return found | {
            "credentials_renew": cluster.credentials_renew if now < issued + span * GIVEN_UP_AFTER else False,
            "credentials_problem": rows.text(f"The token could not be renewed: {error}", 2000),
            "credentials_check_at": now + min(pause, 5 * RETRY_AFTER),
        }
    return found | {"credentials_renew": True}


def _renew(
    cluster: Cluster, connection: Connection, account: Account, life: timedelta, old_end: datetime
) -> datetime:
    """Store a new token, unless someone has replaced the credentials meanwhile, and return when it ends."""
    new = connections.with_token(cluster, tokens.request_token(connection, account, life))
    ends = new.credentials_end_at
    if ends is None or ends < old_end:
        # The cluster has come to limit its tokens, so the present one is the better for now.
        return old_end
    with connections.connect(new) as trial:
        connections.check_identity(cluster, trial, required=False)
    with credentials.sealed(new), transaction.atomic():
        if _unchanged(cluster).update(encrypted_kubeconfig=new.encrypted_kubeconfig, credentials_end_at=ends):
            cluster.encrypted_kubeconfig = new.encrypted_kubeconfig
            summary = f"Renewed the token of cluster {cluster} until {when(ends)}"
            audit.record(None, "cluster.token-renewed", summary, cluster=cluster, target=f"Cluster/{cluster}")
    return ends


def _unchanged(cluster: Cluster) -> QuerySet[Cluster]:
    """Return the cluster's row if it still has the credentials that were read."""
    same = ("source", "encrypted_kubeconfig", "kubeconfig_path", "context")
    return Cluster.objects.filter(pk=cluster.pk, **{field: getattr(cluster, field) for field in same})
