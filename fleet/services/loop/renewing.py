"""Renews a cluster's token before it expires, and warns of credentials that cannot be renewed.

If a stored ServiceAccount token may request tokens for its own account, it is replaced by one of the same
lifetime once a tenth of that lifetime has passed. A week's token is thus at most 18 hours old, and
Fleetkeeper can be down for six days without losing access. The new token is tested before it is stored, and
the old one stays valid, so no read or plan is disturbed.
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
# If renewal still fails when this share of a token's lifetime has passed, the token counts as not renewing.
GIVEN_UP_AFTER = 0.5
CHECK_EVERY = timedelta(hours=1)
RETRY_AFTER = timedelta(minutes=1)


def before_read(cluster: Cluster) -> None:
    """Check the credentials and renew the token, if that is due. Call this under the cluster's lease."""
    now = timezone.now()
    if cluster.credentials_check_at is None or cluster.credentials_check_at > now:
        return
    # Move the next check first, in case something below fails. Until it moves, the cluster stays due for a
    # read.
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
        # Credentials that are not fixed come from an exec plugin or the kubelet, which renews them.
        return found | {"credentials_renew": connection.fixed_credential is None}
    span = max(ends - issued, tokens.SHORTEST_LIFE)
    found["credentials_life_seconds"] = cluster.credentials_life_seconds or found["credentials_life_seconds"]
    # Whatever happens below, check several more times before the token expires.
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
    """Request and store a new token, and return when it expires.

    The token is not stored if someone has replaced the cluster's credentials in the meantime.
    """
    new = connections.with_token(cluster, tokens.request_token(connection, account, life))
    ends = new.credentials_end_at
    if ends is None or ends < old_end:
        # The cluster now limits the lifetime of tokens, so the current token lasts longer than the new one.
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
    """Return a queryset that has the cluster's row only if its credentials are still the loaded ones."""
    same = ("source", "encrypted_kubeconfig", "kubeconfig_path", "context")
    return Cluster.objects.filter(pk=cluster.pk, **{field: getattr(cluster, field) for field in same})
