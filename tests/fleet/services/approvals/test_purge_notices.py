"""A standing purge takes a PV only once its owner's routes have been told."""

import pytest

from fleet.models import Plan, PurgeNotice, Route
from fleet.services.admin import scopes
from fleet.services.approvals import purging
from fleet.services.notices import delivery, routes
from tests import builders as b
from tests.fleet.staged_reads import Clock
from tests.fleet.staging import proven
from tests.lab.receiver import Receiver

ALL = {"namespaces": ["*"]}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def chat(clock, stage, admin):
    stage.set_policy(protect=[ALL])
    purging.save(admin, stage.cluster, scopes.checked(ALL), "prod")
    with Receiver() as receiver:
        routes.add(None, "shop", f"{receiver.url}/shop", routes.Conditions(namespaces=["shop"]))
        yield receiver


def approved():
    return sorted(Plan.objects.filter(state="approved").values_list("name", flat=True))


def old(stage, name, **rest):
    return proven(stage.cluster, b.claim(name, **rest), since=8 * b.DAY)


def test_one_line_tells_of_many_and_a_late_one_leaves_a_day_to_object(clock, stage, chat):
    stage.holds(old(stage, "a"), old(stage, "b"), old(stage, "unrouted", namespace="billing"))
    stage.read()
    delivery.deliver()
    assert chat.heard("/shop").count("a standing purge destroys 2 PVs (20 GiB)") == 1
    stage.read()
    assert approved() == []
    clock.skip(b.DAY + 1)
    stage.read()
    assert approved() == ["pv-a", "pv-b"]
    assert "nobody was told" in Plan.objects.get(name="pv-unrouted").message


def test_it_waits_for_a_route_that_is_down_and_tells_it_when_it_is_back(clock, stage, chat):
    chat.down.add("/shop")
    stage.holds(old(stage, "a"))
    for _ in range(3):
        delivery.deliver()
        clock.skip(b.DAY + 1)
        stage.read()
    assert approved() == []
    chat.down.clear()
    for _ in range(2):
        delivery.deliver()
        stage.read()
    assert chat.heard("/shop").count("a standing purge destroys") == 1
    clock.skip(b.DAY + 1)
    stage.read()
    assert approved() == ["pv-a"]


def test_a_route_that_is_added_later_is_told_too_and_nothing_is_kept_for_a_pv_that_has_gone(
    clock, stage, chat
):
    stage.holds(old(stage, "a"))
    delivery.deliver()
    clock.skip(b.DAY + 1)
    routes.add(None, "all", f"{chat.url}/all", routes.Conditions())
    stage.read()
    delivery.deliver()
    assert (approved(), "The former PVCs are a." in chat.heard("/all")) == ([], True)
    stage.holds()
    assert not PurgeNotice.objects.exists()


def test_no_purge_is_announced_that_will_not_happen(stage, chat):
    stage.holds(old(stage, "data-db-0"), b.stateful_set(replicas=0))
    delivery.deliver()
    assert "a standing purge destroys" not in chat.heard("/shop")
    assert "was at zero replicas" in Plan.objects.get(state="proposed").message


def test_with_no_route_at_all_it_waits_for_a_person_or_for_a_route(clock, stage, chat):
    Route.objects.all().delete()
    stage.holds(old(stage, "a"))
    assert approved() == [] and "nobody was told" in Plan.objects.get().message
    routes.add(None, "all", f"{chat.url}/all", routes.Conditions())
    stage.read()
    delivery.deliver()
    clock.skip(b.DAY + 1)
    stage.read()
    assert approved() == ["pv-a"]
