"""Lists the objects of one kind, page by page. A list is either complete or raises an error."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.model.decode import ListMeta, Undecodable, decode_page, peek_next_page
from reconciler.model.kinds import NAMESPACE_NAME, Kind
from reconciler.model.meta import Object
from reconciler.sources.connection import Connection, Query
from reconciler.sources.errors import BadReply, ClusterError, Rejected

# The size of the first page. Each page has a fixed cost for the server, so later pages are larger if the
# objects are small.
PAGE_SIZE = 500
LARGEST_PAGE_SIZE = 2000
PAGE_BYTES = 12 * 1024**2
MAX_PAGES = 4000
RESTARTS = 2
# A custom kind with more objects than this is listed only in the namespaces that are wanted, if they are few.
SMALL_KIND = 200
MOST_NAMESPACES = 50
# If listing a kind cluster-wide is forbidden, try each wanted namespace, if there are no more than this.
MOST_NAMESPACES_TRIED = 3
# To read more PVs than this, list all of the cluster's instead of getting each by name.
MOST_VOLUMES_READ_BY_NAME = 100

# Decodes a page, given the kind, the API version and the page's body.
Decode = Callable[[Kind, str, bytes], tuple[list[Object], ListMeta]]


@dataclass(frozen=True)
class Listing:
    objects: list[Object]
    # The version from which a watch can resume.
    resource_version: str
    # Set if only these namespaces were listed.
    namespaces: frozenset[str] | None = None
    partly_forbidden: bool = False


# Lists a kind, given the connection, the kind, the API version and the namespace.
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
    """List a kind, decoding each page with `decode`.

    No resourceVersion is sent, so the server answers with its newest state and not from a stale cache.
    """
    if namespace and not NAMESPACE_NAME.fullmatch(namespace):
        raise ClusterError(f'"{namespace}" is not the name of a namespace.')
    path = kind.path(api_version, namespace if kind.namespaced else "")
    for _ in range(RESTARTS):
        try:
            return _list_pages(connection, kind, api_version, path, query, decode)
        except Rejected as error:
            # After a 410, start again. Continuing with the token that it offers would mix two points in time.
            if error.status != 410:
                raise
    return _list_pages(connection, kind, api_version, path, query, decode)


def list_near(connection: Connection, kind: Kind, api_version: str, namespaces: frozenset[str]) -> Listing:
    """List a kind in at least these namespaces. A small kind is listed cluster-wide, in one request."""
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
        # If the `continue` token is at the start of a page, the page is decoded while the server sends the
        # next.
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
