"""A worker's hold on a cluster or a plan, which runs out by itself if the worker dies (safety rule 10)."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import DatabaseError, InterfaceError, connection

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker has it now, or it has ended or been removed."""


@contextmanager
def renewing(renew: Callable[[], None], every: float, longest: float = math.inf) -> Iterator[None]:
    """Calls `renew` from a thread while the block runs, until it raises LeaseLost. Times are in seconds."""
    done, deadline = threading.Event(), time.monotonic() + longest

    def keep() -> None:
        while not done.wait(every) and time.monotonic() < deadline:
            try:
                renew()
            except LeaseLost:
                return
            except (DatabaseError, InterfaceError) as error:
                logger.warning("A lease could not be renewed: %s", error)
            finally:
                connection.close()

    thread = threading.Thread(target=keep, name="lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
