"""A Git repository and a Helm chart repository, served over HTTP on loopback."""

import gzip
import shutil
import subprocess
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tests.lab.tools import tool

BRANCH = "main"


class Repository:
    """Use it as a context manager. `url` is the Git repository, and `charts_url` is the chart repository."""

    def __enter__(self):
        self._root = Path(tempfile.mkdtemp(prefix="fleetkeeper-git-"))
        self.work_tree = self._root / "repository.git"
        self.work_tree.mkdir()
        (self._root / "charts").mkdir()
        self._git("init", f"--initial-branch={BRANCH}")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=self._root))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{self._server.server_port}"
        self.url, self.charts_url = f"{address}/repository.git", f"{address}/charts"
        self.revision = None
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self._root)

    def commit(self, *manifests, path="app", files=None):
        """Make `path` hold just these manifests, and `files` (name: text). Return the commit's hash."""
        shutil.rmtree(self.work_tree / path, ignore_errors=True)
        listed = {"manifests.yaml": yaml.safe_dump_all(manifests)} if manifests else {}
        _write(self.work_tree / path, {".keep": ""} | listed | (files or {}))
        self._git("add", "--all")
        self._git("commit", "--allow-empty", f"--message=Change {path}")
        self.revision = self._git("rev-parse", "HEAD").strip()
        return self.revision

    def publish_chart(self, name, version, *manifests, files=None):
        """Publish a chart whose templates are these manifests, and `files` (name: text)."""
        source = self._root / f"{name}-{version}"
        _write(source, chart_files(name, version, *manifests) | (files or {}))
        for arguments in (("package", source), ("repo", "index", ".", f"--url={self.charts_url}")):
            command = [tool("helm"), *arguments]
            subprocess.run(command, cwd=self._root / "charts", capture_output=True, check=True)

    def _git(self, *arguments):
        identity = ("-c", "user.name=Lab", "-c", "user.email=lab@lab.invalid")
        command = ["git", *identity, *arguments]
        return subprocess.run(command, cwd=self.work_tree, capture_output=True, text=True, check=True).stdout


def chart_files(name, version, *manifests):
    """Return the files of a chart whose templates are these manifests."""
    chart = {"apiVersion": "v2", "name": name, "version": version}
    return {"Chart.yaml": yaml.safe_dump(chart), "templates/all.yaml": yaml.safe_dump_all(manifests)}


def _write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


class _Handler(SimpleHTTPRequestHandler):
    """Serves the charts as files, and Git's smart protocol, which is the only one that Flux speaks."""

    def do_GET(self):
        if self.path.startswith("/charts/"):
            super().do_GET()
        else:
            self._upload_pack("advertisement", b"001e# service=git-upload-pack\n0000", "--advertise-refs")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        packed = self.headers["Content-Encoding"] == "gzip"
        self._upload_pack("result", b"", request=gzip.decompress(body) if packed else body)

    def log_message(self, *_):
        pass

    def _upload_pack(self, media, opening, *flags, request=b""):
        command = ["git", "upload-pack", "--stateless-rpc", *flags, f"{self.directory}/repository.git/.git"]
        reply = opening + subprocess.run(command, input=request, capture_output=True, check=False).stdout
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-upload-pack-{media}")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)
