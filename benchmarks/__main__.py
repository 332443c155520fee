"""Runs the benchmarks and prints a Markdown table. Exits 1 if a target is missed or a benchmark crashes."""

import argparse
import compileall
import importlib
import os
import platform
import sys
import time
import traceback
from pathlib import Path

from benchmarks.measure import Bench, Row

# They always run in this order. From `scan` on they share one seeded API server, so those come last, and it
# does not idle beside the others.
MODULES = (
    "preview",
    "routes",
    "commands",
    "fleet",
    "large_fleet",
    "quarantine",
    "batch",
    "restore",
    "rollout",
    "protect",
    "watch",
    "watch_cost",
    "scan",
    "peers",
    "check",
    "reconcile",
    "crds",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes, for tuning")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", type=Path, metavar="DIR", help="the folder that holds kor and popeye")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODULES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")

    # As an installed package is, also where PYTHONDONTWRITEBYTECODE is set.
    for package in ("fleet", "reconciler"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)

    peers = arguments.peers and arguments.peers.resolve()
    rows = []
    with Bench(arguments.scale, arguments.repeats, peers) as bench:
        for name in (name for name in MODULES if name in (arguments.names or MODULES)):
            rows += _run(name, bench)

    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    if arguments.scale != 1:
        print(f"At {arguments.scale:g} of full size. The targets are for full size.")
    print("\n| Work | Measured | Target | Met |\n|---|---|---|---|")
    for row in rows:
        verdict = "" if row.met is None else "yes" if row.met else "**no**"
        print(f"| {row.work} | {row.measured} | {row.target} | {verdict} |")
    return any(row.met is False for row in rows)


def _run(name, bench):
    """Return one benchmark's rows, printing each as it comes. A crash costs none of the other figures."""
    rows, started = [], time.perf_counter()
    print(f"\n== {name}", file=sys.stderr)
    try:
        for row in importlib.import_module(f"benchmarks.{name}").run(bench):
            missed = f" (MISSED: {row.target})" if row.met is False else ""
            print(f"{row.work}: {row.measured}{missed}", file=sys.stderr)
            rows.append(row)
    except Exception:
        traceback.print_exc()
        rows.append(Row(f"`{name}`", "crashed: see the traceback above", met=False))
    print(f"== {name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    return rows


if __name__ == "__main__":
    sys.exit(main())
