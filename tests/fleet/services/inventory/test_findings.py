import pytest

from fleet.models import AuditEntry, Finding, Health
from fleet.services.core import audit
from fleet.services.inventory import findings
from reconciler.model import kinds
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet.staged_reads import Clock, read, tables_written

pytestmark = pytest.mark.postgres

ORPHAN = b.stored("scratch")
USER = b.pod("app", claims=["scratch"])


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return Clock(monkeypatch)


def the_finding():
    return Finding.objects.select_related("cluster").get()


def story():
    entries = AuditEntry.objects.filter(action__startswith="finding.").order_by("pk")
    return [entry.action.removeprefix("finding.") for entry in entries]


def test_a_finding_keeps_its_identity_from_first_sight_to_its_return(cluster, clock):
    first = clock.now
    read(cluster, ORPHAN)
    pk = the_finding().pk
    second = clock.skip(60)
    read(cluster, ORPHAN)
    finding = the_finding()
    assert (finding.first_seen, finding.last_seen) == (first, second)
    assert (finding.reads_seen, finding.seconds_seen) == (2, 60)
    assert (finding.bytes, finding.remedy_names) == (10 * b.GIB, "quarantine")

    third = clock.skip(60)
    read(cluster, ORPHAN, USER)
    finding = the_finding()
    assert (finding.state, finding.resolved_at, finding.last_seen) == ("resolved", third, second)
    assert (finding.fixable, finding.reads_seen) == (False, 0)

    fourth = clock.skip(60)
    read(cluster, ORPHAN)
    finding = the_finding()
    assert (finding.pk, finding.state, finding.fixable) == (pk, "open", True)
    assert (finding.first_seen, finding.reopened_at, finding.seen_since) == (first, fourth, fourth)
    assert (finding.reads_seen, finding.seconds_seen) == (1, 0)
    assert story() == ["opened", "resolved", "reopened"]


def test_a_claim_made_again_under_its_name_is_another_finding(cluster):
    read(cluster, ORPHAN)
    read(cluster, b.stored("scratch", uid="another"))
    assert [(row.uid == "another", row.state) for row in Finding.objects.order_by("pk")] == [
        (False, "resolved"),
        (True, "open"),
    ]


def test_the_audit_entry_holds_the_evidence_and_is_scoped_like_the_finding(cluster, shop_admin, neighbour):
    read(cluster, ORPHAN)
    entry = AuditEntry.objects.visible_to(shop_admin).get(action="finding.opened")
    assert entry.data["finding"] == the_finding().pk
    assert entry.data["evidence"] == list(the_finding().detail.evidence) != []
    assert not AuditEntry.objects.visible_to(neighbour).filter(action="finding.opened").exists()


def test_no_finding_is_stored_without_its_audit_entry(cluster, monkeypatch):
    record_many = audit.record_many

    def refuse_findings(entries):
        if any(entry.action == "finding.opened" for entry in entries):
            raise RuntimeError("the log is full")
        record_many(entries)

    monkeypatch.setattr(audit, "record_many", refuse_findings)
    with pytest.raises(AssertionError, match="RuntimeError"):
        read(cluster, ORPHAN)
    assert not Finding.objects.exists()
    assert (cluster.health, cluster.last_read_at, cluster.reads) == (Health.FAILING, None, 0)


@pytest.mark.parametrize(
    "interruption", [{"unread": [kinds.POD]}, {"unread": [kinds.CLAIM]}, {"error": Unreachable("No route.")}]
)
def test_a_read_that_cannot_tell_resolves_nothing_offers_nothing_and_breaks_the_run(
    cluster, clock, interruption
):
    read(cluster, ORPHAN)
    confirmed = clock.skip(60)
    read(cluster, ORPHAN)
    for _ in range(2):
        clock.skip(10)
        read(cluster, ORPHAN, **interruption)
        finding = the_finding()
        assert (finding.state, finding.last_seen, finding.reads_seen) == ("open", confirmed, 0)
        assert (finding.fixable, finding.detail.remedies) == (False, ())
        assert finding.detail.withheld == (findings.UNDECIDED,)
        assert cluster.health in (Health.PARTIAL, Health.FAILING)

    back = clock.skip(10)
    read(cluster, ORPHAN)
    finding = the_finding()
    assert [remedy.name for remedy in finding.detail.remedies] == ["quarantine"]
    assert (finding.seen_since, finding.reads_seen, finding.reopened_at) == (back, 1, None)
    assert story() == ["opened"]


def test_an_unread_kind_leaves_the_findings_of_other_rules_to_resolve(cluster):
    stuck = b.pod("stuck", deleted=3600)
    read(cluster, ORPHAN, stuck)
    read(cluster, ORPHAN, unread=[kinds.CUSTOM])
    assert {row.rule: row.state for row in Finding.objects.all()} == {
        "orphan-claim": "open",
        "stuck-pod": "resolved",
    }


def test_time_in_which_nobody_looked_does_not_count(cluster, clock):
    read(cluster, ORPHAN)
    clock.skip(60)
    read(cluster, ORPHAN)
    later = clock.skip(3600)
    assert (cluster.health, the_finding().seconds_seen, the_finding().reads_seen) == (Health.STALE, 0, 0)
    read(cluster, ORPHAN)
    assert (the_finding().seen_since, the_finding().reads_seen) == (later, 1)


def test_the_run_starts_again_when_a_remedy_appears(cluster, clock):
    read(cluster, b.stored("scratch", annotations={"fleetkeeper.io/keep": "true"}))
    assert not the_finding().fixable
    later = clock.skip(60)
    read(cluster, ORPHAN)
    assert (the_finding().fixable, the_finding().seen_since) == (True, later)


def test_it_remembers_the_pod_that_last_used_a_claim(cluster, clock):
    job = b.workload("Job", "import", api_version="batch/v1", replicas=None)
    read(cluster, b.stored("scratch", age=10), b.pod("import-x", claims=["scratch"], owner=job))
    gone = clock.skip(60)
    read(cluster, b.stored("scratch", age=10))
    assert not Finding.objects.exists()
    clock.skip(3600)
    read(cluster, b.stored("scratch", age=10))
    assert (the_finding().last_used_by, the_finding().last_used_at) == ("Pod import-x of Job import", gone)


def test_a_read_that_finds_nothing_new_writes_only_the_cluster_and_the_snapshot_header(cluster, clock):
    manifests = [ORPHAN, b.clone_set(), b.member(b.clone_set(), "a")]
    read(cluster, manifests)
    clock.skip(60)
    with tables_written() as tables:
        read(cluster, manifests)
    assert tables == {"cluster", "shard"}


def test_queries_do_not_grow_with_findings(cluster, django_assert_max_num_queries):
    orphans = [b.stored(f"scratch-{number}") for number in range(600)]
    with django_assert_max_num_queries(120):
        read(cluster, orphans)
    assert Finding.objects.open().count() == 600
    with django_assert_max_num_queries(110):
        read(cluster)
    assert story() == ["opened"] * 600 + ["resolved"] * 600
