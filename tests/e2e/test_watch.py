"""The product's own processes, on a cluster whose next periodic read is an hour away."""

import pytest

from tests.lab import manifests as m
from tests.lab.waiting import eventually


@pytest.fixture
def hourly(api, product, namespace):
    api.patch(
        "clusters/lab/", {"policy": {"interval_seconds": 3600, "protect": [{"namespaces": [namespace]}]}}
    )
    product.wait_until_watched("lab")
    return api


def retained(lab, claim):
    return eventually(lambda: lab.volume_of(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain")


def test_a_new_pv_is_retained_and_deletions_under_way_are_reported(lab, hourly, namespace):
    claim = lab.bound_claim(namespace, "data")
    assert retained(lab, claim)
    lab.wait_ready(lab.create(m.pod(namespace, "user", claims=["data"])))
    lab.delete(claim)
    assert "deleted while in use" in hourly.wait_for_finding("stuck-claim", "data")["summary"]

    doomed = lab.add_namespace(f"{namespace}-doomed")
    held = lab.bound_claim(f"{namespace}-doomed", "held", finalizers=["example.com/held"])
    lab.delete(doomed)
    assert hourly.wait_for_finding("deleted-namespace", f"{namespace}-doomed")
    lab.patch(held, {"metadata": {"finalizers": None}})


@pytest.mark.slow
def test_another_worker_takes_over_from_a_dead_one_and_misses_nothing(lab, product, hourly, namespace):
    product.crash_worker()
    kept, lost = (lab.bound_claim(namespace, name) for name in ("kept", "lost"))
    volume = lab.volume_of(lost)
    lab.delete(lost)
    lab.wait_gone(volume)
    product.restart_worker()
    assert retained(lab, kept)
    [loss] = eventually(lambda: hourly.rows("losses/", namespace=namespace))
    assert loss["claim_name"] == "lost"
