import pytest

from tests import builders as b
from tests.fleet.web.pages import MARKUP, follow, post, stays_text, text_of


@pytest.fixture
def client(stage, viewer, signed_in):
    db = b.stateful_set()
    stage.holds(b.node("disk-1", labels={"pool": "disk"}), db, b.member(db, 0, on="disk-1", node="disk-1"))
    return signed_in(viewer)


@pytest.mark.parametrize("path", ["disk-1/", "?selector=pool%3Ddisk"])
def test_a_node_and_its_pool_say_what_a_drain_does(client, path):
    text = text_of(client.get(f"/clusters/prod/nodes/{path}"))
    assert "A drain evicts 1 pod, of which 1 cannot come back" in text
    assert "shop/data-db-0 PV pv-data-db-0 10 GiB" in text


def test_a_wrong_name_or_selector_is_named(client):
    assert client.get("/clusters/prod/nodes/nope/").status_code == 404
    assert "No node matches" in text_of(client.get("/clusters/prod/nodes/", {"selector": "pool=x"}))
    assert stays_text(client.get("/clusters/prod/nodes/", {"selector": MARKUP}))


def test_a_dead_nodes_page_has_its_incident_its_remedy_and_then_its_plan(stage, operator, signed_in):
    db = b.stateful_set()
    stage.holds(b.node("dead", ready=False), db, b.member(db, 0, on="dead", node="dead", deleted=b.DAY))
    client, path = signed_in(operator), "/clusters/prod/nodes/dead/"
    page = client.get(path)
    assert "which blocks 1 replica with local PVs" in text_of(page)
    assert "Pod db-0 is Terminating" in text_of(page)
    assert path in client.get(f"/findings/{stage.finding('db-0').pk}/").text

    propose = f"/findings/{stage.finding('dead').pk}/propose/"
    assert propose in page.text
    assert "Replaces 1 replica" in text_of(follow(client, post(client, propose, remedy="fence")))
    assert "Replaces 1 replica" in text_of(client.get(path))


def test_a_node_that_is_gone_keeps_its_page_while_it_has_findings(stage, viewer, signed_in):
    db = b.stateful_set()
    stage.holds(db, b.member(db, 0, on="old", node=None))
    text = text_of(signed_in(viewer).get("/clusters/prod/nodes/old/"))
    assert "Node old Gone" in text and "cannot start without this PV" in text
