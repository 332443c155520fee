"""`fleetkeeper scan` beside kor and Popeye, each as a whole process, on the same real API server.

`--peers DIR` names the folder that holds the programs `kor` and `popeye`. Neither calls anything but the API
server unless told to. Each runs narrowed to what is closest to `scan`, and kor also on everything. Popeye on
everything is left out: at 15,000 pods its lists time out, and it can take all of a 24 GiB machine's memory.
"""

import json
import sys
import tempfile

from benchmarks import manifests
from benchmarks.measure import Row, run_process, typical
from benchmarks.scan import scan

POPEYE = ("popeye", "--all-namespaces", "--force-exit-zero", "--out", "json")
COMMANDS = {
    "kor all": ("kor", "all", "--output", "json"),
    "kor pvc,pv,pod": ("kor", "persistentvolumeclaim,persistentvolume,pod", "--output", "json"),
    "kor pvc": ("kor", "pvc", "--output", "json"),
    "popeye -A -s pvc,pv,po,no": (*POPEYE, "--sections", "pvc,pv,po,no"),
    "popeye -A -s pvc,pv": (*POPEYE, "--sections", "pvc,pv"),
}
# A command that takes longer than this is timed once.
SLOW_SECONDS = 15


def run(bench):
    if not bench.peers:
        print("Left out: give --peers DIR, or `make bench PEERS=DIR`.", file=sys.stderr)
        return
    lab, pods = bench.lab, bench.pods
    unused = _unused_claims(pods)
    present = {name for name in ("kor", "popeye") if (bench.peers / name).exists()}
    for name in sorted({"kor", "popeye"} - present):
        yield Row(f"`{name}`", f"not timed: {bench.peers} has no such program", met=False)
    scans, runs = [], {label: [] for label, command in COMMANDS.items() if command[0] in present}
    # Taken in turn, so that a change in the machine's load falls on all.
    for _ in range(bench.repeats):
        scans.append(scan(lab, lab.kubeconfig, pods))
        for label, usages in runs.items():
            if not usages or usages[0].seconds < SLOW_SECONDS:
                usages.append(_run_peer(bench, COMMANDS[label], unused))

    ours, theirs = typical(scans), {label: typical(usages) for label, usages in runs.items()}
    yield Row(f"`scan`, {pods:,} pods, in turn with kor and Popeye", str(ours))
    for label, usage in theirs.items():
        yield Row(f"`{label}`", f"{usage}; {_compared(ours, usage)}")
    label = min(theirs, key=lambda each: theirs[each].seconds)
    fastest = theirs[label]
    yield Row(
        f"`scan` against the fastest of those, `{label}`",
        _compared(ours, fastest),
        "twice as fast, in half the memory",
        2 * ours.seconds <= fastest.seconds and 2 * ours.peak_mb <= fastest.peak_mb,
    )


def _compared(ours, theirs):
    return (
        f"`scan` is {theirs.seconds / ours.seconds:.1f} times as fast, "
        f"in {ours.peak_mb / theirs.peak_mb:.2f} times the memory"
    )


def _unused_claims(pods):
    """Return the name of each seeded PVC that no pod uses."""
    names = []

    def note(manifest):
        if manifest["kind"] == "PersistentVolumeClaim" and "ownerReferences" not in manifest["metadata"]:
            names.append(manifest["metadata"]["name"])
        return manifest | {"metadata": manifest["metadata"] | {"uid": ""}}

    for index in range(manifests.set_count(pods)):
        manifests.create_set(note, index, pods)
    return set(names)


def _run_peer(bench, command, unused):
    """Run a peer, and check that it reported just the unused PVCs. Both exit 0 after many a failure."""
    program, output = command[0], bench.lab.folder / "peer.json"
    words = [bench.peers / program, *command[1:], "--kubeconfig", bench.lab.kubeconfig]
    # Popeye writes a log to TMPDIR, and caches the API's discovery under HOME.
    with tempfile.TemporaryDirectory(prefix="fleetkeeper-peer-") as home:
        usage = run_process(words, output, env={"HOME": home, "TMPDIR": home}, cwd=home)
    report = json.loads(output.read_bytes())
    found = set(_unused_by_kor(report) if program == "kor" else _unused_by_popeye(report))
    assert found == unused, f"{' '.join(command)} found {len(found)} unused PVCs, not {len(unused)}"
    return usage


def _unused_by_kor(report):
    return (
        name
        for kinds in report.values()
        for kind in kinds
        if kind.lower() == "pvc"
        for name in kinds[kind] or ()
    )


def _unused_by_popeye(report):
    [claims] = (each for each in report["popeye"]["sections"] if each["linter"] == "persistentvolumeclaims")
    for name, issues in claims["issues"].items():
        if any("POP-400" in issue["message"] for issue in issues):
            yield name.partition("/")[2]
