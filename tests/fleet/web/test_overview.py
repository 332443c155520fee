from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import Cluster, DailyTotal, Finding
from fleet.services.approvals import decisions, snoozes
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import MARKUP, queries_for, stays_text, text_of


def blocked(count, node="dead"):
    web = b.clone_set(replicas=count)
    return [
        b.node(node, ready=False),
        web,
        *(b.member(web, f"p{i}", node=node, deleted=b.DAY) for i in range(count)),
    ]


def leaked(name, **rest):
    owner = b.clone_set(name, replicas=0, templates=())
    return [owner, b.pod_group(owner, **rest)]


def test_with_no_cluster_it_says_how_to_add_one(admin, viewer, signed_in):
    assert "fleetkeeper cluster add" in text_of(signed_in(admin).get("/"))
    assert "Ask an administrator to add a cluster" in text_of(signed_in(viewer).get("/"))


@pytest.mark.postgres
def test_what_needs_a_person_comes_in_order_of_urgency(stage, other_cluster, admin, signed_in):
    stage.holds(blocked(1), b.stored(), leaked("ranker"))
    stage.propose(admin)
    page = signed_in(admin).get("/").text
    places = [page.index(f'id="{part}"') for part in ("blocked", "plans", "unread", "reclaim", "trends")]
    assert places == sorted(places)


def test_one_dead_node_is_one_incident(stage, viewer, signed_in):
    stage.holds(blocked(5))
    text = text_of(signed_in(viewer).get("/"))
    assert text.count("one incident") == 1
    assert "Node dead in prod: one incident. All of its findings 5 replicas blocked" in text


@pytest.mark.postgres
def test_storage_is_priced_by_class_and_a_missing_price_is_not_taken_as_free(stage, viewer, signed_in):
    stage.set_policy(storage_prices={"fast": 0.25})
    stage.holds(b.stored("a", size="100Gi"), b.stored("b", size="20Gi"))
    assert "120 GiB costs $30.00 a month" in text_of(signed_in(viewer).get("/"))
    stage.holds(b.stored("a", size="100Gi"), b.claim("b", bound=False, storageClassName="slow"))
    Finding.objects.filter(name="b").update(bytes=b.GIB, storage_class="slow")
    assert "costs $25.00 or more a month" in text_of(signed_in(viewer).get("/"))


def test_quota_is_summed_by_queue(stage, viewer, signed_in):
    stage.holds(leaked("a", queue="research"), leaked("b", queue="research"), leaked("c", queue="batch"))
    text = text_of(signed_in(viewer).get("/"))
    assert "research prod 2 8 16 GiB 0 batch prod 1 4 8 GiB 0" in text
    assert "Quota to reclaim 12 CPU" in text


def test_a_snoozed_finding_needs_nobody(stage, admin, signed_in):
    stage.holds(blocked(1))
    for finding in (stage.finding("web-p0"), stage.cluster.finding_set.get(rule="dead-node")):
        snoozes.snooze(admin, finding, timezone.now() + timedelta(days=1), "Known.")
    assert "Nothing is urgent" in text_of(signed_in(admin).get("/"))


@pytest.mark.parametrize(
    "trouble",
    [
        {"error": "401 Unauthorized"},
        {"unread": [{"kind": "pods", "reason": "403 Forbidden"}]},
        {"last_read_at": None},
        {"last_read_at": b.NOW - timedelta(days=4000)},
    ],
)
def test_an_unread_cluster_never_looks_clean(stage, viewer, signed_in, trouble):
    stage.holds()
    client = signed_in(viewer)
    assert "Nothing is urgent" in text_of(client.get("/"))
    Cluster.objects.update(**trouble)
    overview = text_of(client.get("/"))
    assert "Clusters with no recent, complete read" in overview
    assert "Nothing is urgent" not in overview
    assert "problems that Fleetkeeper could not see" in text_of(client.get("/findings/"))
    assert "unknown" in text_of(client.get("/clusters/"))
    assert "may have problems that are not listed" in text_of(client.get("/clusters/prod/"))


def test_charts_tell_a_day_without_reads_from_a_clean_day(stage, viewer, signed_in):
    stage.holds()
    today = timezone.now().date()
    DailyTotal.objects.create(cluster=stage.cluster, day=today - timedelta(days=2), findings=7)
    text = text_of(signed_in(viewer).get("/"))
    days = [f"{day.day} {day:%b}" for day in (today - timedelta(days=back) for back in (2, 1, 0))]
    assert f"{days[0]}: 7 {days[1]}: not read {days[2]}: 0" in text
    assert f"Down 7 since {days[0]}" in text


def test_what_plans_gave_back_is_added_up(stage, admin, signed_in):
    stage.set_policy(storage_prices={"fast": 0.5})
    stage.holds(b.left_by_a_run("a"), b.left_by_a_run("b", size="4Gi"))
    stage.run(stage.approved(admin, "a", "delete"))
    stage.run(stage.approved(admin, "b"))
    decisions.reject(admin, stage.propose(admin, "a"))
    stage.holds(b.retained(b.claim("b", size="4Gi")))
    text = text_of(signed_in(admin).get("/"))
    assert "Storage freed 10 GiB , which cost $5.00 a month In quarantine now 4 GiB" in text


def test_it_counts_only_what_the_person_may_see(stage, admin, neighbour, signed_in):
    stage.holds(blocked(2), b.stored())
    stage.propose(admin)
    text = text_of(signed_in(neighbour).get("/"))
    assert "0 open findings in 1 cluster" in text
    assert "scratch" not in text


def test_cluster_text_stays_text(stage, viewer, signed_in):
    stage.holds(b.stored(MARKUP), leaked("a", queue=MARKUP), blocked(2, node=MARKUP))
    assert stays_text(signed_in(viewer).get("/"))


def test_queries_do_not_grow_with_the_fleet(stage, admin, signed_in):
    client = signed_in(admin)
    stage.holds(blocked(1), staging.orphans(1), leaked("a"))
    stage.propose(admin, "scratch-0")
    few = queries_for(client, "/")
    stage.holds(blocked(6), staging.orphans(6), [leaked(name, queue=name) for name in "abcd"])
    for index in range(1, 6):
        stage.propose(admin, f"scratch-{index}")
        Cluster.objects.create(name=f"more-{index}")
    assert queries_for(client, "/") == few
