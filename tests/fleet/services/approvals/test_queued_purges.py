"""A standing purge's terms hold until the write, and not only at the approval."""

import contextlib

import pytest

from fleet.models import Cluster, Plan, QuarantinedVolume
from fleet.services.admin import clusters, scopes
from fleet.services.approvals import purge_review, purging
from fleet.services.core.errors import Refused
from fleet.services.plans import proposals, restores
from tests import builders as b
from tests.fleet.staged_reads import Clock
from tests.fleet.staging import proven

pytestmark = pytest.mark.usefixtures("owners_told")
SHOP = {"namespaces": ["shop"]}
LONGER = {"namespaces": ["*"], "quarantine_seconds": 30 * b.DAY}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def plan(clock, stage, admin):
    stage.set_policy(protect=[SHOP])
    purging.save(admin, stage.cluster, scopes.checked(SHOP), "prod")
    stage.holds(proven(stage.cluster, b.claim(), since=8 * b.DAY))
    return Plan.objects.get(state="approved")


def longer_policy(stage):
    stage.set_policy(quarantine_seconds=30 * b.DAY)


def longer_scope_beside_it(stage):
    stage.set_policy(protect=[SHOP, LONGER])


def later_date_on_the_pv(stage):
    stage.holds(proven(stage.cluster, b.claim(), since=0))


def longer_under_another_registration(stage):
    twin = Cluster.objects.get(pk=stage.cluster.pk)
    twin.pk, twin.name = None, "again"
    twin.save()
    clusters.update(None, twin, policy={"protect": [LONGER]})


CHANGES = [longer_policy, longer_scope_beside_it, later_date_on_the_pv, longer_under_another_registration]


@pytest.mark.parametrize("change", CHANGES)
def test_a_longer_quarantine_stops_one_that_waits_for_a_worker(stage, plan, change):
    change(stage)
    plan = stage.run(plan)
    assert (plan.state, stage.executed) == ("stale", [])
    assert "quarantine" in plan.message


@pytest.mark.parametrize("change", CHANGES)
def test_and_one_whose_worker_is_reading_the_cluster(stage, plan, change):
    stops = []

    def executor(_plan, progress, journal):
        stops.append(journal.stop_requested())
        change(stage)
        stops.append(journal.stop_requested())
        return progress

    stage.executor = executor
    stage.run(plan)
    assert [stop is not None for stop in stops] == [False, True]


def test_so_does_a_longer_time_on_its_own_scope(stage, plan):
    stage.set_policy(protect=[SHOP | {"quarantine_seconds": 30 * b.DAY}])
    assert (stage.run(plan).state, stage.executed) == ("cancelled", [])


def test_it_is_purged_once_the_longer_time_is_over(clock, stage, plan):
    longer_policy(stage)
    stage.run(plan)
    clock.skip(22 * b.DAY)
    stage.read()
    assert stage.run(Plan.objects.get(state="approved")).state == "succeeded"


def test_a_restore_that_is_proposed_after_the_approval_stops_it(stage, plan, operator):
    stage.manifests.append(b.manifest("v1", "Namespace", "shop", namespace=""))
    restores.propose_restore(operator, QuarantinedVolume.objects.get())
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


def test_and_so_does_one_that_was_asked_for_and_refused(stage, plan, operator, signed_in):
    with pytest.raises(Refused):
        restores.propose_restore(operator, QuarantinedVolume.objects.get(), "Not a name")
    plan = stage.run(plan)
    assert (plan.state, stage.executed) == ("stale", [])
    page = signed_in(operator).get(f"/quarantine/{QuarantinedVolume.objects.get().pk}/").text
    assert "Someone asked to restore" in plan.message and "Someone asked to restore" in page


@pytest.mark.parametrize("name", ["", "Not a name"], ids=["proposed", "refused"])
def test_a_second_restore_stops_a_persons_purge_that_the_first_did_not(stage, admin, name):
    stage.holds(proven(stage.cluster, b.claim()), b.manifest("v1", "Namespace", "shop", namespace=""))
    volume = QuarantinedVolume.objects.get()

    def ask():
        with contextlib.suppress(Refused):
            restores.propose_restore(admin, volume, name)

    ask()
    purge = proposals.propose_purge(admin, volume)
    assert purge_review.obstacles(purge) == []
    Plan.objects.filter(action="restore").update(state="expired")
    ask()
    assert [reason.code for reason in purge_review.obstacles(purge)] == ["restore-proposed"]
