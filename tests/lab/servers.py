"""Real PostgreSQL and Valkey servers, which can be stopped and started again on the same port."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.lab.processes import Child, free_port
from tests.lab.tools import install_postgres_at, tool


class Server:
    def __init__(self):
        self.port = free_port()
        self._child = None

    def __enter__(self):
        # Root's own TMPDIR may be closed to the user that a server runs as.
        parent = "/tmp" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="fleetkeeper-server-", dir=parent))
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        if not self._child:
            self._child = self._launch()
            self._child.wait_until(self._answers)

    def stop(self):
        """Stop abruptly, as a crash would."""
        if self._child:
            self._child.stop(self.crash_signal)
            self._child = None

    def restart(self):
        self.stop()
        self.start()

    def _prepare(self):
        pass


class Postgres(Server):
    crash_signal = signal.SIGQUIT  # unlike SIGKILL, it takes the backends and the shared memory along

    def url(self, database="postgres"):
        return f"postgres://fleetkeeper:{self._password}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _prepare(self):
        self._password = secrets.token_hex(8)
        (self.folder / "password").write_text(self._password)
        self._programs = tool("postgres").parent
        self._as_owner = {"cwd": self.folder}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and `nobody` may be unable to read the checkout.
            nobody = pwd.getpwnam("nobody")
            install_postgres_at(self.folder / "prefix")
            subprocess.run(["chmod", "-R", "a+rX", self.folder / "prefix"], check=True)
            self._programs = self.folder / "prefix" / "bin"
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        flags = ["--username=fleetkeeper", "--pwfile=password", "--auth=password", "--encoding=UTF8"]
        command = [self._programs / "initdb", "data", *flags, "--no-locale", "--no-sync"]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **self._as_owner)
        assert done.returncode == 0, done.stderr

    def _launch(self):
        settings = [
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=off",
            "--timezone=UTC",
        ]
        command = [self._programs / "postgres", "-D", "data", "-p", self.port, *settings]
        return Child(command, self.folder / "log", **self._as_owner)

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True


class Valkey(Server):
    """It saves nothing, so a restart loses every message."""

    crash_signal = signal.SIGKILL

    def url(self, database=0):
        return f"redis://127.0.0.1:{self.port}/{database}"

    def _launch(self):
        command = [tool("valkey-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        return Child(command, self.folder / "log", cwd=self.folder)

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self.url()) as client:
            return client.ping()
