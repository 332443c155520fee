"""`fleetkeeper scan` with and without 100 more CRDs, any of which could name an unused PVC."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from benchmarks import manifests
from benchmarks.measure import Row, typical
from benchmarks.scan import scan
from tests.lab import manifests as m
from tests.lab.api import ApiError
from tests.lab.crds import definition
from tests.lab.waiting import eventually

CRDS = 100
# As operators bring them: a few to an API group, and most with few objects or none.
PER_GROUP = 4
OBJECTS = (0, 0, 5, 20)


def run(bench):
    lab, pods = bench.lab, bench.pods
    plain, more = [], []
    # Taken in turn, so that a change in the machine's load falls on both.
    for _ in range(bench.repeats):
        plain.append(scan(lab, lab.kubeconfig, pods))
        with _installed(lab, pods):
            more.append(scan(lab, lab.kubeconfig, pods, more_than=pods + sum(OBJECTS) * CRDS // PER_GROUP))
    without, with_them = typical(plain).seconds, typical(more).seconds
    ratio = with_them / without
    measured = f"{with_them:.2f} s, {ratio:.2f} times its {without:.2f} s without them"
    measured += f"; {typical(more).cpu_seconds - typical(plain).cpu_seconds:.2f} s more CPU"
    yield Row(f"`scan`, {pods:,} pods and {CRDS} more CRDs", measured, "at most 1.2", ratio <= 1.2)


@contextlib.contextmanager
def _installed(lab, pods):
    types = [(f"operator-{n // PER_GROUP}.example.com/v1", f"Thing{n}", f"thing{n}s") for n in range(CRDS)]
    definitions = [definition(*each) for each in types]
    lab.define(*definitions)

    def fill(number):
        api_version, kind, plural = types[number]
        for index in range(OBJECTS[number % len(OBJECTS)]):
            namespace = manifests.namespace_of((number + index) % manifests.set_count(pods))
            spec = {"settings": [{"name": f"setting-{n}", "value": f"value-{n}"} for n in range(20)]}
            made = m.manifest(api_version, kind, namespace, f"thing-{index}", spec)
            lab.request("POST", f"/apis/{api_version}/namespaces/{namespace}/{plural}", made)
        # The server starts a kind's storage at the first request for it, long before a user's scan.
        eventually(lambda: _is_cached(lab, f"/apis/{api_version}/{plural}"))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(fill, range(CRDS)))
        yield
        list(pool.map(lab.delete, definitions))
    eventually(lambda: not any(map(lab.refresh, definitions)))
    eventually(lambda: "example.com" not in str(lab.request("GET", "/apis")))


def _is_cached(lab, path):
    with contextlib.suppress(ApiError):
        return lab.request("GET", path, resourceVersion="0")
    return None
