from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Breaker, Finding, QuarantinedVolume
from fleet.services.approvals import breaker, gate
from fleet.services.core.errors import Denied, Refused
from fleet.services.plans import restores
from reconciler.model import kinds
from tests import builders as b
from tests.fleet import staging
from tests.reconciler.planner.scaledown import sets


def reason():
    return Breaker.objects.get().reason


def nodes(count):
    return [b.node(f"n-{index}") for index in range(count)]


@pytest.mark.parametrize(("orphans", "used", "trips"), [(21, 48, True), (21, 49, False), (20, 0, False)])
def test_it_takes_over_twenty_claims_and_over_thirty_percent(stage, orphans, used, trips):
    stage.holds(staging.orphans(orphans), staging.in_use(used))
    assert reason().startswith(f"{orphans} of {orphans + used} PVCs") is trips


def test_claims_that_were_found_over_an_hour_ago_do_not_count(stage):
    stage.holds(staging.orphans(15))
    Finding.objects.update(first_seen=timezone.now() - timedelta(minutes=61))
    stage.holds(staging.orphans(30))
    assert reason() == ""


@pytest.mark.parametrize(("dead", "alive", "trips"), [(3, 6, True), (3, 7, False), (2, 1, False)])
def test_it_takes_over_two_nodes_and_over_thirty_percent(stage, dead, alive, trips):
    stage.holds(nodes(alive - 1), [staging.dead_node(f"dead-{index}") for index in range(dead)])
    assert reason().startswith(f"{dead} of {dead + alive} nodes") is trips


def test_deleted_nodes_count_once_one_of_them_has_left_something_behind(stage):
    stage.holds(nodes(5))
    stage.holds(nodes(1))
    assert reason() == ""
    stage.holds(nodes(1), staging.lost_volume(node="n-4"))
    assert reason().startswith("4 of 6 nodes")


def test_nodes_that_could_not_be_read_are_not_gone(stage):
    stage.holds(nodes(5), staging.dead_node())
    stage.unread = [kinds.NODE]
    stage.read()
    assert reason() == ""


@pytest.mark.postgres
def test_it_holds_fixes_until_an_admin_of_the_cluster_resets_it(stage, approver, shop_admin, cluster_admin):
    stage.holds(staging.orphans(21), staging.quarantined())
    stage.holds(staging.orphans(21), staging.quarantined(), staging.in_use(100))
    with pytest.raises(Refused, match="breaker of prod has tripped"):
        stage.approved(approver, "scratch-0")
    restore = restores.propose_restore(approver, QuarantinedVolume.objects.get())
    assert gate.obstacles(approver, restore) == []

    for actor in (approver, shop_admin):
        with pytest.raises(Denied):
            breaker.reset(actor, stage.cluster)
    breaker.reset(cluster_admin, stage.cluster)
    stage.approved(approver, "scratch-0")
    told = AuditEntry.objects.filter(action__startswith="breaker").order_by("pk")
    assert [(entry.action, entry.actor) for entry in told] == [
        ("breaker.tripped", "fleetkeeper"),
        ("breaker.reset", "cleo"),
    ]


def test_what_an_admin_has_looked_at_does_not_trip_it_again(stage, admin):
    stage.holds(staging.orphans(21))
    breaker.reset(admin, stage.cluster)
    stage.unread = [kinds.POD]
    stage.read()
    stage.unread = []
    stage.holds(staging.orphans(25))
    assert reason() == ""
    stage.holds(staging.orphans(42))
    assert reason().startswith("21 of 42 PVCs")


def test_it_stops_an_approved_plan_that_has_not_started(stage, approver):
    stage.holds(staging.orphans(1))
    plan = stage.approved(approver, "scratch-0")
    stage.holds(staging.orphans(21))
    assert (stage.run(plan).state, stage.executed) == ("cancelled", [])


def test_it_does_not_hold_up_retaining_volumes_that_a_rollout_is_taking(stage, approver):
    pause = {"f:updateStrategy": {"f:paused": {}}}
    stage.holds(staging.orphans(21), sets.managed(sets.web(2), "argocd-controller", pause))
    assert reason()
    assert gate.obstacles(approver, stage.propose(approver, "web", "retain-volumes")) == []


def test_only_those_who_see_the_whole_cluster_are_told_its_counts(stage, viewer, shop_admin, with_token):
    stage.holds(staging.orphans(21, namespace="billing"))
    whole, part = (
        with_token(u).get("/api/v1/clusters/prod/").json()["breaker"] for u in (viewer, shop_admin)
    )
    assert "21 of 21 PVCs" in whole["reason"]
    assert part == {"tripped_at": whole["tripped_at"], "reason": ""}
