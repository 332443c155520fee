"""Exit code 1 means findings, so nothing that goes wrong may give it."""

import os
import subprocess
import sys

from fleet.cli import source
from tests import builders as b
from tests.fleet.cli.running import FLEETKEEPER, FROM_STDIN, dump, run

AT_ONCE = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor

assert "kubernetes" not in sys.modules
sys.setswitchinterval(1e-6)
start = threading.Barrier(16)

def connect(_):
    start.wait()
    from reconciler.sources.transport import Endpoint, open_client
    return open_client(Endpoint("http://127.0.0.1:1"), "")

print(len(list(ThreadPoolExecutor(16).map(connect, range(16)))))
"""


def test_threads_that_connect_at_once_all_get_the_client():
    result = subprocess.run([sys.executable, "-c", AT_ONCE], capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("16\n", "")


def test_a_crash_exits_2_with_its_cause(monkeypatch):
    def crash(paths):
        raise ImportError("cannot import name")

    monkeypatch.setattr(source, "read_files", crash)
    result = run("scan", *FROM_STDIN, "--fail-on-findings", stdin=dump())
    assert result.exit_code == 2
    assert "ImportError: cannot import name" in result.stderr


def test_a_closed_pipe_exits_as_other_programs_do():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        command, given = [FLEETKEEPER, "scan", *FROM_STDIN], dump(b.node(), b.stored()).encode()
        result = subprocess.run(command, input=given, stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (141, b"")
