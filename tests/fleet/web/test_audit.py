import json

from django.utils import timezone

from fleet.models import AuditEntry
from fleet.services.core import audit
from tests.fleet.web.pages import MARKUP, csv_rows, ids_in, queries_for, stays_text, text_of


def record(cluster, summary="Did it.", actor="otto", **rest):
    audit.record(actor, "plan.approved", summary, cluster=cluster, **{"namespace": "shop"} | rest)
    return AuditEntry.objects.first().pk


def test_the_log_is_filtered_by_person_plan_and_day(cluster, viewer, signed_in):
    first, second = record(cluster, plan_id=7), record(cluster, actor="april")
    client, today = signed_in(viewer), timezone.now().date()
    assert ids_in(client.get("/audit/?actor=april"), "entry") == [second]
    assert ids_in(client.get("/audit/?plan=7"), "entry") == [first]
    assert ids_in(client.get(f"/audit/?cluster=prod&until={today}&sort=at"), "entry") == [first, second]
    assert ids_in(client.get("/audit/?since=9999-12-31"), "entry") == []


def test_both_exports_hold_only_what_the_person_may_see(cluster, shop_admin, signed_in):
    mine = record(cluster, "=1+1")
    record(cluster, namespace="billing")
    client = signed_in(shop_admin)
    assert [row["summary"] for row in csv_rows(client.get("/audit/?export=csv"))] == ["'=1+1"]
    assert json.loads(client.get("/audit/?export=jsonl").getvalue())["id"] == mine
    assert "From: Enter a valid date." in text_of(client.get("/audit/?since=soon&export=csv"), 400)


def test_a_huge_entry_is_cut_on_the_page_and_whole_in_its_download(cluster, viewer, signed_in):
    entry, client = record(cluster, data={"steps": ["x" * 100] * 5000}), signed_in(viewer)
    assert "Only the beginning is shown." in text_of(client.get(f"/audit/{entry}/"))
    assert len(json.loads(client.get(f"/audit/?id={entry}&export=jsonl").getvalue())["data"]["steps"]) == 5000


def test_recorded_text_stays_text_in_constant_queries(cluster, viewer, signed_in):
    entry, client = record(cluster, MARKUP, MARKUP, target=MARKUP, data={MARKUP: MARKUP}), signed_in(viewer)
    assert stays_text(client.get("/audit/"))
    assert stays_text(client.get(f"/audit/{entry}/"))
    few = queries_for(client, "/audit/")
    for plan in range(1, 9):
        record(cluster, plan_id=plan)
    assert queries_for(client, "/audit/") == few
