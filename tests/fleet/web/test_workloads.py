from tests import builders as b
from tests.fleet.web.pages import MARKUP, csv_rows, queries_for, stays_text, text_of


def test_clone_sets_come_first_and_a_shortfall_shows(stage, viewer, signed_in):
    stage.holds(b.stateful_set("a-db"), b.clone_set("web", replicas=3, status={"readyReplicas": 2}))
    client = signed_in(viewer)
    assert "web CloneSet prod / shop 2 of 3 Short of replicas a-db" in text_of(client.get("/workloads/"))
    assert [row["name"] for row in csv_rows(client.get("/workloads/?kind=cloneset&export=csv"))] == ["web"]


def test_cluster_text_stays_text_in_constant_queries(stage, viewer, signed_in):
    stage.holds(b.clone_set(MARKUP))
    client = signed_in(viewer)
    assert stays_text(client.get("/workloads/"))
    few = queries_for(client, "/workloads/")
    stage.holds([b.clone_set(name) for name in "abcdef"])
    assert queries_for(client, "/workloads/") == few
