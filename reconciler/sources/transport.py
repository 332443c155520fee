"""The official client's REST transport, with added limits so that no reply can hang or trickle for ever."""

import http.client
import io
import ipaddress
import socket
import ssl
import tempfile
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.utils.keepalive import tcp_keepalive_socket_options
from urllib3 import exceptions

from reconciler.sources.errors import BadCertificate, BadCredentials, ClusterError, TimedOut, Unreachable
from reconciler.sources.proxies import proxy_for

# A reply that stays slower than this times out, even if bytes keep arriving.
SLOWEST_BYTES_PER_SECOND = 16 * 1024


@dataclass(frozen=True)
class Endpoint:
    server: str
    # The CA certificate, as PEM. If empty, the system's authorities are trusted.
    authority: str = ""
    verify: bool = True
    server_name: str = ""
    proxy: str = ""
    compress: bool = True

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.server).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def private(self) -> bool:
        """Return whether a credential can be sent there safely: over TLS, or on loopback."""
        return self.server.startswith("https://") or self.on_loopback


class _PacedReader(io.RawIOBase):
    """Reads a socket, and times out if the data arrives too slowly.

    A plain timeout restarts at each byte. Here, waiting uses up the timeout, and bytes received earn it back.
    """

    def __init__(self, sock: socket.socket, raw: Any) -> None:
        self._sock = sock
        self._raw = raw
        self._patience = self._left = sock.gettimeout() or 0.0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._left <= 0:
            raise TimeoutError
        # Set the timeout only if it changed. That is a system call, and a large list takes thousands of
        # reads.
        if self._sock.gettimeout() != self._left:
            self._sock.settimeout(self._left)
        started = time.monotonic()
        count: int = self._raw.readinto(buffer)
        earned = count / SLOWEST_BYTES_PER_SECOND - (time.monotonic() - started)
        self._left = min(self._patience, self._left + earned)
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_PacedReader(sock, self.fp.detach()), 64 * 1024)


def tls_context(endpoint: Endpoint, key_pair: str) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context(
        cert_reqs=ssl.CERT_REQUIRED if endpoint.verify else ssl.CERT_NONE
    )
    # The CA certificates of older clusters lack extensions that strict checking requires. kubectl accepts
    # them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if endpoint.authority:
            context.load_verify_locations(cadata=endpoint.authority)
        elif endpoint.verify and endpoint.server.startswith("https://"):
            context.load_default_certs()
    except (ssl.SSLError, ValueError, TypeError):
        raise BadCredentials(
            "The certificate authority is not a PEM certificate. "
            "`kubectl config view` hides it unless given --flatten."
        ) from None
    if key_pair:
        # OpenSSL takes a key only from a file. This one has no name, so a kill leaves nothing behind.
        with tempfile.TemporaryFile() as file:
            file.write(key_pair.encode())
            file.seek(0)
            try:
                context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
            except ssl.SSLError:
                raise BadCredentials(
                    "The client certificate and key are not a matching, unencrypted PEM pair."
                ) from None
    return context


def open_client(endpoint: Endpoint, key_pair: str) -> Any:
    """Return a `RESTClientObject` with its own configuration, never the process-wide default."""
    proxy = endpoint.proxy or ("" if endpoint.on_loopback else proxy_for(endpoint.server))
    configuration = Configuration(
        host=endpoint.server,
        verify_ssl=endpoint.verify,
        tls_server_name=endpoint.server_name or None,
        # If `proxy` or `no_proxy` were None, the client would read the environment by Python's rules. As in
        # kubectl, a SOCKS proxy resolves the server's name, which may be known only on its side.
        proxy=proxy.replace("socks5://", "socks5h://", 1),
        no_proxy="",
        # Enough to watch every kind at once.
        connection_pool_maxsize=64,
        # The client's retries would repeat a DELETE, and follow a redirect with the credentials.
        retries=False,
        # Keep-alive probes stop NATs and firewalls from dropping a quiet watch, and detect a dead one.
        socket_options=tcp_keepalive_socket_options(idle=20, interval=5, count=4),
    )
    try:
        if configuration.proxy and (login := urllib3.util.parse_url(configuration.proxy).auth):
            configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(login))
        rest = RESTClientObject(configuration)
    except ValueError:
        raise BadCredentials(
            "The proxy cannot be used. Give an http://, https:// or socks5:// proxy."
        ) from None
    rest.pool_manager.connection_pool_kw["ssl_context"] = tls_context(endpoint, key_pair)
    pool = rest.pool_manager.connection_from_url(endpoint.server)
    pool.ConnectionCls = type("Connection", (pool.ConnectionCls,), {"response_class": _PacedResponse})
    return rest


def explain_failure(error: Exception, server: str) -> ClusterError:
    cause = next((a for a in reversed(error.args) if isinstance(a, Exception)), error.__cause__)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return BadCertificate(
            f"The certificate of {server} is not trusted: {cause.verify_message}. "
            "Check the kubeconfig's certificate authority and server address."
        )
    if isinstance(cause, ssl.SSLError) and "CERTIFICATE" in (cause.reason or ""):
        return BadCertificate(f"{server} refused the client certificate ({cause.reason}).")
    if isinstance(error, exceptions.ProxyError):
        return Unreachable(f"Cannot reach {server} through the proxy.")
    if isinstance(error, exceptions.NewConnectionError):
        return Unreachable(f"Cannot connect to {server}: {getattr(cause, 'strerror', 'no route')}.")
    if isinstance(error, exceptions.TimeoutError | TimeoutError) or isinstance(cause, TimeoutError):
        return TimedOut(f"{server} timed out: it did not answer, or answered too slowly.")
    if isinstance(cause, ssl.SSLError):
        return Unreachable(f"TLS with {server} failed ({cause.reason}).")
    return Unreachable(f"The reply from {server} was cut short.")
