from datetime import timedelta

import pytest

from fleet.models import AuditEntry, Finding
from fleet.services.approvals import snoozes
from fleet.services.core.errors import Denied, Invalid, Refused
from tests import builders as b
from tests.fleet.staged_reads import Clock, read

pytestmark = pytest.mark.postgres


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def finding(cluster, clock):
    read(cluster, b.stored("scratch"))
    return Finding.objects.get()


def test_a_snooze_hides_a_finding_through_later_reads_until_its_time(cluster, finding, operator, clock):
    snoozes.snooze(operator, finding, clock.now + timedelta(days=1), "Migration runs tonight")
    read(cluster, b.stored("scratch", size="20Gi"))
    assert (Finding.objects.open().count(), Finding.objects.snoozed().get().bytes) == (0, 20 * b.GIB)
    clock.skip(86400)
    assert Finding.objects.open().get().state == "open"
    entry = AuditEntry.objects.get(action="finding.snoozed")
    assert (entry.actor, entry.namespace, entry.data["reason"]) == ("otto", "shop", "Migration runs tonight")


def test_a_dismissal_outlasts_a_return_until_someone_ends_it(cluster, finding, operator):
    snoozes.dismiss(operator, finding, "Used by the weekly\0 export")
    read(cluster, b.stored("scratch"), b.pod(claims=["scratch"]))
    read(cluster, b.stored("scratch"))
    assert Finding.objects.dismissed().get().quiet_reason == "Used by the weekly\ufffd export"
    snoozes.reopen(operator, finding)
    assert Finding.objects.open().get().quiet_reason == ""


def test_it_takes_an_operator_of_that_namespace(finding, viewer, neighbour, outsider, clock):
    for user in (viewer, neighbour, outsider):
        with pytest.raises(Denied):
            snoozes.dismiss(user, finding, "Noise")
        with pytest.raises(Denied):
            snoozes.snooze(user, finding, clock.now + timedelta(days=1), "Noise")
        with pytest.raises(Denied):
            snoozes.reopen(user, finding)


@pytest.mark.parametrize(("days", "reason"), [(-1, "Past"), (400, "Too far"), (1, " \n"), (1, "x" * 1001)])
def test_a_snooze_needs_a_near_date_and_a_reason(finding, operator, clock, days, reason):
    with pytest.raises(Invalid):
        snoozes.snooze(operator, finding, clock.now + timedelta(days=days), reason)


def test_a_resolved_finding_cannot_be_dismissed(cluster, finding, operator):
    read(cluster)
    with pytest.raises(Refused, match="already resolved"):
        snoozes.dismiss(operator, finding, "Noise")
