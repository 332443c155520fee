"""What the benchmarks share. Each module has `run(bench)`, which yields Rows."""

import contextlib
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import msgspec

from benchmarks.seed import seeded_lab
from reconciler.model import kinds

FULL_PODS = 15_000


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    # Empty, with `met` None, for a figure that is only reported.
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.peak_mb:,.0f} MB"


class Bench(contextlib.ExitStack):
    def __init__(self, scale, repeats, peers=None):
        super().__init__()
        self.scale = scale
        self.repeats = repeats
        # The folder that holds kor and Popeye, if the caller named one.
        self.peers = peers
        self.pods = self.sized(FULL_PODS)

    def sized(self, full):
        return max(1, round(full * self.scale))

    @cached_property
    def lab(self):
        """A real API server with `pods` pods, seeded once for all the benchmarks."""
        print(f"Seeding {self.pods:,} pods", file=sys.stderr)
        return self.enter_context(seeded_lab(self.pods))


class _ListMeta(msgspec.Struct):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMeta


def served_kinds(lab):
    """The path of each kind that Fleetkeeper reads and this server has."""
    groups = lab.request("GET", "/apis")["groups"]
    versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
    served = {}
    for kind in kinds.KNOWN:
        for api_version in (f"{kind.group}/{version}".lstrip("/") for version in kind.versions):
            if api_version in versions and kind not in served:
                resources = lab.request("GET", kind.path(api_version).rpartition("/")[0])["resources"]
                if any(resource["name"] == kind.plural for resource in resources):
                    served[kind] = kind.path(api_version)
    return served


def raw_read(lab):
    """Seconds and bytes to page through those kinds on an open connection, decoding only `continue`."""
    paths = served_kinds(lab).values()
    started, size = time.perf_counter(), 0
    for path in paths:
        query = {"limit": 2000}
        while query.get("continue") != "":
            body = lab.open("GET", path, **query).data
            size += len(body)
            query["continue"] = msgspec.json.decode(body, type=_Page).metadata.next_page
    return time.perf_counter() - started, size


def watch_volumes(lab):
    """An open reply with a line for each change to a PV from now on."""
    path = lab.path("PersistentVolume")
    version = lab.request("GET", path, limit=1)["metadata"]["resourceVersion"]
    return lab.open("GET", path, stream=True, watch="true", resourceVersion=version)


# A child starts with its parent's peak memory, so a small process in between takes the figures.
_LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
with open(sys.argv[1], "wb") as output:
    ended = subprocess.run(sys.argv[3:], stdout=output).returncode
assert ended == int(sys.argv[2]), f"it exited with {ended}"
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - started, used.ru_utime + used.ru_stime, peak / 1e6]))
"""


def run_process(command, output="/dev/null", exit_code=0, **options):
    """Return the Usage of a whole process, from its start to its exit. `options` go to subprocess.run."""
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, (output, exit_code, *command))]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False, **options)
    assert done.returncode == 0, f"{' '.join(words[6:])} failed: {done.stderr.decode()[-4000:]}"
    return Usage(*json.loads(done.stdout))


def typical(usages):
    """Return the median times and the highest peak."""
    return Usage(
        median(usage.seconds for usage in usages),
        median(usage.cpu_seconds for usage in usages),
        max(usage.peak_mb for usage in usages),
    )
