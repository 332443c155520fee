"""The web, worker and beat processes. `up` starts them together, and in containers each runs alone."""

import gc
import importlib
import logging
import os
import warnings
from enum import StrEnum
from typing import Annotated, Any

import typer

from fleet.cli.server import django_loaded
from fleet.cli.supervisor import end_with_supervisor, listen, supervised


class Queue(StrEnum):
    READS = "reads"
    APPLIES = "applies"


# Workers use threads, since both kinds of task mostly wait for a cluster.
THREADS = {Queue.READS: 16, Queue.APPLIES: 4}

ProbeHost = Annotated[str, typer.Option(help="The address for --probe-port.")]
ProbePort = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Serve /healthz and /readyz on this port.")
]


def web(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="The number of processes, each with 8 threads.")] = 2,
    socket_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve the dashboard and the API."""
    from gunicorn.app.base import BaseApplication

    _prepare()
    # Load this before the fork, so that the workers share it and the first request is not slow.
    preload("fleet.urls")
    from django.conf import settings

    from fleet.wsgi import application

    if socket_fd is None:
        socket_fd = listen(host, port).detach()
    options = {
        "bind": f"fd://{socket_fd}",
        "workers": workers,
        "worker_class": "gthread",
        "threads": 8,
        "timeout": 120,
        # Some providers send OIDC codes of several thousand characters.
        "limit_request_line": 8190,
        "graceful_timeout": 3 if supervised() else 25,
        "control_socket_disable": True,
        # Django decides whether to believe X-Forwarded-Proto.
        "secure_scheme_headers": {},
        "logconfig_dict": {
            **settings.LOGGING,
            "loggers": {f"gunicorn.{name}": {"level": "WARNING"} for name in ("error", "access")},
        },
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Any:
            return application

    Server().run()


def worker(
    queue: Annotated[
        list[Queue] | None,
        typer.Option(
            help="The queues to work on, both by default. With a separate worker for each, no plan waits "
            "behind a read."
        ),
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="How many tasks to run at once.")] = None,
    probe_host: ProbeHost = "127.0.0.1",
    probe_port: ProbePort = None,
) -> None:
    """Read and watch clusters, and apply approved plans."""
    queues = sorted(set(queue or Queue))
    _celery(
        probe_host,
        probe_port,
        "worker",
        f"--queues={','.join(queues)}",
        f"--hostname={'-'.join(queues)}-{os.getpid()}@%h",
        f"--concurrency={concurrency or sum(THREADS[name] for name in queues)}",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
        watching=Queue.READS in queues,
    )


def beat(probe_host: ProbeHost = "127.0.0.1", probe_port: ProbePort = None) -> None:
    """Schedule cluster reads and approved plans, and resume the plans that a crash interrupted."""
    _celery(probe_host, probe_port, "beat")


def preload(module: str) -> None:
    """Import the module, and exclude everything loaded so far from garbage collection.

    Code lives as long as the process, and each full collection would spend 100 ms scanning it.
    """
    importlib.import_module(module)
    gc.freeze()
    # A read makes many objects and few cycles. The default threshold, 700, would collect hundreds of times
    # per read.
    gc.set_threshold(10_000)


def _celery(probe_host: str, probe_port: int | None, *arguments: str, watching: bool = False) -> None:
    _prepare()
    preload("fleet.tasks")
    from fleet.celery import app
    from fleet.monitoring import probes
    from fleet.watching import Watching

    if watching:
        app.steps["worker"].add(Watching)
    if probe_port:
        app.steps["consumer"].add(probes.Consuming)
        probes.serve(listen(probe_host, probe_port))
    # Celery's warning recommends an option that these commands lack, and is about pickle, which the workers
    # do not use.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    app.start(["--quiet", *arguments])


def _prepare() -> None:
    logging.captureWarnings(True)
    if supervised():
        end_with_supervisor()
    with django_loaded("ignore" if supervised() else "require", may_create=True):
        from django.db import connections

        connections.close_all()
