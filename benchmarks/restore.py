"""Restoring 1,000 PVCs with one approval and with one command, beside a bare script and kubectl."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import Row
from reconciler.model.storage import RETENTION_ANNOTATION
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.objects import annotations_of, name_of, phase_of, timestamp
from tests.lab.product import Product, add_cluster, start_product
from tests.lab.waiting import eventually

FULL_CLAIMS = 1000
THREADS = 16
PAGE = 500
BY_KUBECTL = 20
MOST_TIMES_THE_SCRIPT = 3
CONTROLLERS = ("persistentvolume-binder", "pvc-protection", "pv-protection", "garbagecollector")
CLAIMS = "PersistentVolumeClaim"
FORGET_UID = {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}}
LIFT = {
    "metadata": {"annotations": {RETENTION_ANNOTATION: None}},
    "spec": {"persistentVolumeReclaimPolicy": "Delete"},
}


def run(bench):
    count = bench.sized(FULL_CLAIMS)
    for work, swaps in (("Restoring", False), ("Swapping back", True)):
        with staged(count, swaps) as (lab, volumes):
            bare = timed(by_script, lab, volumes, swaps)
        yield Row(f"{work} {count:,} PVCs: a bare script on {THREADS} threads", f"{bare:.1f} s")
        for way, restore in (("one approval", by_approval), ("`fleetkeeper restore`", by_command)):
            with staged(count, swaps) as (lab, volumes):
                seconds = restore(lab)
                assert [each["spec"]["volumeName"] for each in lab.list(CLAIMS, "shop")] == [
                    *map(name_of, volumes)
                ]
            yield Row(
                f"… {way}",
                f"{seconds:.1f} s, {seconds / bare:.1f} times the script",
                f"{MOST_TIMES_THE_SCRIPT} times",
                seconds <= bare * MOST_TIMES_THE_SCRIPT,
            )
    with staged(BY_KUBECTL, swaps=False) as (lab, volumes):
        each = timed(by_kubectl, lab, volumes) / BY_KUBECTL
    yield Row(f"Restoring by the kubectl recipe, {BY_KUBECTL} in turn", f"{each:.2f} s for each PVC")


def timed(work, *arguments):
    started = time.monotonic()
    work(*arguments)
    return time.monotonic() - started


def at_once(work, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def claim_of(volume, **spec):
    return m.claim("shop", volume["spec"]["claimRef"]["name"], storage_class="manual", **spec)


def await_phase(lab, kind, phase, count):
    place = "shop" if kind == CLAIMS else ""
    eventually(
        lambda: sum(phase_of(each) == phase for each in lab.list(kind, place)) >= count, 1200, interval=0.5
    )


@contextlib.contextmanager
def staged(count, swaps):
    """Yield a new control plane and its PVs in quarantine. With `swaps`, new PVCs have their names."""

    def quarantined(number):
        former = {"namespace": "shop", "name": f"data{number:05}", "uid": f"former-{number}"}
        claim = m.claim("shop", former["name"], storage_class="manual")
        note = {"version": 1, "plan": "1", "retainedAt": timestamp(), "formerPolicy": "Delete"}
        annotations = {RETENTION_ANNOTATION: json.dumps(note | {"claimUid": former["uid"], "claim": claim})}
        return lab.create(
            m.volume(f"old-{number:05}", policy="Retain", claimRef=former, annotations=annotations)
        )

    def made_again(volume):
        name = name_of(volume).replace("old", "new")
        lab.create(m.volume(name))
        lab.create(claim_of(volume, volumeName=name))

    with start_lab(controllers=CONTROLLERS, stand_ins=False, nodes=1) as lab:
        lab.add_namespace("shop")
        volumes = at_once(quarantined, range(count))
        await_phase(lab, "PersistentVolume", "Released", count)
        if swaps:
            at_once(made_again, volumes)
            await_phase(lab, CLAIMS, "Bound", count)
        yield lab, volumes


def by_script(lab, volumes, swaps):
    """Make the fewest writes that do the same, with no guard, dry run or record."""
    if swaps:
        present = lab.list(CLAIMS, "shop")
        retain = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}
        at_once(lambda claim: lab.patch(m.volume(claim["spec"]["volumeName"]), retain), present)
        at_once(lab.delete, present)
        eventually(lambda: not lab.list(CLAIMS, "shop"), 1200, interval=0.5)
    at_once(lambda volume: lab.patch(volume, FORGET_UID), volumes)
    at_once(lambda volume: lab.create(claim_of(volume, volumeName=name_of(volume))), volumes)
    await_phase(lab, CLAIMS, "Bound", len(volumes))
    at_once(lambda volume: lab.patch(volume, LIFT), volumes)


def by_kubectl(lab, volumes):
    for volume in volumes:
        name = name_of(volume)
        note = annotations_of(json.loads(lab.kubectl("get", "pv", name, "--output=json")))[
            RETENTION_ANNOTATION
        ]
        claim = json.loads(note)["claim"]
        claim["spec"]["volumeName"] = name
        lab.kubectl("patch", "pv", name, "--type=merge", "--patch", json.dumps(FORGET_UID))
        lab.kubectl("create", "--filename=-", input=json.dumps(claim))
        lab.kubectl(
            "wait", f"pvc/{name_of(claim)}", "--namespace=shop", "--for=jsonpath={.status.phase}=Bound"
        )
        lab.kubectl("patch", "pv", name, "--type=merge", "--patch", json.dumps(LIFT))


def by_command(lab):
    with Product() as product:
        return timed(product.cli, "restore", "--namespace=shop", "--yes", f"--kubeconfig={lab.kubeconfig}")


def by_approval(lab):
    """Return the time from the proposal to the plan's end. The cluster is read at the default interval."""
    with start_product() as product:
        admin = product.admin
        add_cluster(admin, "lab", lab.kubeconfig, interval_seconds=60, max_objects_per_hour=10 * FULL_CLAIMS)
        eventually(lambda: admin.get("clusters/lab/")["last_read_at"], 600, interval=1)
        ids = []
        while len(ids) < admin.get("quarantine/")["count"]:
            ids += [
                each["id"] for each in admin.rows("quarantine/", page=len(ids) // PAGE + 1, page_size=PAGE)
            ]
        started = time.monotonic()
        results = admin.post("quarantine/bulk-restore/", {"volumes": ids, "replace": True})["results"]
        [plan] = {each["plan"]["id"]: each["plan"] for each in results}.values()
        admin.approve(plan)
        eventually(lambda: admin.rows("plans/")[0]["finished_at"], 1200, interval=0.5)
        seconds = time.monotonic() - started
        assert admin.rows("plans/")[0]["state"] == "succeeded", admin.rows("plans/")[0]
        return seconds
