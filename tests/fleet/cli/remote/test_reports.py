from django.utils import timezone

from fleet.cli.remote.api import PAGE_SIZE
from fleet.models import Saving


def test_savings_as_json_joins_the_pages_of_groups(terminal, cluster):
    freed = {"cluster": cluster, "how": "freed", "bytes": 1}
    freed |= dict.fromkeys(("last_seen_at", "noticed_at"), timezone.now())
    owners = [f"team-{number:04}" for number in range(PAGE_SIZE + 1)]
    Saving.objects.bulk_create(Saving(**freed, uid=owner, owner=owner) for owner in owners)
    report = terminal.json("savings")
    assert [group["owner"] for group in report["groups"]] == owners
    assert (report["total"]["freed"]["bytes"], report["next"]) == (len(owners), None)
