"""A client for a server's REST API. It never retries a request, or follows a redirect or a link."""

import itertools
import re
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any, Self

import msgspec
import requests

from fleet.cli.remote import logins
from fleet.cli.terminal import fail

# Seconds to connect, and seconds to wait for the reply. A proposal waits for a live read of its cluster.
TIMEOUTS = (10, 300)
PAGE_SIZE = 500

Row = dict[str, Any]


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, codes: Sequence[str] = ()) -> None:
        super().__init__(message)
        # The HTTP status, or 0 where no answer came.
        self.status = status
        self.codes = codes

    @property
    def outcome_unknown(self) -> bool:
        """Whether the server may have acted on the request all the same."""
        return self.status == 0 or self.status >= 500


class _ErrorBody(msgspec.Struct):
    detail: str
    codes: list[str] = []


class Server:
    """A session with a server. Paths are relative to /api/v1/.

    An ApiError that leaves the `with` block is printed, and the command exits 2.
    """

    def __init__(self, address: str, token: str) -> None:
        self.address = address
        self._token = token
        self._session = requests.Session()
        # Set it as `auth`, because an entry in ~/.netrc would override a plain header.
        self._session.auth = self._sign
        # Use the environment's proxy only with HTTPS, since it would see the token of a plain HTTP request.
        self._session.trust_env = address.startswith("https://")

    @classmethod
    def find(cls) -> Self:
        """Return the server that the environment or the saved login names."""
        return cls(*logins.chosen())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        self._session.close()
        if isinstance(error, ApiError):
            fail(str(error))

    def get(self, path: str, **query: object) -> Any:
        """Send a GET and return the reply. Empty values are left out of the query."""
        return self._send("GET", path, None, {k: v for k, v in query.items() if v not in ("", None)})

    def post(self, path: str, body: Row | None = None) -> Any:
        return self._send("POST", path, body or {})

    def patch(self, path: str, body: Row) -> Any:
        return self._send("PATCH", path, body)

    def delete(self, path: str) -> None:
        self._send("DELETE", path, None)

    def rows(self, path: str, *, most: int | None = None, **query: object) -> list[Row]:
        """Return the rows of every page of a list, or its first `most`."""
        rows: list[Row] = []
        for reply in self.pages(path, min(most or PAGE_SIZE, PAGE_SIZE), **query):
            rows += reply["results"]
            if most and len(rows) >= most:
                break
        return rows[:most]

    def pages(self, path: str, size: int, /, **query: object) -> Iterator[Row]:
        """Yield the reply for each page of a list. A page is requested only once it is needed."""
        for page in itertools.count(1):
            reply = self.get(path, page=page, page_size=size, **query)
            yield reply
            if not reply["next"]:
                return

    def cluster_path(self, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
            raise ApiError(
                f'"{name}" cannot be the name of a cluster: use letters, digits, ".", "_" and "-".'
            )
        return f"clusters/{name}/"

    def cluster(self, name: str) -> Row:
        """Return a cluster. Call it before filtering by one, as a misspelt name would give an empty list."""
        try:
            row: Row = self.get(self.cluster_path(name))
        except ApiError as error:
            if error.status != 404 or not error.codes:
                raise
            advice = "`fleetkeeper clusters` lists those that you may see."
            raise ApiError(
                f"{self.address} has no cluster named {name}. {advice}", 404, error.codes
            ) from None
        return row

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _send(self, method: str, path: str, body: Row | None, query: Row | None = None) -> Any:
        url = f"{self.address}/api/v1/{path}"
        try:
            reply = self._session.request(
                method, url, params=query, json=body, timeout=TIMEOUTS, allow_redirects=False
            )
        except requests.exceptions.SSLError:
            raise ApiError(
                f"TLS with {self.address} failed. If your own authority signed its certificate, "
                "name that authority's file in REQUESTS_CA_BUNDLE."
            ) from None
        except OSError:
            raise ApiError(
                f"{self.address} did not answer. Check the address, and that the server is running."
            ) from None
        return self._decoded(reply)

    def _decoded(self, reply: requests.Response) -> Any:
        status = reply.status_code
        try:
            if status == 204:
                return None
            if status < 300:
                return msgspec.json.decode(reply.content, type=Row)
            error = msgspec.json.decode(reply.content, type=_ErrorBody)
        except ValueError:
            advice = "Give the address that it redirects to" if reply.is_redirect else "Check the address"
            raise ApiError(
                f"{self.address} answered HTTP {status}, and not as Fleetkeeper's API does. {advice}.", status
            ) from None
        advice = f" Then run `fleetkeeper login {self.address}`." if status == 401 else ""
        raise ApiError(error.detail + advice, status, error.codes)


def as_list(rows: Sequence[Row]) -> Row:
    """Return rows in the shape of a list's reply, as if it had one page."""
    return {"count": len(rows), "next": None, "previous": None, "results": rows}
