"""Runs the benchmarks and prints a Markdown table. Exits 1 if a target is missed."""

import argparse
import compileall
import importlib
import os
import platform
import sys
from pathlib import Path

from benchmarks.measure import Bench

# Those that share the seeded API server come last, so that it does not idle beside the others.
MODULES = (
    "preview",
    "pages",
    "first_page",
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
    "check",
    "reconcile",
    "crds",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes, for tuning")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODULES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")

    # As an installed package is, also where PYTHONDONTWRITEBYTECODE is set.
    for package in ("fleet", "reconciler"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)

    rows = []
    with Bench(arguments.scale, arguments.repeats) as bench:
        for name in arguments.names or MODULES:
            for row in importlib.import_module(f"benchmarks.{name}").run(bench):
                print(f"{row.work}: {row.measured}", file=sys.stderr)
                rows.append(row)

    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    if arguments.scale != 1:
        print(f"At {arguments.scale:g} of full size. The targets are for full size.")
    print("\n| Work | Measured | Target | Met |\n|---|---|---|---|")
    for row in rows:
        verdict = "" if row.met is None else "yes" if row.met else "**no**"
        print(f"| {row.work} | {row.measured} | {row.target} | {verdict} |")
    return any(row.met is False for row in rows)


if __name__ == "__main__":
    sys.exit(main())
