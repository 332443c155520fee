"""How the first page's CPU time grows from 2,000 to 20,000 rows of each kind, on SQLite.

Both sizes are held at once, each by its own process. They take turns, so other load slows both alike.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.measure import Row

MOST_GROWTH = 2


def run(bench):
    sizes = bench.sized(2_000), bench.sized(20_000)
    with contextlib.ExitStack() as stack:
        servers = [_start(stack, rows) for rows in sizes]
        rounds = [[_ask(server) for server in servers] for _ in range(3 * bench.repeats + 1)]
    # The first round loads the templates.
    small, large = map(median, zip(*rounds[1:], strict=True))
    yield Row(
        f"The first page, with {sizes[0]:,} and {sizes[1]:,} rows of each kind",
        f"{small:.0f} ms and {large:.0f} ms of CPU: {large / small:.1f} times",
        f"at most {MOST_GROWTH} times",
        large <= MOST_GROWTH * small,
    )


def _start(stack, rows):
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="fleetkeeper-pages-"))
    env = {"FLEETKEEPER_HOME": home, "DJANGO_SETTINGS_MODULE": "fleet.settings"}
    command = [sys.executable, "-m", "benchmarks.first_page", str(rows)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return stack.enter_context(subprocess.Popen(command, env=env, **pipes))


def _ask(server):
    print(file=server.stdin)
    return float(server.stdout.readline())


if __name__ == "__main__":
    import django

    django.setup()
    from benchmarks import pages_seed

    pages_seed.seed_each_kind(int(sys.argv[1]))
    client = pages_seed.clients()["admin"]
    for _ in sys.stdin:
        started = time.process_time()
        assert client.get("/").status_code == 200
        print(1000 * (time.process_time() - started), flush=True)
