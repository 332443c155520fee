"""The connection to one cluster. Every request goes through here, with its time limit and retries."""

import contextlib
import io
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from kubernetes.client.rest import ApiException
from urllib3 import exceptions

from reconciler.model.decode import MALFORMED
from reconciler.model.meta import plausible
from reconciler.sources.credentials import Credential, CredentialSource, Fixed
from reconciler.sources.errors import ClusterError, Rejected, TimedOut, Unreachable
from reconciler.sources.transport import Endpoint, explain_failure, open_client

FIELD_MANAGER = "fleetkeeper"
MAX_REPLY_BYTES = 256 * 1024**2
_CHUNK_BYTES = 1024**2
REQUESTS_AT_ONCE = 16

Query = str | int | bool | None
A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Patience:
    """The time limits for requests, in seconds."""

    connect: float = 5
    reply: float = 10
    # A busy API server needs longer for a page of a list, and admission webhooks for a write.
    page: float = 20
    write: float = 35
    # The waits between attempts at a read, unless the server asks for a longer one.
    pauses: tuple[float, ...] = (0.2, 0.5, 1)
    longest_retry_after: float = 10


class _Cause(msgspec.Struct):
    field: str = ""


class _Details(msgspec.Struct, frozen=True):
    name: str = ""
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct):
    kind: str
    message: str
    details: _Details | None = None


def _retry_after(reply: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(reply) or 0
    except exceptions.InvalidHeader:
        return 0


def at_once(request: Callable[[A], R], items: Sequence[A]) -> list[R]:
    """Make the request for each item, several at a time, and return the results in the items' order."""
    if len(items) < 2:
        return [request(each) for each in items]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))


