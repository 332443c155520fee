from datetime import timedelta

from django.utils import timezone

from fleet.models import Finding, Plan
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import MARKUP, csv_rows, follow, ids_in, post, queries_for, stays_text, text_of


def test_the_largest_finding_comes_first(stage, viewer, signed_in):
    stage.holds(b.stored("small", size="1Gi"), b.stored("large", size="9Gi"))
    listed = ids_in(signed_in(viewer).get("/findings/"), "finding")
    assert listed == [stage.finding("large").pk, stage.finding("small").pk]


def test_the_pods_of_one_dead_node_are_one_incident(stage, viewer, signed_in):
    stage.holds(staging.dead_node(), b.pod("second", node="dead", deleted=b.DAY), b.stored())
    client = signed_in(viewer)
    assert "Node dead One incident in prod: 2 findings" in text_of(client.get("/findings/"))
    assert len(ids_in(client.get("/findings/?cluster=prod&node=dead"), "finding")) == 2
    assert "also has 1 other finding" in text_of(client.get(f"/findings/{stage.finding('second').pk}/"))


def test_a_finding_explains_itself(stage, operator, signed_in):
    stage.holds(b.left_by_a_run(), b.pod("report", claims=["scratch"]))
    stage.holds(b.left_by_a_run())
    stage.read()
    stage.has_seen_findings_for(7200)
    finding = stage.finding()
    text = text_of(signed_in(operator).get(f"/findings/{finding.pk}/"))
    quarantine, delete = finding.detail.remedies
    assert finding.summary in text
    assert all(line in text for line in finding.detail.evidence)
    assert f"Keeps {quarantine.keeps} Loses {quarantine.loses}" in text
    assert f"Delete Destroys data {delete.summary}" in text
    assert "PVC scratch At fault:" in text
    assert "PV pv-scratch" in text
    assert "Seen unused for 2 hours, in 2 reads in a row" in text
    assert f"Last used by {finding.last_used_by}" in text
    assert "report" in finding.last_used_by


def test_a_withheld_remedy_has_its_reason_and_no_button(stage, operator, signed_in):
    stage.holds(b.stored(annotations={"helm.sh/resource-policy": "keep"}))
    text = text_of(signed_in(operator).get(f"/findings/{stage.finding().pk}/"))
    assert f"No remedy is offered {stage.finding().detail.withheld[0]}" in text
    assert "Preview the plan" not in text


def test_a_viewer_is_told_which_role_is_missing(stage, viewer, signed_in):
    stage.holds(b.stored())
    client, url = signed_in(viewer), f"/findings/{stage.finding().pk}/"
    assert "Preview the plan" not in text_of(client.get(url))
    assert "needs the operator role" in text_of(post(client, f"{url}propose/", remedy="quarantine"), 403)


def test_choosing_a_remedy_leads_to_its_plan(stage, operator, signed_in):
    stage.holds(b.stored())
    response = post(signed_in(operator), f"/findings/{stage.finding().pk}/propose/", remedy="quarantine")
    plan = Plan.objects.get()
    assert (response["HX-Redirect"], plan.state, plan.action) == (
        f"/plans/{plan.pk}/",
        "proposed",
        "quarantine",
    )


def test_snooze_dismiss_and_reopen(stage, operator, signed_in):
    stage.holds(b.stored())
    client, url = signed_in(operator), f"/findings/{stage.finding().pk}/"
    until = (timezone.now() + timedelta(days=3)).date()
    assert "Reason: This field is required" in text_of(post(client, f"{url}quiet/", until=until), 400)
    assert "within the next year" in text_of(
        post(client, f"{url}quiet/", until="9999-12-31", reason="x"), 400
    )

    page = follow(client, post(client, f"{url}quiet/", do="snooze", until=until, reason="Migrating."))
    assert f"Snoozed until {until} 00:00:00 UTC. Migrating." in text_of(page)
    assert "Dismissed. Ours." in text_of(
        follow(client, post(client, f"{url}quiet/", do="dismiss", reason="Ours."))
    )
    assert not ids_in(client.get("/findings/"), "finding")
    follow(client, post(client, f"{url}reopen/"))
    assert stage.finding().state == "open"


def test_a_resolved_finding_offers_nothing(stage, operator, signed_in):
    stage.holds(b.stored())
    stage.holds(b.stored(), b.pod(claims=["scratch"]))
    text = text_of(signed_in(operator).get(f"/findings/{stage.finding().pk}/"))
    assert "This finding was resolved" in text
    assert "Preview the plan" not in text


def test_the_export_follows_the_filter_and_the_role(stage, shop_admin, signed_in):
    stage.holds(b.stored("=cmd()"), b.stored("theirs", namespace="billing"), staging.dead_node())
    [row] = csv_rows(signed_in(shop_admin).get("/findings/?rule=orphan-claim&export=csv"))
    assert (row["name"], row["cluster"], row["bytes"]) == ("'=cmd()", "prod", str(10 * b.GIB))


def test_cluster_text_stays_text(stage, operator, signed_in):
    stage.holds(b.stored(MARKUP))
    client = signed_in(operator)
    assert stays_text(client.get("/findings/"))
    assert stays_text(client.get("/findings/", {"q": MARKUP, "sort": MARKUP, "node": MARKUP}))
    assert stays_text(client.get(f"/findings/{Finding.objects.get().pk}/"))


def test_queries_do_not_grow_with_findings_or_plans(stage, operator, signed_in):
    client = signed_in(operator)
    stage.holds(staging.orphans(1))
    stage.propose(operator, "scratch-0")
    urls = ("/findings/", f"/findings/{stage.finding('scratch-0').pk}/")
    few = [queries_for(client, url) for url in urls]
    stage.holds(staging.orphans(15))
    for _ in range(3):
        stage.propose(operator, "scratch-0")
    assert [queries_for(client, url) for url in urls] == few
