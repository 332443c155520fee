"""A TLS server on loopback for what the real API server will not do: drip, redirect, or speak nonsense."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.credentials import write_certificate


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def kubeconfig_of(cluster, user, name="main"):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


class ScriptedServer(ThreadingHTTPServer):
    """Set `answer` to a function of the request. `requests` has each one's method, path and headers."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Request)
        folder.mkdir()
        self.certificate, key = write_certificate(folder)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, key)
        self.socket = self.tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.cluster = {"server": self.url, "certificate-authority-data": encoded(self.certificate)}
        self.answer = lambda request: request.reply(200, {})
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def kubeconfig(self, user=None, **cluster):
        user = {"token": "token-of-the-test"} if user is None else user
        return json.dumps(kubeconfig_of(self.cluster | cluster, user))

    @property
    def tokens_seen(self):
        return [headers.get("Authorization", "").removeprefix("Bearer ") for _, _, headers in self.requests]


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers))
        self.server.answer(self)

    do_GET = do_POST = do_PATCH = do_DELETE = do_CONNECT = serve

    def reply(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
