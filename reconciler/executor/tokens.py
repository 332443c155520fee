"""Requests a service account's token from a cluster.

A TokenRequest stores nothing and revokes no earlier token, so it can be sent again if its reply is lost.
"""

from datetime import timedelta

import msgspec

from reconciler.model.decode import MALFORMED
from reconciler.model.kinds import Kind
from reconciler.model.permission import Permission
from reconciler.sources.connection import Connection
from reconciler.sources.errors import NotKubernetes
from reconciler.sources.lifetimes import Account
from reconciler.sources.permissions import allowed

SERVICE_ACCOUNT = Kind("", "ServiceAccount", "serviceaccounts")
# The API server refuses anything shorter.
SHORTEST_LIFE = timedelta(minutes=10)


class _Issued(msgspec.Struct):
    token: str


class _Reply(msgspec.Struct):
    status: _Issued


def request_token(connection: Connection, account: Account, life: timedelta) -> str:
    """Return a new token for the API server. The cluster may grant a shorter life than was asked for."""
    path = f"{SERVICE_ACCOUNT.path('v1', account.namespace)}/{account.name}/token"
    spec = {"expirationSeconds": int(max(life, SHORTEST_LIFE).total_seconds())}
    status, reply = connection.send("POST", path, {"spec": spec}, dry_run=False)
    if status >= 300:
        raise connection.rejection(status, reply)
    try:
        return msgspec.json.decode(reply, type=_Reply).status.token
    except MALFORMED:
        raise NotKubernetes(connection.server) from None


def may_renew_itself(connection: Connection, account: Account) -> bool:
    """Return whether the credentials may request tokens for this account, but not for every account.

    Only a right that names the account shows that someone meant the access to last. An administrator's token
    may request anything, but whoever gave one for an hour has not agreed to more.
    """
    own, every = (
        Permission("create", SERVICE_ACCOUNT, "renew its token", "token", name, account.namespace)
        for name in (account.name, "")
    )
    return allowed(connection, own) and not allowed(connection, every)
