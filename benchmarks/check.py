"""`fleetkeeper check` as a whole process, against `scan` of the same real API server."""

import json

import yaml

from benchmarks import manifests
from benchmarks.measure import Row, run_process, typical
from benchmarks.scan import FLEETKEEPER, scan

FULL_WORKLOADS = 200


def with_new_image(manifest):
    manifest.pop("status")
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] += "-next"
    return manifest


def check(lab, kubeconfig, changed, doomed):
    chart, output = lab.folder / "chart.yaml", lab.folder / "check.json"
    chart.write_text(yaml.safe_dump_all(changed))
    command = [FLEETKEEPER, "check", chart, "--kubeconfig", kubeconfig, "-o", "json"]
    usage = run_process(command, output, exit_code=1)
    report = json.loads(output.read_bytes())
    assert (len(report["changes"]), len(report["deleted_claims"])) == (len(changed), doomed), report[
        "summary"
    ]
    return usage


def run(bench):
    lab, pods, total = bench.lab, bench.pods, bench.sized(FULL_WORKLOADS)
    seeded = manifests.set_count(pods)
    sizes = [min(manifests.PODS_PER_SET, pods - n * manifests.PODS_PER_SET) for n in range(seeded)]
    sets = [manifests.clone_set(index, size) for index, size in enumerate(sizes)]
    # The seeded sets have every pod. Empty ones, in the same namespaces, make up the number.
    extra = [manifests.clone_set(index % seeded, 0) for index in range(total - seeded)]
    for number, each in enumerate(extra):
        each["metadata"]["name"] = f"empty-{number}"
    created = [lab.create(each) for each in extra]
    changed = [with_new_image(each) for each in (*sets, *extra)]
    doomed = sum(each["spec"]["replicas"] for each in sets if "volumeClaimTemplates" in each["spec"])

    rounds = [
        (
            scan(lab, lab.kubeconfig, pods),
            check(lab, lab.kubeconfig, changed, doomed),
            check(lab, lab.kubeconfig, changed[:1], sizes[0]),
        )
        for _ in range(bench.repeats)
    ]
    user = lab.user()
    check(lab, user.kubeconfig, changed[:1], sizes[0])
    read = {
        call.namespace or "all" for call in user.calls() if call.resource not in ("", "persistentvolumes")
    }
    for each in created:
        lab.delete(each)

    scanned, many, one = map(typical, zip(*rounds, strict=True))
    for work, usage, share in ((f"{len(changed)} changed workloads", many, 1), ("one workload", one, 0.25)):
        ratio = usage.seconds / scanned.seconds
        measured = f"{usage.seconds:.2f} s, {ratio:.2f} times `scan` ({scanned.seconds:.2f} s)"
        yield Row(f"`check`, {work}, {pods:,} pods", measured, f"at most {share:g}", ratio <= share)
    concerned = manifests.namespace_of(0)
    yield Row(
        "`check`, one workload: namespaces read", ", ".join(sorted(read)), concerned, read == {concerned}
    )
