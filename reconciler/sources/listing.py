"""One kind, listed whole or not at all."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.model.decode import ListMeta, Undecodable, decode_page, peek_next_page
from reconciler.model.kinds import NAMESPACE_NAME, Kind
from reconciler.model.meta import Object
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import BadReply, ClusterError, Rejected

# Of a first page. Each page costs the server a start of its own, so later ones grow while objects are small.
PAGE_SIZE = 500
LARGEST_PAGE_SIZE = 2000
PAGE_BYTES = 12 * 1024**2
MAX_PAGES = 4000
RESTARTS = 2
# A custom kind with more objects than this is listed only in the namespaces that are wanted, if they are few.
SMALL_KIND = 200
MOST_NAMESPACES = 50
# Credentials that may not list a kind everywhere are tried in each namespace, if there are no more than this.
MOST_NAMESPACES_TRIED = 3
# For more PVs than this, those of the whole cluster are listed.
MOST_VOLUMES_READ_BY_NAME = 100

# Given the kind, the API version and a page's body.
Decode = Callable[[Kind, str, bytes], tuple[list[Object], ListMeta]]


@dataclass(frozen=True)
class Listing:
    objects: list[Object]
    # Where a watch goes on from.
    resource_version: str
    # The only ones that were listed.
    namespaces: frozenset[str] | None = None
    partly_forbidden: bool = False


# Given the connection, kind, API version and namespace.
Fetch = Callable[[Connection, Kind, str, str], Listing]


def list_kind(
    connection: Connection, kind: Kind, api_version: str, namespace: str = "", **query: Query
) -> Listing:
    return list_with(decode_page, connection, kind, api_version, namespace, query)


def list_with(
    decode: Decode,
    connection: Connection,
    kind: Kind,
    api_version: str,
    namespace: str,
    query: dict[str, Query],
) -> Listing:
    """No resourceVersion is sent, so the server answers with its newest state and not from a stale cache."""
    if namespace and not NAMESPACE_NAME.fullmatch(namespace):
        raise ClusterError(f'"{namespace}" is not the name of a namespace.')
    path = kind.path(api_version, namespace if kind.namespaced else "")
    for _ in range(RESTARTS):
        try:
            return _list_pages(connection, kind, api_version, path, query, decode)
        except Rejected as error:
            # A 410 offers a token to go on with, but that would join two different moments.
            if error.status != 410:
                raise
    return _list_pages(connection, kind, api_version, path, query, decode)


def list_near(connection: Connection, kind: Kind, api_version: str, namespaces: frozenset[str]) -> Listing:
    """Its objects in at least these namespaces. Most kinds are small, and then one request gives them all."""
    places = sorted(namespaces - {""})
    if not kind.namespaced or len(places) > MOST_NAMESPACES:
        return list_kind(connection, kind, api_version)
    try:
        body = connection.get_page(kind.path(api_version), {"limit": SMALL_KIND}, lambda: None)
        objects, first = decode_page(kind, api_version, body)
    except Undecodable as error:
        raise BadReply(str(error)) from None
    except Rejected as error:
        if error.status != 403 or not 0 < len(places) <= MOST_NAMESPACES_TRIED:
            raise
        return _list_where_allowed(connection, kind, api_version, places)
    if not first.next_page:
        return Listing(objects, first.resource_version)
    objects = [item for place in places for item in list_kind(connection, kind, api_version, place).objects]
    # The first page is older than these lists, so a watch from its version misses nothing.
    return Listing(objects, first.resource_version, namespaces)


def _list_where_allowed(connection: Connection, kind: Kind, api_version: str, places: list[str]) -> Listing:
    objects: list[Object] = []
    refusals: list[Rejected] = []
    for place in places:
        try:
            objects += list_kind(connection, kind, api_version, place).objects
        except Rejected as error:
            if error.status != 403:
                raise
            refusals.append(error)
    if len(refusals) == len(places):
        raise refusals[0]
    return Listing(objects, "", frozenset(places), partly_forbidden=bool(refusals))


def _list_pages(
    connection: Connection, kind: Kind, api_version: str, path: str, query: dict[str, Query], decode: Decode
) -> Listing:
    objects: list[Object] = []
    waiting: list[bytes] = []
    last = ListMeta()

    def decode_waiting() -> None:
        nonlocal last
        while waiting:
            try:
                items, last = decode(kind, api_version, waiting.pop())
            except Undecodable as error:
                raise BadReply(str(error)) from None
            objects.extend(items)

    token, limit = None, PAGE_SIZE
    for _ in range(MAX_PAGES):
        # Where a page opens with its token, it is decoded while the server writes the next.
        body = connection.get_page(path, {"limit": limit, **query, "continue": token}, decode_waiting)
        waiting.append(body)
        following = peek_next_page(body)
        if not following:
            decode_waiting()
            following = last.next_page
        if not following:
            return Listing(objects, last.resource_version)
        if following == token:
            raise BadReply("the server sends the same page again and again")
        token = following
        limit = max(PAGE_SIZE, min(LARGEST_PAGE_SIZE, limit * PAGE_BYTES // len(body)))
    raise BadReply(f"the list has more than {MAX_PAGES:,} pages")
