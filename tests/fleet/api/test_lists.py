import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from fleet.models import AuditEntry, Breaker, Cluster, StandingApproval
from fleet.services.core import audit
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.postgres

LISTS = ["clusters/", "workloads/", "findings/", "plans/", "quarantine/", "standing-approvals/", "audit/"]


def follow(api, path):
    while path:
        page = api("GET", path)
        yield from page["results"]
        path = page["next"] and page["next"].partition("/api/v1/")[2]


def test_the_number_of_queries_does_not_grow_with_the_rows(stage, api, admin):
    def queries_with(numbers):
        stage.holds(
            staging.orphans(numbers.stop),
            [(b.clone_set(f"web-{n}"), staging.quarantined(f"old-{n}")) for n in range(numbers.stop)],
        )
        for number in numbers:
            stage.approved(admin, f"scratch-{number}")
            more = Cluster.objects.create(name=f"more-{number}")
            Breaker.objects.create(cluster=more, tripped_at=b.NOW)
            StandingApproval.objects.create(cluster=more, rule="orphan-claim", approver=admin)
        counts = {}
        for path in [*LISTS, "standing-approvals/matches/?cluster=prod&rule=orphan-claim"]:
            with CaptureQueriesContext(connection) as queries:
                assert len(api("GET", path)["results"]) >= numbers.stop
            counts[path] = len(queries)
        return counts

    api("GET", "freeze/")
    few = queries_with(range(1))
    assert queries_with(range(1, 8)) == few
    assert max(few.values()) <= 6


def test_pages_hold_each_row_once_in_order(stage, api):
    stage.holds(staging.orphans(7))
    names = [row["object"]["name"] for row in follow(api, "findings/?page_size=3&sort=-name")]
    assert names == [f"scratch-{number}" for number in reversed(range(7))]
    assert api("GET", "findings/?page=9") | {"previous": None} == {
        "count": 7,
        "next": None,
        "previous": None,
        "results": [],
    }


@pytest.mark.parametrize(
    "query",
    [
        "findings/?page=0",
        "plans/?page_size=501",
        "findings/?rule=nope",
        "audit/?after=x",
        "audit/?since=soon",
        "plans/?q=%00",
    ],
)
def test_a_bad_parameter_is_named(api, query):
    name = query.partition("?")[2].partition("=")[0]
    assert api("GET", query, status=400)["detail"].startswith(f"{name}: ")


@pytest.mark.parametrize("path", LISTS[1:])
def test_a_list_holds_only_what_the_roles_show(shop, admin, as_user, shop_admin, neighbour, outsider, path):
    shop.propose(admin)
    StandingApproval.objects.create(cluster=shop.cluster, namespace="shop", rule="stuck-pod", approver=admin)
    own = as_user(shop_admin).rows(path)
    assert {row["namespace"] for row in own} == {"shop"}
    for other in map(as_user, (neighbour, outsider)):
        assert other.rows(path) == []
        other("GET", f"{path}{own[0]['id']}/", status=404)


def test_the_audit_log_is_paged_by_id_so_that_new_entries_shift_nothing(api):
    for number in range(5):
        audit.record("ada", "test.note", str(number))
    seen = []
    for row in follow(api, "audit/?action=test.note&page_size=2"):
        seen.append(row["summary"])
        audit.record("ada", "test.note", "later")
    assert seen == ["4", "3", "2", "1", "0"]
    last = AuditEntry.objects.get(summary="4").pk
    assert [row["summary"] for row in api.rows("audit/", sort="at", after=last)] == ["later"] * 5


def test_exports_are_filtered_and_scoped(cluster, as_user, shop_admin):
    audit.record("ada", "test.note", "=cmd()", cluster=cluster, namespace="shop")
    audit.record("bob", "test.note", "Another's", cluster=cluster, namespace="shop")
    audit.record("ada", "test.note", "Hidden", cluster=cluster, namespace="billing")
    client = as_user(shop_admin).client

    lines = client.get("/api/v1/audit/jsonl/?actor=ada").getvalue().splitlines()
    assert [json.loads(line)["summary"] for line in lines] == ["=cmd()"]
    _, row = (
        client.get("/api/v1/audit/csv/?actor=ada", headers={"Accept": "text/csv"}).getvalue().splitlines()
    )
    assert b'"\'=cmd()"' in row
