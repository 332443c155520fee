from fleet.models import StandingApproval
from fleet.services.approvals import standing
from tests import builders as b
from tests.fleet.web.pages import MARKUP, follow, post, queries_for, stays_text, text_of

ORPHANS = {"cluster": "prod", "rule": "orphan-claim"}


def test_a_standing_approval_shows_what_it_matches_before_it_is_saved(stage, admin, signed_in):
    stage.holds(b.stored(), b.stored("theirs", namespace="billing"))
    client = signed_in(admin)
    assert "Save the standing approval" not in text_of(client.get("/approvals/"))
    text = text_of(client.get("/approvals/", ORPHANS | {"namespace": "shop"}))
    assert "This approval matches 1 finding now" in text
    assert "shop/scratch" in text
    assert not StandingApproval.objects.exists()

    page = follow(client, post(client, "/approvals/standing/", **ORPHANS, namespace="shop"))
    assert "Quarantine for the finding “Orphan PVC” prod / shop ada" in text_of(page)
    page = follow(client, post(client, f"/approvals/standing/{StandingApproval.objects.get().pk}/remove/"))
    assert "Every plan waits for a person" in text_of(page)


def test_trying_one_out_shows_nothing_of_another_namespace(stage, neighbour, signed_in):
    stage.holds(b.stored())
    text = text_of(signed_in(neighbour).get("/approvals/", ORPHANS))
    assert "needs the admin role" in text
    assert "scratch" not in text


def test_a_freeze_shows_on_every_page_until_it_is_lifted(admin, viewer, signed_in):
    client = signed_in(admin)
    assert post(client, "/approvals/freeze/", reason=" ").status_code == 400
    follow(client, post(client, "/approvals/freeze/", reason=MARKUP))
    page = signed_in(viewer).get("/plans/")
    assert "The fleet is frozen" in text_of(page)
    assert stays_text(page)
    assert "The fleet is frozen" not in text_of(follow(client, post(client, "/approvals/unfreeze/")))


def test_queries_do_not_grow_with_standing_approvals(cluster, admin, signed_in):
    client = signed_in(admin)
    few = queries_for(client, "/approvals/")
    for namespace in "abcde":
        standing.save(admin, cluster, "orphan-claim", namespace)
    assert queries_for(client, "/approvals/") == few
