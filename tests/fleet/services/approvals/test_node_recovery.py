"""Leftover storage never holds up the recovery of a node. A doubt about the nodes themselves does."""

import pytest

from fleet.models import Breaker, Notification, Route
from fleet.monitoring.metrics import FleetCollector
from fleet.services.approvals import breaker, gate
from fleet.services.notices import delivery, routes
from tests import builders as b
from tests.fleet import staging
from tests.lab.receiver import Receiver

DB = b.stateful_set()
DEAD = [b.node("dead", ready=False), DB, b.member(DB, 0, on="dead", node="dead", deleted=b.DAY)]
RECOVERIES = [("dead", "fence"), ("db-0", "fence")]


def obstacles(stage, approver, name, remedy):
    return " ".join(gate.obstacles(approver, stage.propose(approver, name, remedy)))


@pytest.mark.parametrize("fix", RECOVERIES)
def test_a_breaker_tripped_by_old_pvcs_lets_it_through_until_nodes_go_too(stage, approver, fix):
    stage.set_policy(confirm_seconds=600)
    stage.holds(staging.orphans(60), DEAD)
    assert "breaker" in obstacles(stage, approver, "scratch-0", "quarantine")
    assert obstacles(stage, approver, *fix) == ""

    stage.holds(staging.orphans(60), DEAD, staging.dead_node("second"), staging.dead_node("third"))
    assert "breaker" in obstacles(stage, approver, *fix)
    assert "3 of 4 nodes" in Breaker.objects.get().reason


def test_many_lost_pvs_hold_back_their_release_but_no_fence(stage, approver):
    cache = b.stateful_set("cache", replicas=21)
    stage.holds(DEAD, cache, [b.member(cache, n, on="gone", node=None) for n in range(21)])
    assert "breaker" in obstacles(stage, approver, "pv-data-cache-0", "release")
    assert obstacles(stage, approver, "dead", "fence") == ""


def test_a_breaker_whose_cause_was_not_stored_holds_everything(stage, approver):
    stage.holds(staging.orphans(60), DEAD)
    Breaker.objects.update(causes=[])
    stage.read()
    assert "breaker" in obstacles(stage, approver, "dead", "fence")


def test_a_clean_up_that_fills_the_cap_leaves_room_for_it_but_it_has_the_cap_too(stage, approver):
    stage.set_policy(max_objects_per_hour=3)
    stage.holds(staging.orphans(3), DEAD, staging.dead_node("second"))
    for index in range(3):
        stage.approved(approver, f"scratch-{index}")
    stage.approved(approver, "dead", "fence")
    assert "max_objects_per_hour" in obstacles(stage, approver, "on-second", "fence")


def test_the_breaker_has_a_metric_and_tells_of_its_trip_and_its_reset_once(stage, admin, settings):
    def metric():
        [family] = [each for each in FleetCollector(admin).collect() if each.name.endswith("breaker_tripped")]
        return {sample.labels["cluster"]: sample.value for sample in family.samples}

    with Receiver() as receiver:
        settings.NOTIFY_URLS = [f"{receiver.url}/all"]
        assert metric() == {"prod": 0}
        for count in (21, 22):
            stage.holds(staging.orphans(count))
            delivery.deliver()
        assert metric() == {"prod": 1}
        breaker.reset(admin, stage.cluster)
        delivery.deliver()
        told = [each["message"] for each in receiver.messages["/all"] if "breaker" in each["title"]]
    assert metric() == {"prod": 0}
    assert ["21 of 21" in told[0], told[1].startswith("- Reset: "), len(told)] == [True, True, 2]


def test_a_fence_names_every_teams_replicas_so_the_pods_owner_does_not_hear_of_it(stage, approver):
    routes.add(None, "shop", "json://shop.invalid/", routes.Conditions(owners=("shop",)))
    routes.add(None, "all", "json://all.invalid/", routes.Conditions())
    ledger = b.stateful_set("ledger", namespace="billing")
    ours = b.pod("app", node="dead", deleted=b.DAY, labels={"team": "shop"})
    stage.holds(b.node("dead", ready=False), ours, ledger, b.member(ledger, 0, on="dead", node="dead"))
    stage.propose(approver, "app", "fence")
    told = Notification.objects.filter(text__contains="billing/ledger-0", topic="plan-waiting")
    assert [each.destination for each in told] == [Route.objects.get(name="all").destination]
