"""`fleetkeeper scan` as a whole process: against the real API server, then at ten times the size."""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.measure import Row, raw_read, run_process, served_kinds, typical
from benchmarks.replay import replayed
from tests.lab.tools import tool

FLEETKEEPER = Path(sys.executable).with_name("fleetkeeper")


def scan(lab, kubeconfig, pods, more_than=0):
    """Return the Usage of a scan, after checking that it read everything and found the unused PVCs."""
    # The seeded claims are new, and the default policy would not judge them.
    policy, output = lab.folder / "policy.json", lab.folder / "scan.json"
    policy.write_text('{"min_age_seconds": 0}')
    command = [FLEETKEEPER, "scan", "--kubeconfig", kubeconfig, "--policy", policy, "-o", "json"]
    usage = run_process(command, output)
    report = json.loads(output.read_bytes())
    assert report["objects"] > max(pods, more_than) and not report["unread"], report["unread"]
    assert len(report["findings"]) >= pods // 30, "the leftover claims were not found"
    return usage


def kubectl(lab):
    names = ",".join(kind.key for kind in served_kinds(lab))
    options = [f"--kubeconfig={lab.kubeconfig}", f"--cache-dir={lab.folder}/kubectl"]
    return run_process([tool("kubectl"), *options, "get", names, "--all-namespaces", "-o", "json"])


def run(bench):
    lab, pods = bench.lab, bench.pods
    _, size = raw_read(lab)
    # Taken in turn, so that a change in the machine's load falls on both. kubectl is too slow to repeat.
    rounds = [(raw_read(lab)[0], scan(lab, lab.kubeconfig, pods)) for _ in range(2 * bench.repeats)]
    raws, scans = zip(*rounds, strict=True)
    raw, ours, theirs = median(raws), typical(scans), kubectl(lab)

    work = f"`scan`, {pods:,} pods"
    yield Row(f"Raw paged read, {pods:,} pods", f"{raw:.2f} s, {size / 1e6:.0f} MB of JSON")
    yield Row("`kubectl get -o json` of the same", f"{theirs.seconds:.1f} s, {theirs.peak_mb:,.0f} MB")
    yield Row(work, f"{ours.seconds:.2f} s ({ours.cpu_seconds:.2f} s of CPU)")
    ratio = ours.seconds / raw
    yield Row(f"{work}, against the raw read", f"{ratio:.2f} times", "at most 1.15", ratio <= 1.15)
    ratio = theirs.seconds / ours.seconds
    yield Row(f"{work}, against kubectl", f"{ratio:.1f} times as fast", "at least 6", ratio >= 6)
    yield Row(f"{work}, peak memory", f"{ours.peak_mb:.0f} MB", "under 250 MB", ours.peak_mb < 250)

    small, large = (_replayed_scan(bench, count) for count in (pods, 10 * pods))
    work = f"`scan`, {10 * pods:,} pods, replayed"
    ratio = large.seconds / small.seconds
    measured = f"{large.seconds:.1f} s, {ratio:.1f} times {pods:,} replayed pods ({small.seconds:.2f} s)"
    measured += f"; {large.cpu_seconds / small.cpu_seconds:.1f} times the CPU"
    yield Row(work, measured, "at most 12", ratio <= 12)
    yield Row(f"{work}, peak memory", f"{large.peak_mb:.0f} MB", "under 1 GB", large.peak_mb < 1000)


def _replayed_scan(bench, pods):
    with replayed(bench.lab, pods) as kubeconfig:
        return typical([scan(bench.lab, kubeconfig, pods) for _ in range(bench.repeats)])
