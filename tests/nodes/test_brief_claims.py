"""PVCs that live for seconds, on the default policy, judged by the bytes on their disks."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import manifests
from tests.lab.objects import name_of, phase_of
from tests.lab.product import SHORT_WAITS
from tests.lab.waiting import eventually
from tests.nodes.steps import apply, content_of

PROTECTED, OUTSIDE = 200, 50
SHORTEST, LONGEST = 3, 150
SECONDS_BETWEEN_STARTS = 0.3


def lifetimes(count):
    """From the longest to the shortest, with as many under 20 seconds as over."""
    return [LONGEST * (SHORTEST / LONGEST) ** (index / (count - 1)) for index in range(count)]


def live(lab, namespace, name, seconds):
    """Make a PVC, write its name on its disk as a pod would, and delete it that long after it was bound."""
    claim = lab.create(manifests.claim(namespace, name))
    claim = eventually(lambda: phase_of(now := lab.refresh(claim)) == "Bound" and now, interval=0.3)
    ends, volume = time.monotonic() + seconds, lab.volume_of(claim)
    (lab.disk_of(volume) / "content").write_text(name)
    time.sleep(max(ends - time.monotonic(), 0))
    lab.delete(claim)
    return volume


@pytest.mark.timeout(900)
def test_none_in_the_scope_loses_data_and_each_outside_it_is_one_loss(api, lab, namespace):
    lab.add_namespace(outside := f"{namespace}-outside")
    defaults = dict.fromkeys(SHORT_WAITS)
    api.patch("clusters/lab/", {"policy": defaults | {"protect": [{"namespaces": [namespace]}]}})
    wanted = [(namespace, f"kept-{index}", each) for index, each in enumerate(lifetimes(PROTECTED))]
    wanted += [(outside, f"lost-{index}", each) for index, each in enumerate(lifetimes(OUTSIDE))]
    running = {}
    with ThreadPoolExecutor(len(wanted)) as pool:
        for where, name, seconds in sorted(wanted, key=lambda each: -each[2]):
            running[name] = pool.submit(live, lab, where, name, seconds)
            time.sleep(SECONDS_BETWEEN_STARTS)
    kept = {name: each.result() for name, each in running.items() if name.startswith("kept")}
    lost = [each.result() for name, each in running.items() if name.startswith("lost")]

    def listed(path, where):
        return sorted(row["volume"] for row in api.rows(path, namespace=where, page_size=PROTECTED))

    def all_reclaimed():
        phases = [phase_of(each) for each in lab.list("PersistentVolume")]
        return "Bound" not in phases and not any(lab.disk_of(each).exists() for each in lost)

    eventually(all_reclaimed, interval=1)
    assert [name for name, volume in kept.items() if not lab.disk_of(volume).exists()] == []
    assert {name: content_of(lab, volume) for name, volume in kept.items()} == {name: name for name in kept}
    eventually(lambda: listed("quarantine/", namespace) == sorted(map(name_of, kept.values())), interval=1)
    eventually(lambda: len(listed("losses/", outside)) >= OUTSIDE, interval=1)

    shortest = f"kept-{PROTECTED - 1}"
    rows = api.rows("quarantine/", namespace=namespace, page_size=PROTECTED)
    [row] = [each for each in rows if each["volume"] == name_of(kept[shortest])]
    apply(api, api.post(f"quarantine/{row['id']}/restore/", {}))
    assert lab.read(lab.create(manifests.pod(namespace, "reader", claims=[shortest]))) == shortest
    # Later reads have recorded none again.
    assert listed("losses/", outside) == sorted(map(name_of, lost))
    assert listed("losses/", namespace) == []
