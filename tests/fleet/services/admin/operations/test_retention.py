import pytest

from fleet.models import AuditEntry, ClaimUse, DailyTotal, Finding, Plan
from fleet.services.admin.operations import retention
from tests import builders as b
from tests.fleet.staged_reads import Clock, read

pytestmark = pytest.mark.postgres


def test_old_history_goes_and_the_audit_log_and_all_that_is_current_stay(cluster, monkeypatch):
    clock = Clock(monkeypatch)
    read(cluster, b.stored("fixed"), b.stored("open"), b.pod(claims=["open"]))
    read(cluster, b.stored("open"))
    fixed = Finding.objects.get(name="fixed")
    for state, finished_at in (("succeeded", clock.now), ("applying", None)):
        Plan.objects.create(
            cluster=cluster,
            finding=fixed,
            content={},
            state=state,
            expires_at=clock.now,
            finished_at=finished_at,
        )
    entries = AuditEntry.objects.count()

    clock.skip(89 * b.DAY)
    retention.prune()
    assert [model.objects.count() for model in (Finding, Plan, DailyTotal, ClaimUse)] == [2, 2, 2, 1]

    clock.skip(2 * b.DAY)
    retention.prune()
    assert [model.objects.count() for model in (DailyTotal, ClaimUse, AuditEntry)] == [0, 0, entries]
    assert (Finding.objects.get().last_used_by, Plan.objects.get().state) == ("Pod app", "applying")


def test_a_rejection_is_kept_as_long_as_its_finding(cluster, monkeypatch):
    clock = Clock(monkeypatch)
    read(cluster, b.stored("fixed"), b.stored("open"))
    read(cluster, b.stored("open"))
    ended = {"cluster": cluster, "content": {}, "expires_at": clock.now, "finished_at": clock.now}
    for finding in (*Finding.objects.all(), None):
        for state in ("rejected", "failed"):
            Plan.objects.create(finding=finding, state=state, **ended)
    clock.skip(91 * b.DAY)
    retention.prune()
    assert list(Plan.objects.values_list("state", "finding__name")) == [("rejected", "open")]
