import pytest

from fleet.models import Plan, QuarantinedVolume
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import MARKUP, csv_rows, follow, post, queries_for, stays_text, text_of


@pytest.fixture
def url(stage):
    stage.holds(staging.quarantined())
    return f"/quarantine/{QuarantinedVolume.objects.get().pk}/"


def test_a_volume_shows_its_saved_claim_and_former_policy(url, viewer, signed_in):
    client = signed_in(viewer)
    text = text_of(client.get(url))
    assert "storageClassName: fast" in text
    assert "Former policy Delete" in text
    assert "Preview the restore" not in text
    [row] = csv_rows(client.get("/quarantine/?export=csv"))
    assert (row["volume"], row["claim_name"], row["former_policy"]) == ("pv-old", "old", "Delete")


def test_a_claim_is_restored_under_another_name_when_its_own_is_taken(url, stage, operator, signed_in):
    stage.holds(staging.quarantined(), b.claim("old", bound=False, uid="a-later-claim"))
    client = signed_in(operator)
    assert post(client, f"{url}restore/", claim_name="old").status_code == 409
    follow(client, post(client, f"{url}restore/", claim_name="old-again"))
    assert Plan.objects.get().detail.request.claim_name == "old-again"
    assert f"Plan {Plan.objects.get().pk} Preview" in text_of(client.get(url))


def test_a_purge_is_only_proposed(url, approver, signed_in):
    client = signed_in(approver)
    assert "To destroy this data for good, type old" in text_of(follow(client, post(client, f"{url}purge/")))
    assert Plan.objects.get().state == "proposed"


@pytest.mark.parametrize(("do", "whose"), [("purge", "former PVC"), ("restore", "PVC")])
def test_a_plan_names_the_pv_by_its_pvc(url, stage, approver, signed_in, do, whose):
    stage.holds(staging.quarantined(), b.claim("keeps-the-namespace"))
    client = signed_in(approver)
    text = text_of(follow(client, post(client, f"{url}{do}/", claim_name="old")))
    assert f"{do.capitalize()}: PV of old" in text
    assert f"The PV of the {whose} shop/old (10 GiB, pv-old)" in text


def test_it_has_a_total_and_says_whose_node_is_gone(stage, viewer, signed_in):
    stage.holds(staging.quarantined(), b.retained(b.claim("local"), on="node-9"))
    client = signed_in(viewer)
    assert "20 GiB on 2 PVs. The node of 1 is gone." in text_of(client.get("/quarantine/"))
    text = text_of(client.get(f"/quarantine/{QuarantinedVolume.objects.get(node_gone=True).pk}/"))
    assert "Its data is on node-9" in text


@pytest.mark.parametrize(("do", "names"), [("restore", ["pv-a"]), ("replace", ["pv-a", "pv-b"])])
def test_several_are_restored_from_one_read_and_each_by_itself(stage, operator, signed_in, do, names):
    taken = b.stored("b", uid="a-later-claim", volumeName="pv-later")
    stage.holds(staging.quarantined("a"), staging.quarantined("b"), taken)
    client, ids = signed_in(operator), list(QuarantinedVolume.objects.values_list("pk", flat=True))
    text = text_of(follow(client, post(client, "/quarantine/batch/", volume=ids, do=do)))
    assert sorted(Plan.objects.values_list("name", flat=True)) == names
    assert ("No plan for the PV of shop/b" in text) == (do == "restore")
    assert stage.live_reads == 1


def test_each_purge_of_several_takes_its_own_name(stage, approver, signed_in):
    stage.holds(staging.quarantined("a"), staging.quarantined("b"))
    client, ids = signed_in(approver), list(QuarantinedVolume.objects.values_list("pk", flat=True))
    follow(client, post(client, "/quarantine/batch/", volume=ids, do="purge"))
    assert sorted(Plan.objects.values_list("confirmation", "state")) == [("a", "proposed"), ("b", "proposed")]


def test_cluster_text_stays_text(stage, operator, signed_in):
    stage.holds(staging.quarantined(MARKUP))
    assert stays_text(signed_in(operator).get("/quarantine/"))
    assert stays_text(signed_in(operator).get(f"/quarantine/{QuarantinedVolume.objects.get().pk}/"))


def test_queries_do_not_grow_with_volumes(url, stage, viewer, signed_in):
    client = signed_in(viewer)
    few = queries_for(client, "/quarantine/")
    stage.holds([staging.quarantined(name) for name in "abcdef"])
    assert queries_for(client, "/quarantine/") == few
