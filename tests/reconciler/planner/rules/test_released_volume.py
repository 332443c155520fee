import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import findings, offers

RULE = "released-volume"
CLAIM = b.claim()


def released(since=b.DAY, **options):
    volume = b.volume(CLAIM, **{"phase": "Released", "policy": "Retain"} | options)
    volume["status"]["lastPhaseTransitionTime"] = b.ago(since)
    return volume


@pytest.mark.parametrize(
    ("volume", "reported"),
    [
        (released(), True),
        (released(since=1), True),
        (released(policy="Delete"), True),
        (released(annotations={"fleetkeeper.io/quarantine": "{not a note"}), True),
        (b.retained(CLAIM, claimRef={"namespace": "shop", "name": "later", "uid": "another"}), True),
        (released(policy="Delete", since=1), False),
        (released(age=60), False),
        (released(phase="Available"), False),
        (b.retained(CLAIM), False),
    ],
)
def test_verdicts(volume, reported):
    assert offers(RULE, volume) == ({"pv-scratch": []} if reported else {})


def test_it_is_the_concern_of_its_former_claims_namespace():
    finding = findings(RULE, released())["pv-scratch"]
    assert (finding.namespace, finding.impact.bytes) == ("shop", 10 * b.GIB)
