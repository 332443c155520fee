"""Serves pages that were made ahead of time, for a cluster too large to seed."""

import contextlib
import ssl
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec

from benchmarks import manifests
from tests.lab.credentials import write_certificate, write_kubeconfig

PAGE_SIZE = 500


class _Pages:
    """Writes each kind's pages to files, filling in what the real server added to an object of that kind."""

    def __init__(self, lab, folder):
        self._lab, self._folder = lab, folder
        self._samples, self._pending, self._written = {}, {}, {}

    def create(self, manifest):
        kind = manifest["kind"]
        if kind not in self._samples:
            self._samples[kind] = self._lab.list(kind, limit=1)[0]
        made = _overlaid(self._samples[kind], manifest)
        made["metadata"] = {
            **manifest["metadata"],
            **{
                key: made["metadata"][key]
                for key in ("creationTimestamp", "resourceVersion", "managedFields")
            },
            "generation": 1,
            "uid": str(uuid.uuid4()),
        }
        if "volumeClaimTemplates" not in manifest["spec"]:
            made["spec"].pop("volumeClaimTemplates", None)
        pending = self._pending.setdefault(kind, [])
        if len(pending) == PAGE_SIZE:
            self._write(kind, more=True)
        pending.append(made)
        return made

    def finish(self):
        for kind in self._pending:
            self._write(kind, more=False)
        return {self._lab.path(kind): kind for kind in self._pending}

    def _write(self, kind, *, more):
        number = self._written[kind] = self._written.get(kind, -1) + 1
        metadata = {"resourceVersion": "1", "continue": str(number + 1) if more else ""}
        page = {"kind": f"{kind}List", "metadata": metadata, "items": self._pending[kind]}
        (self._folder / f"{kind}-{number}").write_bytes(msgspec.json.encode(page))
        self._pending[kind].clear()


def _overlaid(sample, manifest):
    if isinstance(sample, dict) and isinstance(manifest, dict):
        return sample | {key: _overlaid(sample.get(key), value) for key, value in manifest.items()}
    if isinstance(sample, list) and isinstance(manifest, list):
        return [*map(_overlaid, sample, manifest), *manifest[len(sample) :]]
    return manifest


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        if kind := self.server.kinds.get(url.path):
            number = int(parse_qs(url.query).get("continue", ["0"])[0])
            body = (self.server.folder / f"{kind}-{number}").read_bytes()
        else:
            body = self.server.lab.open("GET", self.path).data
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def replayed(lab, pods):
    """Gives a kubeconfig. Discovery and the empty kinds still come from the seeded `lab`."""
    with tempfile.TemporaryDirectory(prefix="fleetkeeper-replay-") as name:
        folder = Path(name)
        pages = _Pages(lab, folder)
        for index in range(manifests.node_count(pods)):
            pages.create(manifests.node(index))
        for index in range(manifests.set_count(pods)):
            manifests.create_set(pages.create, index, pods)

        certificate, key = write_certificate(folder)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.lab, server.folder, server.kinds = lab, folder, pages.finish()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                address = f"https://127.0.0.1:{server.server_port}"
                yield write_kubeconfig(folder / "kubeconfig", address, certificate, "replay")
            finally:
                server.shutdown()
