"""The namespace controller deletes claims only once no pod is left, so one stuck pod keeps them all alive."""

import pytest

from reconciler.model import kinds
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Tidy
from tests import builders as b
from tests.reconciler.planner.verdicts import findings, fix, plan_for, withheld

POD = b.pod(node="dead", claims=["mounted"], deleted=b.DAY)
SCENE = [b.node(), POD, b.stored("mounted"), b.stored("idle"), b.stored("elsewhere", namespace="other")]


def namespace(name="shop", **fields):
    return b.manifest("v1", "Namespace", name, namespace="", **fields)


@pytest.mark.parametrize(
    ("remedy", "nodes"), [("force-delete", []), ("fence", [b.node("dead", ready=False)])]
)
@pytest.mark.parametrize(("deleted", "expected"), [("shop", ["pv-idle", "pv-mounted"]), ("other", [])])
def test_removing_its_pod_puts_all_its_volumes_in_quarantine(remedy, nodes, deleted, expected):
    plan = fix(POD, "stuck-pod", remedy, SCENE, nodes, namespace(deleted, deleted=b.DAY))

    assert sorted(ref.name for ref in plan.objects(Change.VOLUME_QUARANTINED)) == expected


def test_the_finding_says_so():
    doomed = findings("stuck-pod", SCENE, namespace(deleted=b.DAY))["app"]
    assert "The namespace is being deleted" in " ".join(doomed.evidence)
    assert "deletes 2 PVCs" in doomed.remedies[0].loses
    assert findings("stuck-pod", SCENE, namespace())["app"].remedies[0].loses == "The pod."


def test_with_namespaces_unread_no_pod_is_removed():
    assert "namespaces could not be read" in withheld(
        findings("stuck-pod", SCENE, unread=[kinds.NAMESPACE])["app"]
    )


def test_tidying_leaves_its_volumes_retained():
    claim = b.claim()
    volume = b.retained(claim, released=False)
    request = Tidy(b.ref(claim), (b.ref(volume),))
    assert plan_for(request, claim, volume, namespace()).steps
    with pytest.raises(Refusal, match="namespace shop is being deleted"):
        plan_for(request, claim, volume, namespace(deleted=b.DAY))
