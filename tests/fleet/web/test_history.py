"""One object's history in the audit log, and findings by the names that people know."""

from importlib import import_module

import pytest
from django.apps import apps

from fleet.models import AuditEntry, AuditMention, Finding, Plan, QuarantinedVolume, Workload
from fleet.services.approvals import decisions
from fleet.services.core import audit, audit_chain
from fleet.services.plans import proposals, restores
from reconciler.executor.progress import Entry
from tests import builders as b
from tests.fleet.staging import quarantined, succeed
from tests.fleet.web.pages import ids_in, text_of

pytestmark = pytest.mark.postgres


def every_step(plan, progress, journal):
    for step in plan.steps:
        journal.save(progress, Entry("step-ended", step.describe(), step.target))
    return succeed(plan, progress, journal)


@pytest.fixture
def scaled_down(stage, operator, approver):
    """A scale-down that destroyed data-db-1 and data-db-2, beside an orphan named data-db-2b."""
    db = b.stateful_set(replicas=3)
    db["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
    stage.holds(db, [b.member(db, n) for n in range(3)], b.stored("data-db-2b"))
    stage.executor = every_step
    plan = proposals.propose_scale(operator, Workload.objects.get(), 1, "controller", True)
    assert stage.run(decisions.approve(approver, plan, plan.digest, plan.confirmation)).state == "succeeded"
    return plan


def history(client, name):
    reply = client.get("/api/v1/audit/", {"object": name, "sort": "at"})
    assert reply.status_code == 200, reply.text
    return reply.json()["results"]


@pytest.mark.parametrize("name", ["shop/data-db-2", "data-db-2"])
def test_a_destroyed_pvc_has_its_people_its_deletion_and_its_end(scaled_down, viewer, with_token, name):
    rows = history(with_token(viewer), name)
    events = [(row["action"], row["actor"]) for row in rows]
    assert events[:2] == [("plan.proposed", "otto"), ("plan.approved", "april")]
    assert events[-1] == ("plan.succeeded", "fleetkeeper")
    own = [step for step in scaled_down.detail.steps if getattr(step, "claim", None)]
    own = [step for step in own if step.claim.name == "data-db-2"]
    assert {type(step).__name__ for step in own} >= {"RetainVolume", "DropVolume"}
    assert {step.describe() for step in own} <= {row["summary"] for row in rows}
    assert {row["target"] for row in rows} == {"StatefulSet shop/db", str(own[0].target)}


def test_no_other_object_comes_with_it(scaled_down, viewer, neighbour, with_token):
    client = with_token(viewer)
    assert [row["action"] for row in history(client, "shop/data-db-2b")] == ["finding.opened"]
    for other in ("billing/data-db-2", "data-db", "b-2", "%", "shop/data-db-_"):
        assert history(client, other) == []
    assert history(with_token(neighbour), "shop/data-db-2") == []
    assert client.get("/api/v1/audit/", {"object": "pvc shop/a/b"}).status_code == 400


def test_a_rejection_is_in_the_history_of_the_pvc_and_of_its_pv(stage, operator, approver, with_token):
    stage.holds(b.stored())
    decisions.reject(approver, stage.propose(operator), "Still needed.")
    for name in ("shop/scratch", "pv-scratch"):
        last = history(with_token(operator), name)[-1]
        assert (last["action"], last["actor"]) == ("plan.rejected", "april")


def test_a_restore_under_a_new_name_is_in_the_history_of_both_names(stage, admin, with_token):
    stage.holds(quarantined("old"), b.pod())
    plan = restores.propose_restore(admin, QuarantinedVolume.objects.get(), "again")
    stage.run(decisions.approve(admin, plan, plan.digest))
    for name in ("shop/old", "shop/again"):
        actions = [row["action"] for row in history(with_token(admin), name)]
        assert (actions[:2], actions[-1]) == (["plan.proposed", "plan.approved"], "plan.succeeded")


def test_the_page_gives_the_same_and_a_search_leads_to_it(scaled_down, viewer, signed_in, with_token):
    page, name = signed_in(viewer), "shop/data-db-2"
    shown = ids_in(page.get("/audit/", {"object": name, "sort": "at"}), "entry")
    assert shown == [row["id"] for row in history(with_token(viewer), name)]
    assert "See the whole history of data-db-2" in text_of(page.get("/audit/", {"q": "data-db-2"}))
    assert "See the whole history" not in text_of(page.get("/audit/", {"q": "data-d"}))


def test_entries_from_before_the_index_are_found_once_their_plan_is_pruned(scaled_down, viewer, with_token):
    client = with_token(viewer)
    whole = history(client, "shop/data-db-2")
    AuditMention.objects.all().delete()
    Plan.objects.all().delete()
    assert history(client, "shop/data-db-2") == []
    import_module("fleet.migrations.0015_fill_histories").index_entries(apps, None)
    assert history(client, "shop/data-db-2") == whole
    assert audit_chain.verify().problems == []


def test_a_person_is_not_taken_for_an_object_of_the_same_name(viewer, with_token):
    audit.record(None, "user.added", "Added db", target="User/db")
    assert AuditEntry.objects.filter(target="User/db").exists()
    assert history(with_token(viewer), "db") == []


def test_a_pv_s_finding_goes_by_its_pvc(stage, viewer, signed_in, with_token):
    stage.holds(b.volume(b.claim("ledger"), name="pvc-fcfdbb4c", policy="Retain", phase="Released"))
    page, finding = signed_in(viewer), Finding.objects.get()
    assert '">PV of ledger</a>' in page.get("/findings/", {"q": "ledger"}).text
    assert [row["data"]["finding"] for row in history(with_token(viewer), "shop/ledger")] == [finding.pk]


def test_a_finding_is_found_by_its_workload_its_pod_and_its_pvc(stage, viewer, signed_in):
    orders = b.stateful_set("orders", templates=("journal",))
    stage.holds(orders, b.member(orders, 0, on="gone", node=None))
    finding, page = Finding.objects.get(rule="lost-volume"), signed_in(viewer)
    assert {"orders", "orders-0", "journal-orders-0"} <= set(finding.related_names.split())
    for name in finding.related_names.split():
        assert finding.pk in ids_in(page.get("/findings/", {"q": name}), "finding")
