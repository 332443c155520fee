"""`keep-claims` on pods in WorkloadSpread subsets. The test plays the webhook that assigns them."""

import json

import pytest

from tests.lab.objects import name_of, uid_of
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose
from tests.reconciler.executor.test_scale_and_rollout import evictions, held_update, intact

pytestmark = pytest.mark.real


def assign(lab, pod, subset):
    match = json.dumps({"name": "spread", "subset": subset})
    return lab.patch(pod, {"metadata": {"annotations": {"apps.kruise.io/matched-workloadspread": match}}})


def spread_update(lab, namespace, connection):
    cloneset, claims, _, _ = held_update(lab, namespace, connection, 2, maxUnavailable=2)
    pods = [assign(lab, pod, subset) for pod, subset in zip(lab.pods_of(cloneset), "ab", strict=True)]
    return cloneset, claims, pods, propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))


def replace_first(lab, connection, cloneset, pod, plan, subset):
    """Returns the journal of a plan that has yet to see the first pod's replacement."""
    lab.keep_off(cloneset, "cloneset")
    journal = MemoryJournal()
    apply(connection, plan, journal=journal, until=lambda now: "has not been made yet" in now.message)
    lab.hand_back(cloneset)
    lab.wait_ready(cloneset)
    lab.settle()
    lab.wait_ready(assign(lab, eventually_replaced(lab, pod), subset))
    return journal


def eventually_replaced(lab, pod):
    return lab.wait(pod, lambda now: uid_of(now) != uid_of(pod))


def test_a_replacement_in_another_subset_stops_the_rollout(lab, namespace, proxy, connection):
    cloneset, claims, pods, plan = spread_update(lab, namespace, connection)
    journal = replace_first(lab, connection, cloneset, pods[0], plan, "b")

    progress = apply(connection, plan, journal=journal)

    assert (progress.state, intact(lab, claims)) == ("failed", True)
    assert "outside its WorkloadSpread subset a" in progress.message
    assert [call.name for call in evictions(proxy)] == [name_of(pods[0])]


def test_the_next_subset_waits_while_a_pod_of_another_is_away(lab, namespace, proxy, connection):
    cloneset, _, pods, plan = spread_update(lab, namespace, connection)
    journal = replace_first(lab, connection, cloneset, pods[0], plan, "a")
    gone = []

    def lose_it_again(progress, entry):
        if entry and entry.action == "step-ended" and not gone:
            lab.keep_off(cloneset, "cloneset")
            gone.append(lab.patch(pods[0], {"metadata": {"finalizers": ["example.com/slow"]}}))
            lab.delete(gone[0])

    journal.after_save = lose_it_again
    waiting = apply(connection, plan, journal=journal, until=lambda now: "subset" in now.message)

    assert (waiting.state, len(evictions(proxy))) == ("applying", 1)
