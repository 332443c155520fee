"""Reads which of Fleetkeeper's admission policies a cluster supports, and which are installed."""

import msgspec

from reconciler.model.admission import GUARDS, Found, Guard, Manifest
from reconciler.model.decode import MALFORMED
from reconciler.model.kinds import Kind
from reconciler.sources.connection import Connection
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import ClusterError, NotKubernetes, Rejected


class _WithSpec(msgspec.Struct):
    spec: Manifest


def find_guards(connection: Connection) -> dict[str, Found]:
    """Return what is installed of each admission policy, by name.

    Raise ClusterError if the cluster cannot be reached.
    """
    discovery = Discovery(connection)
    return {guard.name: _find(connection, discovery, guard) for guard in GUARDS}


def _find(connection: Connection, discovery: Discovery, guard: Guard) -> Found:
    version = ""
    try:
        if served := discovery.find(guard.kind):
            version = served.api_version
            policy, binding = (_spec(connection, k, version, guard) for k in (guard.kind, guard.binding_kind))
            return Found(version, policy, binding)
    except ClusterError as error:
        return Found(version, error=str(error))
    return Found()


def _spec(connection: Connection, kind: Kind, api_version: str, guard: Guard) -> Manifest | None:
    try:
        reply = connection.get(f"{kind.path(api_version)}/{guard.name}")
        return msgspec.json.decode(reply, type=_WithSpec).spec
    except Rejected as error:
        if error.status == 404 and error.object_name == guard.name:
            return None
        raise
    except MALFORMED:
        raise NotKubernetes(connection.server) from None
