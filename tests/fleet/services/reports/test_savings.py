import csv
import random
from importlib import import_module
from unittest import mock

import pytest
from django.db.models import Sum
from django.utils import timezone

from fleet.models import Cluster, Finding, Loss, Plan, QuarantinedVolume, Saving
from fleet.services.admin.operations import retention
from fleet.services.approvals import decisions
from fleet.services.plans import proposals
from reconciler.model import kinds
from tests import builders as b
from tests.fleet import staging
from tests.fleet.staged_reads import Clock

pytestmark = pytest.mark.postgres


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def report(with_token, viewer):
    def get(query="", user=viewer):
        return with_token(user).get(f"/api/v1/savings/?{query}").json()

    return get


def gibs(amounts):
    return tuple(
        amounts[name]["bytes"] / b.GIB for name in ("freed", "by_hand", "to_reclaim", "in_quarantine")
    )


def write_every_step(plan, progress, journal):
    staging.succeed(plan, progress, journal)
    for step in progress.steps:
        step.state, step.wrote = "done", True
    return progress


def owned(name, team, size, storage_class="fast", **rest):
    claim, _, run = b.left_by_a_run(name, size=size, **rest)
    claim["metadata"]["labels"]["team"] = team
    return [claim, b.volume(claim, storageClassName=storage_class), run]


def test_the_totals_equal_the_plans_behind_them(clock, stage, admin, report, signed_in, neighbour):
    stage.set_policy(storage_prices={"fast": 0.5})
    stage.executor = write_every_step
    stays = [owned("stays", "data", "3Gi"), b.retained(b.claim("kept", size="4Gi", labels={"team": "data"}))]
    stage.holds(
        stays,
        owned("one", "front", "10Gi"),
        owned("two", "data", "20Gi", "slow", namespace="billing"),
        owned("manual", "front", "7Gi"),
        b.retained(b.claim("old", size="100Gi", labels={"team": "front"})),
    )
    stage.run(stage.approved(admin, "one", "delete"))
    stage.run(stage.approved(admin, "two", "delete"))
    clock.skip(2 * b.DAY)
    purge = proposals.propose_purge(admin, QuarantinedVolume.objects.get(name="pv-old"))
    stage.run(decisions.approve(admin, purge, purge.digest, purge.confirmation))
    stage.holds(stays)

    whole = report()
    assert gibs(whole["total"]) == (130, 7, 3, 4)
    assert whole["total"]["freed"] == {
        "bytes": Plan.objects.filter(state="succeeded").aggregate(sum=Sum("freed_bytes"))["sum"],
        "monthly_cost": 55,
        "unpriced_bytes": 20 * b.GIB,
    }
    assert {(g["owner"], g["cluster"], g["storage_class"]): gibs(g) for g in whole["groups"]} == {
        ("data", "prod", "fast"): (0, 0, 3, 4),
        ("data", "prod", "slow"): (20, 0, 0, 0),
        ("front", "prod", "fast"): (110, 7, 0, 0),
    }
    assert gibs(report("until=2026-06-01")["total"]) == (30, 0, 3, 4)
    assert gibs(report("since=2026-06-02&owner=front")["total"]) == (100, 7, 0, 0)
    assert gibs(report(user=neighbour)["total"]) == (20, 0, 0, 0)

    def exported(what):
        return list(
            csv.DictReader(
                signed_in(admin).get(f"/savings/?export={what}").getvalue().decode("utf-8-sig").splitlines()
            )
        )

    assert [(row["freed_bytes"], row["freed_monthly_cost"]) for row in exported("csv")] == [
        ("0", "0.0"),
        (str(20 * b.GIB), ""),
        (str(110 * b.GIB), "55.0"),
    ]
    by_plan = {int(row["plan"]): int(row["bytes"]) for row in exported("volumes") if row["plan"]}
    assert by_plan == dict(Plan.objects.filter(state="succeeded").values_list("pk", "freed_bytes"))
    assert "130 GiB" in signed_in(admin).get("/savings/").text

    clock.skip(400 * b.DAY)
    retention.prune()
    assert not Plan.objects.exists()
    assert gibs(report("since=2026-01-01")["total"])[:2] == (130, 7)


