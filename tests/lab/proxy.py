"""A TLS proxy before the real API server, which injects faults and stages races.

proxy.on("GET", "/pods", fail(429, retry_after=1), times=2)
proxy.on("GET", "continue=", gone())
proxy.on("DELETE", "/persistentvolumeclaims/", before(lambda: lab.create(pod)))
"""

import contextlib
import http.client
import json
import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.credentials import write_kubeconfig

ALWAYS = float("inf")
OWN_HEADERS = {"connection", "content-length", "transfer-encoding", "host", "date", "server"}


def fail(status, *, retry_after=None, reason=""):
    """Answer with this status. The request never reaches the server."""
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status, "reason": reason}
    headers = [("Content-Type", "application/json")]
    if retry_after is not None:
        headers.append(("Retry-After", str(retry_after)))
    data = json.dumps(body | {"message": f"the lab's proxy answers {status}"}).encode()
    return lambda exchange: exchange.reply(status, headers, data)


def gone():
    """An expired list: match it on "continue=" to strike between pages."""
    return fail(410, reason="Expired")


def cut_body():
    """Send half of the server's reply, then close the connection."""

    def cut(exchange):
        reply = exchange.forward()
        data = reply.read()
        exchange.reply(reply.status, reply.getheaders(), data[: len(data) // 2], promised=len(data))
        exchange.close_connection = True

    return cut


def cut_when_idle(seconds, *, silently=False):
    """Relay a watch until it has been quiet for that long. Then close it, or only stop relaying."""

    def cut(exchange):
        reply = exchange.forward()
        exchange.upstream.sock.settimeout(seconds)
        try:
            exchange.pass_on(reply)
            exchange.upstream.sock.settimeout(None)
        except TimeoutError:
            if silently:
                exchange.server.closing.wait()
            exchange.close_connection = True

    return cut


def hang():
    """Never answer. The request never reaches the server."""

    def wait(exchange):
        exchange.server.closing.wait()
        exchange.close_connection = True

    return wait


def lose_reply():
    """Let the server carry the request out, then close the connection without a word."""

    def lose(exchange):
        exchange.forward().read()
        exchange.close_connection = True

    return lose


def before(callback):
    """Run `callback()` just before the server gets the request."""

    def race(exchange):
        callback()
        exchange.relay()

    return race


def after(callback):
    """Run `callback()` once the server has answered, and before the client hears of it."""

    def race(exchange):
        reply = exchange.forward()
        data = reply.read()
        callback()
        exchange.reply(reply.status, reply.getheaders(), data)

    return race


@dataclass
class Rule:
    method: str
    pattern: str
    action: Callable
    times: float
    skip: int
    dry_runs: bool
    hits: int = 0

    def takes(self, request):
        matches = re.fullmatch(self.method, request.method) and re.search(self.pattern, request.path)
        if not matches or (request.dry_run and not self.dry_runs) or self.hits >= self.times:
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # with its query
    body: bytes

    @property
    def dry_run(self):
        return "dryRun=" in self.path or b'"dryRun"' in self.body


class FaultProxy(ThreadingHTTPServer):
    """`kubeconfig` leads here as `user`, so `user.writes()` tells what really reached the server."""

    request_queue_size = 256

    def __init__(self, lab, user=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.user = user or lab.user()
        self.url = f"https://127.0.0.1:{self.server_port}"
        path = lab.folder / f"proxy-{self.server_port}.kubeconfig"
        self.kubeconfig = write_kubeconfig(path, self.url, lab.authority, self.user.token)
        self.requests = []
        self.closing = threading.Event()
        self.upstream_port = lab.port
        self.upstream_tls = ssl.create_default_context(cafile=lab.authority)
        self.failures = []
        self._rules = []
        self._lock = threading.Lock()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(lab.authority, lab.folder / "tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        if self.failures:
            raise self.failures[0]

    def on(self, method, pattern, action, *, times=1, skip=0, dry_runs=False):
        """Apply `action` to requests whose method, and path with query, match these regular expressions.

        Assert on the returned rule's `hits`, so that a fault that never struck cannot pass for one survived.
        """
        rule = Rule(method, pattern, action, times, skip, dry_runs)
        with self._lock:
            self._rules.append(rule)
        return rule

    def clear(self):
        with self._lock:
            self._rules.clear()

    def action_for(self, request):
        with self._lock:
            self.requests.append(request)
            return next((rule.action for rule in self._rules if rule.takes(request)), Exchange.relay)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        tls = self.server.upstream_tls
        self.upstream = http.client.HTTPSConnection("127.0.0.1", self.server.upstream_port, context=tls)
        try:
            with contextlib.suppress(OSError, http.client.HTTPException):  # either side hung up
                super().handle()
        except Exception as error:
            self.server.failures.append(error)
        finally:
            self.upstream.close()

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.action_for(Request(self.command, self.path, self.body))(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def forward(self):
        self.upstream.request(
            self.command, self.path, self.body or None, dict(_passed_on(self.headers.items()))
        )
        return self.upstream.getresponse()

    def relay(self):
        self.pass_on(self.forward())

    def pass_on(self, reply):
        if not reply.chunked:
            self.reply(reply.status, reply.getheaders(), reply.read())
            return
        self._begin(reply.status, reply.getheaders(), ("Transfer-Encoding", "chunked"))
        while chunk := reply.read1(65536):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def reply(self, status, headers, data, promised=None):
        self._begin(status, headers, ("Content-Length", promised or len(data)))
        self.wfile.write(data)

    def log_message(self, *_):
        pass

    def _begin(self, status, headers, framing):
        self.send_response(status)
        for name, value in [*_passed_on(headers), framing]:
            self.send_header(name, value)
        self.end_headers()


def _passed_on(headers):
    return [(name, value) for name, value in headers if name.lower() not in OWN_HEADERS]
