"""`fleetkeeper up`, which runs the whole product on one machine."""

import fcntl
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import supervisor
from fleet.cli.processes import Queue
from fleet.cli.server import django_loaded
from fleet.cli.supervisor import Child
from fleet.cli.terminal import fail
from fleet.home import file_lock, private_home, write_private

HOST = "127.0.0.1"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def up(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000) -> None:
    """Run the dashboard, the workers and the schedule on this machine, until Ctrl-C."""
    os.umask(0o077)
    with _single_instance() as home, supervisor.listen(HOST, port) as listener:
        write_private(home / "url", f"http://{HOST}:{listener.getsockname()[1]}")
        # On a terminal, say only what needs attention.
        os.environ.setdefault("FLEETKEEPER_LOG_LEVEL", "WARNING")
        os.environ.setdefault("FLEETKEEPER_BROWSER_HOST", "fleetkeeper.localhost")
        # Only record a stop signal here, so that it never interrupts a migration.
        stops: list[int] = []
        for number in _STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda received, _frame: stops.append(received))
        with django_loaded("migrate"):
            from django.db import connections

            from fleet.services.admin.operations import first_start

            welcome = first_start.prepare()
            connections.close_all()
        _supervise(listener, welcome, stops)


def _supervise(listener: socket.socket, welcome: list[str], stops: list[int]) -> None:
    children: list[Child] = []
    try:
        descriptor = listener.fileno()
        children.append(Child("web", f"--socket-fd={descriptor}", name="web server", pass_fds=[descriptor]))
        children.extend(Child("worker", f"--queue={queue}", name=f"worker for {queue}") for queue in Queue)
        children.append(Child("beat", name="scheduler"))
        # The request waits in the listener's queue, and is answered once the web server is up.
        with socket.create_connection(listener.getsockname()) as probe:
            probe.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            while not stops:
                for child in children:
                    child.keep_running()
                if welcome and select.select([probe], [], [], 0)[0]:
                    probe.close()
                    typer.echo("\n".join([*welcome, "Ctrl-C stops everything."]))
                    welcome = []
                time.sleep(0.1)
    finally:
        supervisor.stop(children)


@contextmanager
def _single_instance() -> Iterator[Path]:
    with ExitStack() as stack:
        try:
            home = private_home()
            stack.enter_context(file_lock(home / "up.lock", fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            fail(f"Fleetkeeper is already running from {home}. Stop it, or set another FLEETKEEPER_HOME.", 1)
        except OSError as error:
            fail(f"Cannot use {error.filename}: {error.strerror}. Choose another FLEETKEEPER_HOME.")
        yield home
