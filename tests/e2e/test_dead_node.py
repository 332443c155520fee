"""A dead node at night: one approval, with every wait, cap and breaker at its default."""

import msgspec
import pytest

from reconciler.model.policy import Policy
from tests.lab import manifests
from tests.lab.objects import name_of
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states

pytestmark = pytest.mark.real


def test_one_approval_takes_three_local_replicas_to_three_running_ones(api, lab, namespace):
    api.patch("clusters/lab/", {"policy": msgspec.to_builtins(Policy(interval_seconds=2))})
    node, _, volumes = setups.replicas_on_dead_node(
        lab,
        namespace,
        manifests.statefulset(namespace, "db", 2, storage_class="local"),
        manifests.cloneset(namespace, "web", storage_class="local"),
    )
    finding = api.wait_for_finding("dead-node", name_of(node), "fence")
    plan = api.post("plans/", {"finding": finding["id"], "remedy": "fence"})
    assert not api.send("POST", f"plans/{plan['id']}/approve/", {"digest": plan["digest"]}).ok

    api.approve(plan, confirm=name_of(node))

    ended = api.wait_for_end(plan)
    assert ended["state"] == "succeeded", ended["message"]
    assert states.running_elsewhere(lab, namespace, node) == 3
    assert [states.in_quarantine(lab, volume) for volume in volumes] == [True] * 3
    assert (len(api.rows("audit/", action="plan.approved", plan=plan["id"])), len(api.rows("plans/"))) == (
        1,
        1,
    )
    eventually(lambda: len(api.rows("quarantine/")) == 3 and not api.rows("findings/"))
