"""Releasing an operator's replica on the real control plane. The test itself stands in for the operator."""

import pytest

from reconciler.sources.kubeconfig import from_file
from tests.lab import manifests as m
from tests.lab.crds import definition
from tests.lab.objects import name_of
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose
from tests.reconciler.executor.setups import orphan
from tests.reconciler.executor.states import in_quarantine


@pytest.fixture
def brokerages(lab):
    """Other tests share the lab, so the kind is removed again."""
    kind = definition("replicas.example.com/v1", "Brokerage", "brokerages")
    lab.define(kind)
    lab.resources["Brokerage"] = ("replicas.example.com/v1", "brokerages", True)
    yield
    defined = lab.refresh(kind)
    lab.delete(defined)
    lab.wait_gone(defined)


def test_an_operators_replica_is_released_from_a_node_that_is_gone(lab, brokerages, namespace):
    resource = lab.create(m.manifest("replicas.example.com/v1", "Brokerage", namespace, "events", {}))
    node = name_of(lab.add_node())
    claim, volume = orphan(lab, namespace, "log-1", node=node, owner=resource)
    lab.remove_node(node)
    pod = lab.create(m.pod(namespace, "events-1", claims=["log-1"], owner=resource))

    with from_file(lab.kubeconfig, None) as connection:
        plan, journal = propose(connection, fix(volume, "lost-volume", "release")), MemoryJournal()
        apply(
            connection,
            plan,
            journal=journal,
            until=lambda now: now.steps and now.steps[-1].state == "running",
        )
        assert (lab.refresh(claim), lab.refresh(pod), journal.progress.state) == (None, None, "applying")

        lab.bound_claim(namespace, "log-2", owner=resource)
        lab.create(m.pod(namespace, "events-2", claims=["log-2"], owner=resource))
        assert apply(connection, plan, journal=journal).state == "succeeded"
    assert in_quarantine(lab, volume)
    assert name_of(volume) not in str(lab.destroyed_volumes)
