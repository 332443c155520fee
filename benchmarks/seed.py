"""Fills a real API server with the cluster of manifests.py."""

import contextlib
import secrets
from concurrent.futures import ThreadPoolExecutor

from benchmarks import manifests
from tests.lab.control_plane import start_lab

WRITERS = 6


@contextlib.contextmanager
def seeded_lab(pods, etcd_flags=()):
    """No controller runs, so nothing changes or takes CPU while a benchmark measures."""
    with start_lab(controllers=(), stand_ins=False, nodes=0, etcd_flags=etcd_flags) as lab:
        seed(lab, pods)
        yield lab


def seed(lab, pods):
    sets = range(manifests.set_count(pods))
    for name in dict.fromkeys(map(manifests.namespace_of, sets)):
        lab.add_namespace(name)
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(lab.create, map(manifests.node, range(manifests.node_count(pods)))))
        list(pool.map(lambda index: manifests.create_set(lab.create, index, pods), sets))


def change_pods(lab, pods, share=0.01):
    """Annotates that share of the pods, spread over all the sets, and gives their number."""
    numbers = range(0, pods, round(1 / share))
    for number in numbers:
        index = number // manifests.PODS_PER_SET
        path = lab.path("Pod", manifests.namespace_of(index), f"app-{index}-{number:05x}")
        lab.request("PATCH", path, {"metadata": {"annotations": {"changed": secrets.token_hex(4)}}})
    return len(numbers)
