"""What happens between a destructive write's guards and its sending."""

import json
from types import SimpleNamespace

import pytest

from reconciler.executor import client
from tests.lab import manifests as m
from tests.lab.objects import is_deleted
from tests.lab.proxy import before
from tests.reconciler.executor.harness import Crash, MemoryJournal, apply, fix, propose
from tests.reconciler.executor.setups import orphan
from tests.reconciler.executor.states import as_before, in_quarantine


@pytest.fixture
def stored(lab, namespace):
    return orphan(lab, namespace)


@pytest.fixture
def plan(connection, stored):
    return propose(connection, fix(stored[0], "orphan-claim", "quarantine"))


@pytest.fixture
def pass_time(monkeypatch):
    """The client's clock stands still, except for the seconds given to this function."""
    passed = []
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: sum(passed)))
    return passed.append


def unsent(journal):
    return sum(entry.action == "unsent" for entry in journal.entries)


@pytest.mark.parametrize(
    ("event", "state"), [("lift", "failed"), ("mount", "failed"), ("cancel", "cancelled")]
)
def test_what_happens_while_the_save_waits_keeps_the_pvc(
    lab, namespace, connection, stored, plan, pass_time, event, state
):
    def wait_for_a_lock(_progress, entry):
        if entry and entry.action == "writing" and entry.call.method == "DELETE" and not unsent(journal):
            pass_time(60)
            if event == "lift":
                lab.patch(stored[1], {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
            elif event == "mount":
                lab.create(m.pod(namespace, "late", claims=["scratch"]))
            else:
                journal.cancel()

    journal = MemoryJournal(before_save=wait_for_a_lock)
    progress = apply(connection, plan, journal=journal)
    assert (progress.state, unsent(journal)) == (state, 1)
    assert not is_deleted(lab.refresh(stored[0]))
    assert not any("been deleted" in line for line in progress.left)


def test_a_database_that_is_always_slow_only_delays_the_deletion(lab, connection, stored, plan, pass_time):
    journal = MemoryJournal(before_save=lambda *_: pass_time(10))
    assert (apply(connection, plan, journal=journal).state, unsent(journal)) == ("succeeded", 3)
    assert in_quarantine(lab, stored[1])


def test_a_slow_dry_run_does_not_count(proxy, connection, plan, pass_time):
    rule, journal = (
        proxy.on("DELETE", "dryRun", before(lambda: pass_time(60)), dry_runs=True),
        MemoryJournal(),
    )
    assert (apply(connection, plan, journal=journal).state, rule.hits, unsent(journal)) == ("succeeded", 1, 0)


def test_a_cancel_during_the_dry_run_keeps_the_pvc(lab, proxy, connection, stored, plan):
    journal = MemoryJournal()
    proxy.on("DELETE", "dryRun", before(journal.cancel), dry_runs=True)
    assert apply(connection, plan, journal=journal).state == "cancelled"
    assert not is_deleted(lab.refresh(stored[0])) and as_before(lab, stored[1])


def test_the_age_allowed_to_guards_outlasts_a_worker(connection, plan, pass_time):
    def die_after_each_delay(_progress, entry):
        if entry and entry.action == "unsent":
            raise Crash

    journal = MemoryJournal(before_save=lambda *_: pass_time(10), after_save=die_after_each_delay)
    assert (apply(connection, plan, journal=journal).state, unsent(journal)) == ("succeeded", 3)


def test_a_rollback_that_waited_for_its_save_looks_again_before_it_lifts_retain(
    lab, connection, stored, plan, pass_time
):
    def cancel_and_then_delete_during_the_rollback(_progress, entry):
        if entry and entry.action == "step-ended":
            journal.cancel()
        elif entry and entry.action == "writing" and '"Delete"' in json.dumps(entry.call.body):
            pass_time(60)
            lab.patch(stored[0], {"metadata": {"finalizers": ["example.com/in-use"]}})
            lab.delete(stored[0])

    journal = MemoryJournal(before_save=cancel_and_then_delete_during_the_rollback)
    assert (apply(connection, plan, journal=journal).state, unsent(journal)) == ("cancelled", 1)
    assert lab.refresh(stored[1])["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    lab.patch(stored[0], {"metadata": {"finalizers": None}})
