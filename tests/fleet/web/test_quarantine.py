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
    assert "20 GiB on 2 PVs. 1 of them is on a node that no longer exists." in text_of(
        client.get("/quarantine/")
    )
    text = text_of(client.get(f"/quarantine/{QuarantinedVolume.objects.get(node_gone=True).pk}/"))
    assert "The data is on node node-9" in text


def restored_by_the_plan():
    return sorted(ref.name for ref in Plan.objects.get(action="restore").detail.request.volumes)


@pytest.mark.parametrize(("do", "names"), [("restore", ["pv-a"]), ("replace", ["pv-a", "pv-b"])])
def test_several_are_restored_by_one_plan_without_those_that_are_refused(
    stage, operator, signed_in, do, names
):
    taken = b.stored("b", uid="a-later-claim", volumeName="pv-later")
    stage.holds(staging.quarantined("a"), staging.quarantined("b"), taken)
    client, ids = signed_in(operator), list(QuarantinedVolume.objects.values_list("pk", flat=True))
    text = text_of(follow(client, post(client, "/quarantine/batch/", volume=ids, do=do)))
    assert restored_by_the_plan() == names
    assert ("No plan for the PV of shop/b" in text) == (do == "restore")
    assert stage.live_reads == 1


@pytest.mark.parametrize(("do", "names"), [("replace", ["pv-a", "pv-b"]), ("deletion", ["pv-empty"])])
def test_a_swapped_out_pv_is_restored_by_its_own_button_and_never_by_ticking_all(
    stage, operator, signed_in, do, names
):
    empty = b.retained(b.claim("empty"), annotations={"fleetkeeper.io/swapped-out-by": "7"})
    stage.holds(b.retained(b.claim("a")), b.retained(b.claim("b")), empty)
    client, ids = (
        signed_in(operator),
        QuarantinedVolume.objects.order_by("-name").values_list("pk", flat=True),
    )
    text = text_of(client.get("/quarantine/"))
    assert ("2 PVs in namespace shop, 20 GiB" in text, "(plan 7) replaced this PV" in text) == (True, True)

    follow(client, post(client, "/quarantine/batch/", volume=list(ids), do=do))

    assert restored_by_the_plan() == names


def test_a_deletions_button_restores_more_pvs_than_can_be_ticked(stage, operator, signed_in):
    stage.holds([b.retained(b.claim(f"data{number}")) for number in range(210)])
    client = signed_in(operator)
    follow(
        client, post(client, "/quarantine/batch/", volume=QuarantinedVolume.objects.first().pk, do="deletion")
    )
    assert len(restored_by_the_plan()) == 210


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


def test_pvs_are_grouped_by_deletion_each_with_its_cause_and_restore_all(stage, operator, signed_in):
    sets = {name: b.stateful_set(replicas=3, namespace=name) for name in ("shop", "billing")}
    claims = {name: [b.claim(f"data-db-{n}", namespace=name) for n in range(3)] for name in sets}
    both = [each for made in claims.values() for each in made]

    def volumes(**how):
        return [b.retained(c, name=f"pv-{c['metadata']['uid']}", since=60, **how) for c in both]

    for each in both:
        each["spec"]["volumeName"] = f"pv-{each['metadata']['uid']}"
    stage.holds(sets.values(), both, volumes(released=False))
    stage.holds(b.stateful_set(replicas=0, namespace="billing"), volumes())
    client = signed_in(operator)

    page = client.get("/quarantine/")
    groups = {each.namespace: (each, rows) for each, rows in page.context["groups"]}
    assert [(each.volumes, each.bytes) for each, _ in groups.values()] == [(3, 30 * b.GIB)] * 2
    assert [{row.namespace for row in rows} for _, rows in groups.values()] == [{name} for name in groups]
    assert "StatefulSet db was deleted. Restore all" in text_of(page)
    assert "StatefulSet db was scaled from 3 to 0. Restore all" in text_of(page)
    assert "3 PVs in namespace shop, 30 GiB" in (text := text_of(client.get("/quarantine/?q=data-db-1")))
    assert text.count("1 shown here") == 2
    assert "Restore all" not in text_of(client.get("/quarantine/?sort=claim"))

    follow(client, post(client, "/quarantine/batch/", volume=groups["shop"][0].volume_id, do="deletion"))
    plan = Plan.objects.get(requested_by=operator)
    assert {each.name for each in plan.detail.request.volumes} == {row.name for row in groups["shop"][1]}
