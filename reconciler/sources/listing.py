"""One kind, listed whole or not at all."""

from dataclasses import dataclass

from reconciler.model.decode import Undecodable, decode_page
from reconciler.model.kinds import NAMESPACE_NAME, Kind
from reconciler.model.meta import Object
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import BadReply, ClusterError, Rejected

PAGE_SIZE = 500
MAX_PAGES = 4000
RESTARTS = 2


@dataclass(frozen=True)
class Listing:
    objects: list[Object]
    # Where a watch goes on from.
    resource_version: str


def list_kind(
    connection: Connection, kind: Kind, api_version: str, namespace: str = "", **query: Query
) -> Listing:
    """No resourceVersion is sent, so the server answers with its newest state and not from a stale cache."""
    if namespace and not NAMESPACE_NAME.fullmatch(namespace):
        raise ClusterError(f'"{namespace}" is not the name of a namespace.')
    path = kind.path(api_version, namespace if kind.namespaced else "")
    for _ in range(RESTARTS):
        try:
            return _list_pages(connection, kind, api_version, path, query)
        except Rejected as error:
            # A 410 offers a token to go on with, but that would join two different moments.
            if error.status != 410:
                raise
    return _list_pages(connection, kind, api_version, path, query)


def _list_pages(
    connection: Connection, kind: Kind, api_version: str, path: str, query: dict[str, Query]
) -> Listing:
    objects: list[Object] = []
    token = None
    for _ in range(MAX_PAGES):
        body = connection.get(path, **{"limit": PAGE_SIZE, **query, "continue": token})
        try:
            items, meta = decode_page(kind, api_version, body)
        except Undecodable as error:
            raise BadReply(str(error)) from None
        objects += items
        if not meta.next_page:
            return Listing(objects, meta.resource_version)
        if meta.next_page == token:
            raise BadReply("the server sends the same page again and again")
        token = meta.next_page
    raise BadReply(f"the list has more than {MAX_PAGES:,} pages")
