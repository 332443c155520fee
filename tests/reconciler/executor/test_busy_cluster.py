"""A read that fails for a moment says nothing about the plan."""

import dataclasses

import pytest

from tests.lab import manifests as m
from tests.lab.proxy import ALWAYS, fail, hang
from tests.reconciler.executor.harness import apply, propose
from tests.reconciler.executor.scenes import quarantine

FAULTS = {
    "pods-throttled": (r"/pods\?", fail(429, retry_after=0), 4),
    "discovery-throttled": (r"^/apis$", fail(429, retry_after=0), 4),
    "group-throttled": (r"^/apis/apps.kruise.io/v1alpha1$", fail(429, retry_after=0), 4),
    "time-out": (r"/deployments\?", hang(), 1),
}


@pytest.fixture(autouse=True)
def short_pauses(connection):
    connection.patience = dataclasses.replace(connection.patience, pauses=(0, 0, 0), page=2)


@pytest.mark.parametrize("skip", [0, 1], ids=["first-check", "last-check"])
@pytest.mark.parametrize(("pattern", "action", "times"), FAULTS.values(), ids=FAULTS)
def test_it_is_waited_out(lab, namespace, proxy, connection, pattern, action, times, skip):
    scene = quarantine(lab, namespace, connection)
    plan = propose(connection, scene.request)
    rule = proxy.on("GET", pattern, action, times=times, skip=skip)
    progress = apply(connection, plan)
    assert (progress.state, rule.hits) == ("succeeded", times), progress.message
    assert scene.achieved()


def test_one_that_lasts_fails_the_plan_with_its_cause_and_no_write(lab, namespace, proxy, connection):
    plan = propose(connection, quarantine(lab, namespace, connection).request)
    proxy.on("GET", r"/pods\?", fail(429), times=ALWAYS)
    progress = apply(connection, plan, hurry=400)
    assert (progress.state, proxy.user.writes()) == ("failed", [])
    assert "pods could not be read: HTTP 429" in progress.message


def test_a_change_made_during_the_wait_is_seen(lab, namespace, proxy, connection):
    plan = propose(connection, quarantine(lab, namespace, connection).request)
    proxy.on("GET", r"/pods\?", fail(429), times=4)
    lab.create(m.pod(namespace, "user", claims=["scratch"]))
    assert (apply(connection, plan).state, proxy.user.writes()) == ("stale", [])