@pytest.fixture
def many_groups(stage, other_cluster):
    """Return the monthly cost of some seeded savings and findings, worked out a row at a time."""
    chance, now = random.Random(0), timezone.now()
    stage.set_policy(storage_prices={"fast": 0.5, "slow": 0.25})
    Cluster.objects.filter(pk=other_cluster.pk).update(policy_overrides={"storage_prices": {"fast": 2}})
    prices = {"prod": {"fast": 0.5, "slow": 0.25}, "staging": {"fast": 2}, "removed": {"fast": 4}}
    cost = 0
    for number in range(90):
        cluster = chance.choice((stage.cluster, other_cluster, None))
        name, kind = str(cluster or "removed"), chance.choice(("fast", "slow", ""))
        size, price = chance.randint(1, 9), prices[name].get(kind)
        row = {"cluster": cluster, "uid": number, "storage_class": kind, "bytes": size * b.GIB}
        row["owner"] = chance.choice(("", "front", "data"))
        end = {"cluster_name": name, "last_price": None if cluster else price, "last_seen_at": now}
        Saving.objects.create(**row, **end, noticed_at=now, how=chance.choice(("freed", "cleaned-up")))
        cost += size * (price or 0)
        if cluster:
            seen, gone = {"first_seen": now, "seen_since": now}, chance.random() < 0.3
            Finding.objects.create(**row, **seen, rule="orphan-claim", content={}, node_gone=gone)
            cost += 0 if gone else size * (price or 0)
    return cost


def test_the_pages_of_groups_add_up_to_the_total(many_groups, report):
    pages = [report(f"page_size=10&page={page}") for page in (1, 2, 3, 4)]
    groups = [group for page in pages for group in page["groups"]]
    assert groups == report()["groups"]
    assert [(len(page["groups"]), bool(page["next"])) for page in pages[1:]] == [
        (10, True),
        (pages[0]["count"] - 20, False),
        (0, False),
    ]
    for page in pages:
        for measure, amount in page["total"].items():
            assert amount == {unit: sum(group[measure][unit] for group in groups) for unit in amount}
    assert sum(amount["monthly_cost"] for amount in pages[0]["total"].values()) == many_groups


def test_each_table_of_the_page_adds_up_the_same_groups(many_groups, report, signed_in, viewer):
    groups, shown = report()["groups"], signed_in(viewer).get("/savings/").context["shares"]
    assert len(shown) == 3
    for by, _, rows in shown:
        assert {name for name, _ in rows} == {group[by] for group in groups}
        for name, amounts in rows:
            for measure, amount in vars(amounts).items():
                own = [group[measure] for group in groups if group[by] == name]
                assert all(getattr(amount, unit) == sum(each[unit] for each in own) for unit in own[0])


def test_by_hand_is_a_leftover_pv_that_was_seen_to_go(stage):
    claim, volume, run = b.left_by_a_run("slow")
    stage.holds(claim, volume, run, b.stored("wanted"), b.stored("busy"), b.pod(claims=["busy"]))
    stage.holds(b.volume(claim, phase="Released"), b.stored("wanted"), b.pod(claims=["wanted"]))
    stage.unread = [kinds.VOLUME]
    stage.holds()
    assert not Saving.objects.exists()
    stage.unread = ()
    stage.holds()
    assert list(Saving.objects.values_list("volume", "plan_number")) == [("pv-slow", None)]
    assert not Loss.objects.filter(volume="pv-slow").exists()


def test_a_pv_that_goes_while_its_plan_runs_is_not_counted_as_by_hand(stage, admin):
    stage.holds(b.left_by_a_run())
    stage.executor = staging.write_and_wait
    plan = stage.run(stage.approved(admin, remedy="delete"))
    stage.holds()
    assert not Saving.objects.exists()
    stage.executor = write_every_step
    stage.run(plan)
    assert Saving.objects.get().plan_number == plan.pk


@pytest.mark.parametrize(
    "query", ["since=2026-02-02&until=2026-02-01", "since=soon", "until=0001-01-01&since=0001-01-02"]
)
def test_a_bad_period_is_refused(db, signed_in, with_token, viewer, query):
    assert signed_in(viewer).get(f"/savings/?{query}").status_code == 400
    assert with_token(viewer).get(f"/api/v1/savings/?{query}").status_code == 400


def test_the_migration_that_began_the_report_gives_a_row_for_each_earlier_plan(stage, admin):
    stage.executor = write_every_step
    stage.holds(staging.deletable(2))
    plan = stage.run(stage.approved(admin, "scratch-0", "delete"))
    stage.propose(admin, "scratch-1", "delete")
    # A stand-in, as that table has since been merged into another.
    table = mock.Mock(side_effect=dict)
    apps = mock.Mock(get_model=lambda _app, name: {"Plan": Plan, "Saving": table}[name])

    import_module("fleet.migrations.0007_dates_and_the_fleet_file").record_earlier_savings(apps, None)

    [row] = table.objects.bulk_create.call_args.args[0]
    assert (row["plan_number"], row["storage_class"], row["bytes"]) == (plan.pk, "fast", 10 * b.GIB)
