import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps

RULE = "released-volume"
CLAIM = b.claim()


def released(since=b.DAY, **options):
    volume = b.volume(CLAIM, **{"phase": "Released", "policy": "Retain"} | options)
    volume["status"]["lastPhaseTransitionTime"] = b.ago(since)
    return volume


@pytest.mark.parametrize(
    ("volume", "remedies"),
    [
        (released(), ["quarantine"]),
        (released(since=1), ["quarantine"]),
        (released(annotations={"fleetkeeper.io/quarantine": "{not a note"}), ["quarantine"]),
        (b.retained(CLAIM, claimRef={"namespace": "shop", "name": "later", "uid": "other"}), ["quarantine"]),
        (released(policy="Delete"), []),
        (released(deleted=5), None),
        (released(claimRef={"name": "scratch"}), []),
        (released(labels={"fleetkeeper.io/keep": "true"}), []),
        (released(labels={"kustomize.toolkit.fluxcd.io/name": "storage"}), []),
        (released(labels={"vcluster.loft.sh/fake-pv": "true"}), []),
        (released(policy="Delete", since=1), None),
        (released(age=60), None),
        (released(phase="Available"), None),
        (b.retained(CLAIM), None),
    ],
)
def test_verdicts(volume, remedies):
    assert offers(RULE, volume).get("pv-scratch") == remedies


def test_its_plan_only_writes_the_note():
    plan = fix(released(), RULE, "quarantine", released())
    assert (steps(plan), effects(plan)) == (["AdoptVolume pv-scratch"], ["volume-quarantined pv-scratch"])
    assert plan.steps[0].claim == b.ref(CLAIM)


def test_it_is_the_concern_of_its_former_claims_namespace():
    finding = findings(RULE, released())["pv-scratch"]
    assert (finding.namespace, finding.impact.bytes) == ("shop", 10 * b.GIB)
