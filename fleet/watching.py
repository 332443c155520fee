"""Runs the cluster watches in each worker of the reads queue. The watches need no broker."""

import resource
from contextlib import suppress
from typing import Any

from celery import bootsteps

from fleet.services.loop.watching.watcher import Watcher


class Watching(bootsteps.StartStopStep):
    _watcher: Watcher | None = None

    def start(self, parent: Any) -> None:
        # Each watched cluster takes three sockets, and the usual limit is 1,024.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._watcher = Watcher()
        self._watcher.start()

    def stop(self, parent: Any) -> None:
        if self._watcher:
            self._watcher.stop()