class Connection:
    def __init__(
        self,
        endpoint: Endpoint,
        credentials: CredentialSource,
        *,
        context: str = "",
        namespace: str = "",
        headers: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.endpoint = endpoint
        # From the kubeconfig: the name of its context, and the namespace that kubectl would assume.
        self.context = context
        self.namespace = namespace
        self.patience = Patience()
        self.bytes_read = 0
        # How far the API server's clock is ahead of ours, as its replies have shown.
        self.clock_skew = timedelta()
        # The `time.monotonic` value until which the server has asked for no more writes, with a 429.
        self.busy_until = 0.0
        self._credentials = credentials
        self._headers = [("Accept", "application/json"), ("User-Agent", "fleetkeeper"), *headers]
        if endpoint.compress and not endpoint.on_loopback:
            self._headers.append(("Accept-Encoding", "gzip"))
        self._credential: Credential | None = None
        self._client: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._client is not None:
            self._client.pool_manager.connection_from_url(self.server).close()
            self._client = None

    @property
    def server(self) -> str:
        return self.endpoint.server

    @property
    def fixed_credential(self) -> Credential | None:
        """Return the credential, unless a plugin or a token file gives a new one from time to time."""
        return self._credentials.credential if isinstance(self._credentials, Fixed) else None

    def get(self, path: str, **query: Query) -> bytes:
        """Return the body of a GET. Retry after a temporary failure, but not after a time-out."""
        return self._read(path, query, self.patience.reply, lambda: None)

    def get_page(self, path: str, query: dict[str, Query], meanwhile: Callable[[], None]) -> bytes:
        """Return one page of a list, like `get` but with a longer time limit.

        At each attempt, `meanwhile` is called while the server is still sending the body.
        """
        return self._read(path, query, self.patience.page, meanwhile)

    def _read(
        self, path: str, query: dict[str, Query], timeout: float, meanwhile: Callable[[], None]
    ) -> bytes:
        pauses = iter(self.patience.pauses)
        while True:
            try:
                with self._exchange("GET", path, query, timeout) as reply:
                    self._accepted(reply)
                    meanwhile()
                    return self._body(reply)
            except ClusterError as error:
                pause = next(pauses, None)
                if pause is None or not error.passing or isinstance(error, TimedOut):
                    raise
                if error.retry_after > self.patience.longest_retry_after:
                    raise
                time.sleep(max(pause, error.retry_after))

    def send(self, method: str, path: str, body: dict[str, Any], *, dry_run: bool) -> tuple[int, bytes]:
        """Send a write, and return the reply's status and body, even if the status is an error.

        A failed write is not retried, since its outcome is unknown.
        """
        method = method.upper()
        query: dict[str, Query] = {}
        if dry_run:
            query["dryRun"] = "All"
            # The API server ignores the query of a DELETE that has a body, and really deletes.
            if method == "DELETE":
                body = body | {"dryRun": ["All"]}
            elif path.endswith("/eviction"):
                body = body | {"deleteOptions": (body.get("deleteOptions") or {}) | {"dryRun": ["All"]}}
        if method != "DELETE":
            query["fieldManager"] = FIELD_MANAGER
        with self._exchange(method, path, query, self.patience.write, body) as reply:
            if reply.status == 429:
                self.busy_until = max(self.busy_until, time.monotonic() + (_retry_after(reply) or 1))
            return reply.status, self._body(reply)

    def review_access(self, attributes: dict[str, str]) -> bytes:
        """Ask whether the credentials may do something. This is a POST, but the server stores nothing."""
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        body = {"spec": {"resourceAttributes": attributes}}
        with self._exchange("POST", path, {"dryRun": "All"}, self.patience.reply, body) as reply:
            return self._body(self._accepted(reply))

    def stream(self, path: str, **query: Query) -> Iterator[bytes]:
        """Yield the lines of a watch, which may stay silent for its `timeoutSeconds`.

        The first line is empty, and comes as soon as the server has accepted the watch.
        """
        timeout = float(query.get("timeoutSeconds") or 0) + self.patience.reply
        with self._exchange("GET", path, query, timeout) as reply:
            self._accepted(reply)
            yield b""
            pending = bytearray()
            for chunk in reply.stream(_CHUNK_BYTES):
                self.bytes_read += len(chunk)
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    yield from (bytes(line) for line in lines if line.strip())
                self._check_size(len(pending))
            if pending.strip():
                raise Unreachable(f"The reply from {self.server} was cut short.")

    @contextlib.contextmanager
    def _exchange(
        self, method: str, path: str, query: dict[str, Query], timeout: float, body: object = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        # Names come from clusters and from users, and urllib3 would resolve `.` or `..` into another path.
        if {".", ".."} & set(path.split("/")):
            raise ClusterError(f"{path} is not the path of an object.")
        fields = {k: str(v).lower() if isinstance(v, bool) else v for k, v in query.items() if v is not None}
        url = self.server + quote(path, safe="/:@") + (f"?{urlencode(fields)}" if fields else "")
        try:
            reply = self._request(method, url, timeout, body)
            # The server does not act on a request that gets a 401, so even a write can be sent again with a
            # newer credential.
            if reply.status == 401 and self._renew(refused=True):
                reply.close()
                reply = self._request(method, url, timeout, body)
            with contextlib.closing(reply):
                yield reply
        except (exceptions.HTTPError, OSError) as error:
            raise explain_failure(error, self.server) from None

    def _request(self, method: str, url: str, timeout: float, body: object) -> urllib3.BaseHTTPResponse:
        if self._credential is None or self._credential.expired or self._client is None:
            self._renew(refused=False)
        assert self._credential is not None and self._client is not None
        headers = urllib3.HTTPHeaderDict(self._headers)
        if self._credential.token and self.endpoint.private:
            headers["Authorization"] = f"Bearer {self._credential.token}"
        if body is not None:
            headers["Content-Type"] = f"application/{'merge-patch+' if method == 'PATCH' else ''}json"
        sent, limits = datetime.now(UTC), (self.patience.connect, timeout)
        try:
            answer = self._client.request(method, url, headers, body, _request_timeout=limits)
        except ApiException as error:
            # The client wraps TLS failures. Unwrap it, since the original error says what to fix.
            raise error.__context__ or error from None
        reply: urllib3.BaseHTTPResponse = answer.response
        self._set_clock(reply.headers.get("Date", ""), sent)
        return reply

    def _set_clock(self, date: str, sent: datetime) -> None:
        """Update `clock_skew` from a reply's Date header.

        The header has whole seconds and was written at some time after `sent`, so it gives only a range. The
        skew is moved just far enough to be in that range, and so stays at zero if the clocks agree.
        """
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if stamp := plausible(parsedate_to_datetime(date)):
                least, most = stamp - datetime.now(UTC), stamp + timedelta(seconds=1) - sent
                self.clock_skew = min(max(self.clock_skew, least), most)

    def _renew(self, *, refused: bool) -> bool:
        """Fetch the current credential, and return whether it differs from the last one."""
        with self._lock:
            old, new = self._credential, self._credentials(refused)
            if self._client is None or old is None or old.key_pair != new.key_pair:
                self._client = open_client(self.endpoint, new.key_pair)
            self._credential = new
            return old is None or (old.token, old.key_pair) != (new.token, new.key_pair)

    def _body(self, reply: urllib3.BaseHTTPResponse) -> bytes:
        # Avoid `stream`, which handles each HTTP chunk separately. A list has one chunk for each object.
        body = io.BytesIO()
        while body.write(reply.read(_CHUNK_BYTES)):
            self._check_size(body.tell())
        self.bytes_read += body.tell()
        return body.getvalue()

    def _check_size(self, size: int) -> None:
        if size > MAX_REPLY_BYTES:
            raise ClusterError(f"{self.server} sent a reply of over {MAX_REPLY_BYTES // 1024**2} MiB.")

    def _accepted(self, reply: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
        if reply.status in (200, 201):
            return reply
        error = self.rejection(reply.status, self._body(reply))
        error.retry_after = _retry_after(reply)
        raise error

    def rejection(self, status: int, body: bytes) -> Rejected:
        """Return the error for an unsuccessful reply, with a message that is safe to show and to store."""
        # Only a Kubernetes Status is quoted. A page from any other server must not be shown to the user.
        try:
            answer = msgspec.json.decode(body, type=_Status)
        except MALFORMED:
            answer = _Status("", "the reply is not from a Kubernetes API server")
        message, details = answer.message, answer.details or _Details()
        if self._credential and len(self._credential.token) >= 8:
            message = message.replace(self._credential.token, "…")
        if status == 401:
            message = "the credentials were refused. They may have expired: renew them"
        elif 300 <= status < 400:
            message = "redirects are not followed. Give the API server's own address"
        error = Rejected(status, f"HTTP {status}: {message[:500]}")
        error.object_name, error.fields = details.name, tuple(cause.field for cause in details.causes)
        return error
