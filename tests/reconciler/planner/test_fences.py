import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.remedies.fences import returned_nodes
from reconciler.planner.request import Unfence
from tests import builders as b
from tests.reconciler.planner.verdicts import plan_for, steps

OURS = {"fleetkeeper.io/fenced-by": "7"}


def test_a_node_that_is_back_can_be_unfenced():
    node = b.node(fenced=True, annotations=OURS)
    assert [each.name for each in returned_nodes(b.snapshot(node))] == ["node-1"]
    assert steps(plan_for(Unfence(b.ref(node)), node)) == ["UnfenceNode node-1"]


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (b.node(annotations=OURS), "not fenced"),
        (b.node(fenced=True), "Someone else"),
        (b.node(fenced=True, ready=False, annotations=OURS), "not Ready yet"),
    ],
)
def test_no_other_can(node, reason):
    assert returned_nodes(b.snapshot(node)) == []
    with pytest.raises(Refusal, match=reason):
        plan_for(Unfence(b.ref(node)), node)
