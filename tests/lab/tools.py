"""Fetch the pinned servers and tools from conda-forge into .tools/: `python -m tests.lab.tools`."""

import asyncio
import fcntl
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = (CHECKOUT / ".tools").resolve()

# PostgreSQL has a prefix to itself, so that `install_postgres_at` has little to place.
PINS = {
    "servers": (
        "etcd ==3.4.16",
        "kubernetes-server ==1.34.3",
        "kubernetes-client ==1.34.3",
        "valkey-server ==9.1.0",
        "kubernetes-helm ==4.2.0",
        "docker-compose ==5.5.1",
    ),
    "postgres": ("postgresql ==18.6",),
}


def tool(name):
    """The path of a fetched program, such as `kubectl`, `helm` or `pg_dump`."""
    for group in PINS:
        if not _is_current(group):
            raise RuntimeError("The test servers are missing or out of date. Run: python -m tests.lab.tools")
        if (path := TOOLS / group / "bin" / name).exists():
            return path
    raise LookupError(f"No pinned package provides {name}.")


def fetch():
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for group, specs in PINS.items():
            if _is_current(group):
                continue
            print(f"Fetching {', '.join(specs)} from conda-forge", file=sys.stderr)
            shutil.rmtree(TOOLS / group, ignore_errors=True)
            asyncio.run(_solve_and_install(specs, TOOLS / group))
            (TOOLS / group / "pins").write_text(_stamp(group))


def install_postgres_at(prefix):
    """Install the fetched PostgreSQL packages again, offline. A copy would keep this checkout's paths."""
    import rattler

    tool("postgres")
    records = [rattler.PrefixRecord.from_path(path) for path in TOOLS.glob("postgres/conda-meta/*.json")]
    # Playwright may be running an event loop on the calling thread.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, _install(records, prefix)).result()


def _stamp(group):
    # Packages have their prefix written into them, so a moved checkout installs them again.
    return "\n".join([str(TOOLS), *PINS[group]])


def _is_current(group):
    stamp = TOOLS / group / "pins"
    return stamp.exists() and stamp.read_text() == _stamp(group)


async def _solve_and_install(specs, prefix):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=TOOLS / "cache" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await _install(records, prefix)


async def _install(records, prefix):
    import rattler

    await rattler.install(records, prefix, cache_dir=TOOLS / "cache" / "packages", show_progress=False)


if __name__ == "__main__":
    fetch()
