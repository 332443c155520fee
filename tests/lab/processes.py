"""Child processes that never outlive the tests."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
from pathlib import Path

from tests.lab.waiting import eventually

# Off during a test that is meant to need no server. See tests/tiers.py.
servers_allowed = True


def require_servers_allowed():
    assert servers_allowed, "A test that starts a server or the product must use the fixture own_servers."


def free_port():
    """Return a port below those that Linux gives to outgoing connections, as one could take it first."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", 12_000 + secrets.randbelow(18_000)))
            return probe.getsockname()[1]


class Child:
    """A program in a process group of its own, with its output appended to `log`."""

    def __init__(self, command, log, **popen_options):
        require_servers_allowed()
        self.name = Path(command[0]).name
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **popen_options,
            )
        # The pipe closes however this process ends, SIGKILL included, and the shell then ends the group.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s TERM -- -{self.pid}; sleep 3; kill -s KILL -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def pid(self):
        return self.process.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, ready, timeout=180):
        """Poll `ready`, and fail at once with the program's output if it exits first."""

        def started():
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.name} exited with {self.process.returncode}.")
            return ready()

        try:
            return eventually(started, timeout, interval=0.2, ignoring=(OSError,))
        except Exception as error:
            error.add_note(self.output()[-4000:])
            raise

    def stop(self, how=signal.SIGKILL):
        """Send `how` to the program, wait for it, then kill whatever is left of its group."""
        if self._watchdog.returncode is None:
            self.process.send_signal(how)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._watchdog.kill()
            self._watchdog.communicate()
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
