import pytest
from django.utils import timezone

from fleet.api.paging import MAX_PAGE_SIZE
from fleet.cli.remote import reports
from fleet.models import Saving
from fleet.services.reports.savings import Report


@pytest.mark.parametrize(("page_size", "pages"), [(reports._GROUPS_IN_A_PAGE, 1), (200, 3)])
def test_savings_as_json_joins_the_pages_of_groups(terminal, cluster, monkeypatch, page_size, pages):
    freed = {"cluster": cluster, "how": "freed", "bytes": 1}
    freed |= dict.fromkeys(("last_seen_at", "noticed_at"), timezone.now())
    owners = [f"team-{number:04}" for number in range(MAX_PAGE_SIZE + 1)]
    Saving.objects.bulk_create(Saving(**freed, uid=owner, owner=owner) for owner in owners)
    added_up, groups = [], Report.groups
    monkeypatch.setattr(Report, "groups", lambda report: added_up.append(report) or groups(report))
    monkeypatch.setattr(reports, "_GROUPS_IN_A_PAGE", page_size)
    report = terminal.json("savings")
    assert [group["owner"] for group in report["groups"]] == owners
    assert (report["total"]["freed"]["bytes"], report["next"]) == (len(owners), None)
    assert len(added_up) == pages
