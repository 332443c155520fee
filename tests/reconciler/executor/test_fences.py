"""kubectl lifts a taint and leaves the annotations, so they alone do not say whose a taint is."""

import pytest

from reconciler.model.node import OUT_OF_SERVICE_TAINT
from reconciler.planner.plan import Refusal
from tests.reconciler.executor import scenes, states
from tests.reconciler.executor.harness import apply, propose


def test_a_taint_set_by_hand_after_a_fence_was_lifted_by_hand_is_not_lifted(lab, namespace, connection):
    request = scenes.unfence(lab, namespace, connection).request
    node = lab.get("Node", "", request.target.name)
    earlier = propose(connection, request)
    for change in ("-", "=nodeshutdown:NoExecute"):
        lab.kubectl("taint", "nodes", request.target.name, OUT_OF_SERVICE_TAINT + change)

    with pytest.raises(Refusal, match="Someone else"):
        propose(connection, request)
    assert (apply(connection, earlier).state, states.fenced(lab, node)) == ("stale", True)
