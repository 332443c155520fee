import json

import pytest

from reconciler.planner.scan import RULES
from tests.lab import incidents
from tests.lab.demo import start_demo
from tests.lab.waiting import eventually

OFFERS = {
    "orphan-claim": {"quarantine", "delete"},
    "stuck-pod": {"detach-claims", "fence"},
    "stuck-claim": {"delete-finished-pods"},
    "lost-volume": {"release"},
    "released-volume": set(),
    "leaked-podgroup": {"delete"},
    "missing-podgroup": set(),
    "rollout-risk": {"keep-claims"},
}


@pytest.fixture(scope="module")
def demo():
    with start_demo() as running:
        yield running


def test_the_demo_shows_every_rule_with_its_remedies(demo):
    _, product = demo
    assert set(OFFERS) == set(RULES), "Stage the new rule in tests/lab/incidents.py."

    def offers_everything():
        offers = {}
        for finding in product.admin.rows("findings/"):
            offers.setdefault(finding["rule"], set()).update(each["name"] for each in finding["remedies"])
        assert offers == OFFERS
        return True

    eventually(offers_everything, interval=0.5)


def test_the_demo_has_a_volume_in_quarantine(demo):
    _, product = demo
    [volume] = product.admin.rows("quarantine/")
    assert incidents.TO_QUARANTINE in json.dumps(volume)


def test_the_demo_has_a_scale_down_that_would_stall(demo):
    _, product = demo
    [catalog] = [each for each in product.admin.rows("workloads/") if each["name"] == "catalog"]
    preview = product.admin.get(f"workloads/{catalog['id']}/preview/", replicas=10, strategy="controller")
    assert preview["stalls"]
