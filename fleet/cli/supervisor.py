"""Keeps the processes of `fleetkeeper up` running together, or not at all."""

import errno
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from fleet.cli.terminal import fail, note

# A plan that is cut off mid-step is resumed at the next start, so there is no need to wait long.
GRACE_SECONDS = 6
MAX_ENDS_A_MINUTE = 3
_SUPERVISED = "FLEETKEEPER_SUPERVISED"


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            fail(f"Port {port} is in use by another program. Stop that, or choose another with --port.", 1)
        fail(f"Cannot listen on {host}, port {port}: {error.strerror}.", 1)


class Child:
    def __init__(self, *arguments: str, name: str, pass_fds: Sequence[int] = ()) -> None:
        self.name = name
        self._command = [sys.executable, "-P", "-m", "fleet.cli", *arguments]
        self._pass_fds = pass_fds
        self._ends: list[float] = []
        self._start()

    def keep_running(self) -> None:
        """Restart the process if it has exited, and fail if it keeps exiting."""
        code = self.process.poll()
        if code is None:
            return
        now = time.monotonic()
        self._ends = [*(end for end in self._ends if now - end < 60), now]
        how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        if len(self._ends) >= MAX_ENDS_A_MINUTE:
            fail(f"The {self.name} {how}, {len(self._ends)} times in a minute. Stopping everything.", 1)
        note(f"The {self.name} {how}. Starting it again.")
        self._start()

    def _start(self) -> None:
        # A child inherits the blocked signal, so Ctrl-C reaches the supervisor alone, which stops them all.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(
                self._command,
                env={**os.environ, _SUPERVISED: "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=self._pass_fds,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def stop(children: Sequence[Child]) -> None:
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(deadline - time.monotonic(), 0))
        child.process.kill()
        child.process.wait()


def supervised() -> bool:
    return _SUPERVISED in os.environ


def end_with_supervisor() -> None:
    """Exit when the supervisor does. Standard input is a pipe from it, which closes even on SIGKILL."""
    lifeline = os.dup(0)

    def watch() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
