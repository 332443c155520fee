"""Restores through the API on the real control plane, and one that the server did not run."""

from datetime import timedelta

import pytest

from fleet.cli.direct.session import new_id
from fleet.models import AuditEntry, Finding, Notification, Plan, QuarantinedVolume
from fleet.services.inventory import deletion_reports
from fleet.services.loop import applying
from fleet.services.notices import routes
from reconciler import steps
from reconciler.sources.kubeconfig import from_file
from tests.fleet.services.loop.test_keeping import live, proxy, turn  # noqa: F401
from tests.fleet.services.notices.test_routes import receiver  # noqa: F401
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import MemoryJournal, apply, propose
from tests.reconciler.executor.restoring import Application, restoring, shop

RULE = "data-in-quarantine"


@pytest.fixture
def application(lab, namespace, live, receiver, monkeypatch):  # noqa: F811
    """It has come back empty, and the pager knows."""
    # Otherwise the deletion itself would be announced some time during the restore.
    monkeypatch.setattr(deletion_reports, "QUIET", timedelta(0))
    staged = Application(lab, namespace, shop(namespace))
    staged.apply()
    turn(live)
    staged.delete()
    staged.apply()
    routes.add(None, "pager", f"{receiver.url}/pager", routes.conditions_from({}))
    turn(live)
    assert Notification.objects.filter(ends=False).exclude(incident="")
    Notification.objects.all().delete()
    return staged


def open_findings():
    return set(Finding.objects.unresolved().filter(rule=RULE).values_list("pk", flat=True))


def pages():
    """Return whether each message to the pager ends an incident. That of the deletion ends by itself."""
    sent = Notification.objects.exclude(incident="")
    return list(
        sent.exclude(ends=True, incident__contains="put data in quarantine").values_list("ends", flat=True)
    )


def test_one_approval_restores_all_that_was_selected(application, live, admin, with_token):  # noqa: F811
    api = with_token(admin)

    def post(path, body):
        return api.post(f"/api/v1/{path}", body, content_type="application/json").json()["results"]

    rows = api.get("/api/v1/quarantine/").json()["results"]
    assert (len(rows), len({row["deletion"] for row in rows})) == (9, 1)
    results = post("quarantine/bulk-restore/", {"volumes": [row["id"] for row in rows], "replace": True})
    approvals = [{"plan": each["plan"]["id"], "digest": each["plan"]["digest"]} for each in results]
    assert [each["reasons"] for each in post("plans/bulk-approve/", {"approvals": approvals})] == [[]] * 9

    plan, incidents, seen = Plan.objects.get(), open_findings(), []

    def ended():
        applying.run(plan.pk)
        plan.refresh_from_db()
        if not plan.finished:
            turn(live)
            if not application.is_whole():
                seen.append((open_findings(), pages()))
        return plan.finished

    eventually(ended)
    turn(live)

    assert (plan.state, application.is_whole()) == ("succeeded", True), plan.message
    assert [each for each in seen if each != (incidents, [])] == []
    assert (open_findings(), set(pages())) == (set(), {True})
    assert set(QuarantinedVolume.objects.values_list("swapped_out_by", flat=True)) == {str(plan.pk)}
    assert not AuditEntry.objects.filter(action="restore.elsewhere")
    sent = AuditEntry.objects.filter(plan_id=plan.pk, action="plan.writing").count()
    assert sent >= 9 * 5


def test_a_restore_from_a_terminal_pages_nobody_and_is_audited(application, lab, namespace, live):  # noqa: F811
    incidents, seen, read_during = open_findings(), [], set()

    def read_meanwhile(progress, entry):
        if entry and entry.action == "call" and not entry.call.dry_run and not progress.steps[-1].wrote:
            turn(live)
            seen.append((open_findings(), pages()))
            read_during.add(type(plan.steps[sum(each.state == "done" for each in progress.steps)]))

    with from_file(lab.kubeconfig, None) as connection:
        journal = MemoryJournal(after_save=read_meanwhile)
        journal.plan_id = new_id(connection)
        plan = propose(connection, restoring(connection, namespace))
        progress = apply(connection, plan, journal=journal)
    turn(live)

    assert (progress.state, application.is_whole()) == ("succeeded", True), progress.message
    assert read_during >= {steps.BarClaims, steps.PinClaims, steps.SwapOutClaims, steps.BindVolumes}
    assert [each for each in seen if each != (incidents, [])] == []
    assert (open_findings(), set(pages())) == (set(), {True})
    audited = AuditEntry.objects.filter(action="restore.elsewhere", namespace=namespace)
    assert sum(len(each.data["volumes"]) for each in audited) == 9
    assert all(journal.plan_id in each.summary for each in audited)
