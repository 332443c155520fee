"""The real product, run as processes on a home of its own, and a small client of its REST API."""

import contextlib
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import requests

from tests.lab.processes import Child, free_port, require_servers_allowed
from tests.lab.waiting import eventually

SHORT_WAITS = {"interval_seconds": 2, "min_age_seconds": 0, "stuck_after_seconds": 0, "confirm_seconds": 0}
UNFINISHED = ("proposed", "scheduled", "approved", "applying")
# All else is dropped: a developer's DATABASE_URL or notification URLs must never reach a test's product.
INHERITED = ("PATH", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


class Rest:
    """Paths are relative to /api/v1/. A reply that is not a success fails the test, except from `send`."""

    def __init__(self, url, token):
        self.url = url
        self.token = token
        self.headers = {"Authorization": f"Bearer {token}"}

    def send(self, method, path, body=None, **query):
        with _direct() as session:
            url = f"{self.url}/api/v1/{path}"
            return session.request(
                method, url, json=body, params=query, headers=self.headers, timeout=120, allow_redirects=False
            )

    def get(self, path, **query):
        return _success(self.send("GET", path, **query))

    def post(self, path, body=None):
        return _success(self.send("POST", path, body))

    def patch(self, path, body):
        return _success(self.send("PATCH", path, body))

    def rows(self, path, **query):
        """The first page of a list."""
        return self.get(path, **query)["results"]

    def wait_for_finding(self, rule, name, remedy=None, **query):
        def found():
            for finding in self.rows("findings/", rule=rule, **query):
                offered = [each["name"] for each in finding["remedies"]]
                if finding["object"]["name"] == name and remedy in (None, *offered):
                    return finding
            return None

        return eventually(found, interval=0.5)

    def approve(self, plan, **more):
        return self.post(f"plans/{plan['id']}/approve/", {"digest": plan["digest"]} | more)

    def wait_for_end(self, plan, timeout=120):
        def ended():
            now = self.get(f"plans/{plan['id']}/")
            assert now["state"] not in UNFINISHED, now
            return now

        return eventually(ended, timeout, interval=0.3)


class Product:
    """Nothing runs until `up` or `start`. On exit, everything that was started is killed."""

    def __init__(self, env=None, program=None, port=None):
        require_servers_allowed()
        self._stack = contextlib.ExitStack()
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="fleetkeeper-")))
        self.home = self.folder / "home"
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.program = program or Path(sys.executable).with_name("fleetkeeper")
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "HOME": str(self.folder),
            "KUBECONFIG": str(self.folder / "no-kubeconfig"),
            "FLEETKEEPER_HOME": str(self.home),
            "FLEETKEEPER_URL": self.url,
            **(env or {}),
        }
        self.children = []

    def __enter__(self):
        return self

    def __exit__(self, _kind, error, _traceback):
        if isinstance(error, Exception):
            error.add_note(self.output()[-6000:])
        self._stack.close()

    def output(self):
        return "\n".join(child.output() for child in self.children)

    def cli(self, *arguments, check=True):
        """Run a command to its end, outside the checkout."""
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def start(self, *arguments):
        """Start a lasting command, such as `worker`. The child's `stop()` kills it as a crash would."""
        log = self.folder / f"{len(self.children)}-{arguments[0]}.log"
        child = Child([self.program, *arguments], log, env=self.env, cwd=self.folder)
        self.children.append(self._stack.enter_context(child))
        return child

    def up(self):
        return self.wait_until_serving(self.start("up", "--port", self.port))

    def wait_until_serving(self, child):
        child.wait_until(lambda: self.fetch("/healthz").ok)
        return child

    def wait_until_watched(self, name):
        """Wait until the cluster's watch works, and no read is running or due within ten minutes."""
        settled = """SELECT 1 FROM fleet_cluster c JOIN fleet_watch w ON w.cluster_id = c.id
            WHERE name = ? AND working_since IS NOT NULL AND NOT read_requested AND c.lease_token = ''
            AND next_read_at > datetime('now', '+10 minutes')"""
        with contextlib.closing(sqlite3.connect(self.home / "fleetkeeper.sqlite3", timeout=60)) as database:
            eventually(lambda: database.execute(settled, [name]).fetchall(), 300, interval=0.25)

    def stop(self, how=signal.SIGKILL):
        for child in self.children:
            child.stop(how)

    def fetch(self, path, **options):
        """GET a page or a file without signing in."""
        with _direct() as session:
            return session.get(self.url + path, timeout=120, **options)

    def add_user(self, name, role="admin"):
        """Returns the user's one-time sign-in link."""
        return re.search(r"https?://\S+", self.cli("user", "add", name, "--role", role).stdout)[0]

    def client(self, name):
        return Rest(self.url, self.cli("token", "add", name).stdout.strip())


@contextlib.contextmanager
def start_product(env=None, program=None, port=None):
    """`fleetkeeper up`, with `product.admin` as an administrator's REST client."""
    with Product(env, program, port) as product:
        product.up()
        product.admin = product.client("admin")
        yield product


def add_cluster(admin, name, kubeconfig, *, allow_writes=True, **policy):
    admin.post("clusters/", {"name": name, "kubeconfig": kubeconfig.read_text()})
    return admin.patch(f"clusters/{name}/", {"allow_writes": allow_writes, "policy": SHORT_WAITS | policy})


def _direct():
    session = requests.Session()
    session.trust_env = False
    return session


def _success(reply):
    assert reply.status_code < 300, (
        f"{reply.request.method} {reply.url}: {reply.status_code} {reply.text[:2000]}"
    )
    return reply.json() if reply.content else None
