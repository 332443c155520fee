"""A finished run's scratch PVC, and an override, when the cluster changes under the plan."""

import msgspec
import pytest

from reconciler.planner.claim_lookup import explain_claim
from reconciler.sources.live import read_snapshot
from tests.lab import manifests as m
from tests.lab.proxy import after
from tests.lab.runs import deletable, finished_pod
from tests.reconciler.executor.harness import EAGER, Clock, apply, fix, propose
from tests.reconciler.executor.setups import orphan
from tests.reconciler.executor.states import in_quarantine


def test_a_retry_that_starts_as_the_finished_pod_goes_keeps_the_pvc(lab, namespace, proxy, connection):
    claim, _ = deletable(lab, namespace)
    finished_pod(lab, namespace, "step", claims=["scratch"])
    plan = propose(connection, fix(claim, "orphan-claim", "delete"))
    proxy.on("DELETE", "/pods/step", after(lambda: lab.create(m.pod(namespace, "retry", claims=["scratch"]))))

    assert apply(connection, plan).state == "failed"
    assert "deletionTimestamp" not in lab.refresh(claim)["metadata"]


@pytest.mark.parametrize(("late", "state"), [({}, "succeeded"), ({"karmada.io/managed": "true"}, "stale")])
def test_an_override_holds_only_for_the_doubts_that_it_was_given_for(lab, namespace, connection, late, state):
    claim, volume = orphan(lab, namespace, labels={"cnpg.io/cluster": "pg"})
    doubts = explain_claim(read_snapshot(connection, EAGER), EAGER, Clock()(), namespace, "scratch").reasons[
        :1
    ]
    request = msgspec.structs.replace(
        fix(claim, "orphan-claim", "quarantine"), override="Retired.", doubts=doubts
    )
    plan = propose(connection, request)
    lab.patch(claim, {"metadata": {"labels": late}})

    assert apply(connection, plan).state == state
    assert in_quarantine(lab, volume) == (lab.refresh(claim) is None) == (state == "succeeded")
