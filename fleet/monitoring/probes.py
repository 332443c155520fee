"""Serves /healthz and /readyz for one worker or beat process.

An unreachable database or broker makes the process unready but never unhealthy, because a restart would not
bring either back.
"""

import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from celery import bootsteps

STUCK_AFTER_SECONDS = 120
TURN_SECONDS = 5


class Loop:
    """The state that the process's main loop last reported."""

    def __init__(self) -> None:
        # When the loop last ran. None while it waits for its broker, and so is not expected to run.
        self.turned_at: float | None = None
        self.working = False

    def turned(self, working: bool = True) -> None:
        self.turned_at, self.working = time.monotonic(), working

    def waits(self) -> None:
        self.turned_at, self.working = None, False

    @property
    def alive(self) -> bool:
        turned_at = self.turned_at
        return turned_at is None or time.monotonic() - turned_at < STUCK_AFTER_SECONDS


loop = Loop()


class Consuming(bootsteps.StartStopStep):
    """Celery starts this when a worker begins to consume, and stops it when the broker is lost."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, parent: Any) -> None:
        loop.turned()
        self._timer = parent.timer.call_repeatedly(TURN_SECONDS, loop.turned)

    def stop(self, parent: Any) -> None:
        if self._timer:
            self._timer.cancel()
        loop.waits()


class _Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_GET(self) -> None:
        passes = {"/healthz": loop.alive, "/readyz": loop.alive and loop.working}.get(self.path)
        self.send_response(404 if passes is None else 200 if passes else 503)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def serve(listening: socket.socket) -> ThreadingHTTPServer:
    server = ThreadingHTTPServer(listening.getsockname()[:2], _Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listening
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    return server
