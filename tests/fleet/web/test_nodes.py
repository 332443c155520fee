import pytest

from tests import builders as b
from tests.fleet.web.pages import MARKUP, stays_text, text_of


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
