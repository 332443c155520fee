"""The watch, with the product's own processes: how soon it protects and reports."""

import json
import threading
import time
from statistics import median

from benchmarks.measure import Row, watch_volumes
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.objects import name_of
from tests.lab.product import Product, add_cluster
from tests.lab.waiting import eventually

FULL_VOLUMES = 200
VOLUMES_PER_SECOND = 5
DAY = 86400


def run(bench):
    with start_lab() as lab, Product() as product:
        product.cli("migrate")
        web = product.start("web", "--port", product.port, "--workers", 1)
        product.start("worker")
        product.start("beat")
        product.add_user("admin")
        product.admin = product.client("admin")
        product.wait_until_serving(web)
        lab.add_namespace("shop")
        policy = {"interval_seconds": DAY, "min_age_seconds": DAY, "protect": [{"namespaces": ["shop"]}]}
        add_cluster(product.admin, "lab", lab.kubeconfig, **policy)
        product.wait_until_watched("lab")

        count = bench.sized(FULL_VOLUMES)
        yield spread(f"A new PV is on Retain, {count} of them", times_to_retain(lab, count), 2)
        in_use, terminating = zip(
            *(times_to_report(lab, product, n) for n in range(bench.repeats)), strict=True
        )
        yield spread("A PVC that is deleted in use is reported", in_use, 5)
        yield spread("A terminating namespace is reported", terminating, 5)


def spread(work, seconds, most):
    measured = f"median {median(seconds):.2f} s, worst {max(seconds):.2f} s"
    return Row(work, measured, f"within {most} s", max(seconds) <= most)


def times_to_retain(lab, count):
    """From each PV's creation to its Retain, as a watch of our own sees both."""
    made, retained = {}, {}

    def observe(reply):
        for line in reply:
            volume = json.loads(line)["object"]
            made.setdefault(name_of(volume), time.monotonic())
            if volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain":
                retained.setdefault(name_of(volume), time.monotonic())
            if len(retained) == count:
                reply.close()
                return

    reply = watch_volumes(lab)
    threading.Thread(target=observe, args=[reply], daemon=True).start()
    for number in range(count):
        lab.create(m.claim("shop", f"data-{number}"))
        time.sleep(1 / VOLUMES_PER_SECOND)
    eventually(lambda: len(retained) == count)
    return [retained[name] - made[name] for name in retained]


def times_to_report(lab, product, number):
    """From a PVC's deletion, and then from its namespace's, until the API lists the finding."""

    def reported(manifest, rule):
        started = time.monotonic()
        lab.delete(manifest)
        eventually(lambda: product.admin.rows("findings/", rule=rule, namespace=name), interval=0.2)
        return time.monotonic() - started

    namespace = lab.add_namespace(name := f"team-{number}")
    # Its finalizer keeps the namespace Terminating.
    claim = lab.bound_claim(name, "data", finalizers=["example.com/held"])
    lab.wait_ready(lab.create(m.pod(name, "user", claims=["data"])))
    return reported(claim, "stuck-claim"), reported(namespace, "deleted-namespace")
