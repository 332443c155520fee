"""Each figure and promise on a page is what a read showed."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from fleet.models import AuditEntry, Cluster, Plan, QuarantinedVolume, Workload
from fleet.services.approvals import dated, decisions
from fleet.services.plans import proposals, restores
from tests import builders as b
from tests.browser.steps import fact, forget_refusals, refresh, stat
from tests.fleet import staging
from tests.fleet.web.test_true_figures import just_started
from tests.reconciler.planner.scaledown.sets import web


def tied_deployment():
    deployment = b.workload("Deployment", "api", replicas=2)
    replica_set = b.workload("ReplicaSet", "api", replicas=2, owner=deployment)
    made = [deployment, replica_set]
    for name in ("api-a", "api-b"):
        volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
        pod = b.pod(name, owner=replica_set, labels={"app": "api"}, volumes=volumes)
        made += [pod, b.stored(f"{name}-tmp", owner=pod, size="60Gi")]
    return made


def carry_out(stage, admin, propose, claim_name):
    plan = propose(admin, QuarantinedVolume.objects.get(claim_name=claim_name))
    return stage.run(decisions.approve(admin, plan, plan.digest, plan.confirmation))


def test_a_tie_says_how_many_go_and_cannot_destroy_data(site, page, stage):
    stage.holds(tied_deployment())
    site(f"/workloads/{Workload.objects.get(kind='Deployment').pk}/?replicas=1")
    plan_it = page.get_by_role("button", name="Plan the scale-down to 1")
    page.locator("[name=destroy_data]").check()
    plan_it.click()
    expect(page.locator("#preview .refusal")).to_contain_text(
        re.compile(r"It is not certain .* api-a-tmp.* api-b-tmp")
    )
    page.locator("[name=destroy_data]").uncheck()
    plan_it.click()
    expect(page.locator("#irreversible")).to_contain_text(
        "The plan removes or replaces 1 pod. The choice depends on a tie"
    )
    expect(page.locator("#unsure")).to_contain_text("up to 1 PVC, and puts up to 60 GiB in quarantine")
    expect(page.locator("#reversible")).to_have_count(0)
    forget_refusals(page, 409)


def test_quarantine_counts_what_is_there_now_and_a_pv_that_returns_once(site, page, stage, admin):
    sizes = {"back": "500Gi", "purged": "300Gi", "stays": "200Gi"}
    live = {name: b.stored(name, size=size) for name, size in sizes.items()}
    kept = {name: b.retained(claim) for name, (claim, _) in live.items()}
    stage.holds(*live.values())
    for name in live:
        stage.run(stage.approved(admin, name))
    stage.holds(*kept.values(), b.pod())
    site("/")
    expect(fact(page, "In quarantine now")).to_contain_text(re.compile("1,?000 GiB"))

    carry_out(stage, admin, restores.propose_restore, "back")
    carry_out(stage, admin, proposals.propose_purge, "purged")
    stage.holds(live["back"], kept["stays"])
    refresh(page)
    expect(fact(page, "In quarantine now")).to_contain_text("200 GiB")
    expect(fact(page, "Storage freed")).to_contain_text("300 GiB")

    stage.run(stage.approved(admin, "back"))
    stage.holds(kept["back"], kept["stays"])
    refresh(page)
    expect(fact(page, "In quarantine now")).to_contain_text("700 GiB")


def test_a_detach_counts_its_replica_only_once_the_replacement_runs(site, page, stage, admin):
    owner, dead = b.clone_set(replicas=2), b.node("dead", ready=False)
    stuck = [b.member(owner, name, node="dead", deleted=b.DAY) for name in "ab"]
    stage.holds(owner, dead, stuck)
    plan = stage.run(stage.approved(admin, "web-a", "detach-claims"))
    site(f"/plans/{plan.pk}/")
    expect(page.locator("#live")).to_have_attribute("data-seconds", "5")
    # The second replacement is not this plan's doing.
    for running, counted in (("", 0), ("c", 1), ("cd", 1)):
        stage.holds(owner, dead, stuck, [just_started(owner, f"web-{name}") for name in running])
        refresh(page)
        expect(page.locator("#replicas")).to_contain_text(f"{counted} of 1 blocked replica seen to run")
    expect(page.locator("#live")).to_have_attribute("data-seconds", "0")
    site("/")
    expect(fact(page, "Replicas unblocked")).to_have_text("1")


@pytest.mark.slow
def test_a_fence_counts_each_replica_once_its_replacement_runs(site, page, stage, admin):
    db, dead = b.stateful_set(replicas=3, templates=()), b.node("dead", ready=False)
    stuck = [b.pod(f"db-{n}", node="dead", deleted=b.DAY, owner=db, uid=f"old-{n}") for n in range(3)]
    stage.holds(db, dead, stuck)
    plan = stage.run(stage.approved(admin, "db-0", "fence"))
    site("/")
    for running in (0, 1, 3, 3):
        stage.holds(db, dead, [just_started(db, f"db-{n}") for n in range(running)])
        page.reload()
        expect(fact(page, "Replicas unblocked")).to_have_text(str(running))
    site(f"/plans/{plan.pk}/")
    expect(page.locator("#replicas")).to_contain_text("3 of 3 blocked replicas seen to run")


@pytest.mark.parametrize(
    ("button", "status"),
    [("Dismiss", "dismissed"), pytest.param("Snooze", "snoozed", marks=pytest.mark.slow)],
)
def test_a_hidden_finding_is_counted_and_comes_back_when_it_gets_worse(site, page, stage, button, status):
    def hide():
        site(f"/findings/{stage.finding('pv-data-db-0').pk}/")
        page.get_by_label("Reason").fill("Known.")
        page.get_by_role("button", name=button).click()
        expect(page.locator("#quiet")).to_be_visible()
        stage.read()
        site("/")

    db = b.stateful_set()
    stage.holds(b.stored("data-db-0", on="gone"))
    hide()
    expect(page.locator(f"#hidden-{status}")).to_have_text(f"1 more is {status}.")
    stage.holds(db, b.member(db, 0, on="gone", node=None))
    refresh(page)
    expect(stat(page, "Blocked replicas")).to_have_text("1")
    assert "got worse" in AuditEntry.objects.get(action="finding.unhidden").summary
    hide()
    expect(page.locator(f"#hidden-{status}")).to_have_text(f"1 more is {status}, with 1 blocked replica.")


def test_a_pv_whose_node_is_gone_frees_no_money_and_a_part_of_the_cost_says_so(site, page, stage, admin):
    stage.set_policy(storage_prices={"fast": 0.5})
    stage.holds(
        b.retained(b.claim("priced")),
        b.retained(b.claim("unpriced", size="4Gi"), storageClassName="slow"),
        b.retained(b.claim("lost", size="100Gi"), on="gone"),
    )
    purged = [
        carry_out(stage, admin, proposals.propose_purge, name) for name in ("priced", "unpriced", "lost")
    ]
    assert [plan.freed_bytes // b.GIB for plan in purged] == [10, 4, 0]
    stage.holds()
    site("/")
    expect(fact(page, "Storage freed")).to_have_text(
        "14 GiB, which cost $5.00 a month, plus 4 GiB that has no price"
    )
    page.get_by_role("link", name="Savings for any period").click()
    expect(page.locator("#stats")).to_contain_text("$5.00 or more a month")
    expect(stat(page, "Cleaned up by hand")).to_have_text("0 B")


def test_a_rollout_stuck_on_a_broken_image_leaves_fewer_running(site, page, stage):
    for ready, left in ((False, 3), (True, 4)):
        stage.holds(web(5, 1, maxUnavailable=1, pods={"new0": {"ready": ready}}))
        site(f"/workloads/{Workload.objects.get().pk}/?replicas=4")
        expect(fact(page.locator("#keep-healthy"), "Left running")).to_contain_text(f"{left} of 4")


def test_daemon_sets_and_jobs_show_their_ready_pods_and_sort_by_them(site, page, stage):
    stage.holds(
        b.workload("DaemonSet", "logs", replicas=None, status={"numberReady": 3}),
        b.workload("Job", "train", api_version="batch/v1", replicas=None, status={"ready": 2}),
        b.workload("Deployment", "api", replicas=9, status={"readyReplicas": 1}),
    )
    site("/workloads/")
    page.locator("thead").get_by_role("link", name="Ready").click()
    expect(page.locator("tbody .title")).to_have_text(["logs", "train", "api"])
    expect(page.locator("td[data-label=Ready]")).to_have_text(["3", "2", "1 of 9"])


def test_a_standing_approval_lists_only_what_it_will_do(site, page, stage, admin):
    stage.set_policy(max_bytes_per_hour=50 * b.GIB)
    stage.holds(staging.orphans(3), b.stored("vast", size="1Ti"))
    later = stage.propose(admin, "scratch-2")
    dated.schedule(admin, later, later.digest, timezone.now() + timedelta(days=3))
    decisions.reject(admin, stage.propose(admin, "scratch-0"))
    site("/approvals/?cluster=prod&rule=orphan-claim")
    expect(page.locator("#trial li a")).to_have_text(["shop/scratch-1"])
    page.get_by_role("button", name="Save the standing approval").click()
    expect(page.locator("#standing tbody tr")).to_have_count(1)
    stage.read()
    assert [plan.name for plan in Plan.objects.active()] == ["scratch-1"]


def test_a_standing_approval_promises_nothing_on_a_read_only_cluster(site, page, stage):
    stage.holds(b.stored())
    Cluster.objects.update(allow_writes=False)
    site("/approvals/?cluster=prod&rule=orphan-claim")
    expect(page.locator("#trial")).to_contain_text("acts on none while the cluster is read-only")
    expect(page.locator("main")).not_to_contain_text("without asking")
    page.get_by_role("button", name="Save the standing approval").click()
    expect(page.locator("#standing tbody tr")).to_have_count(1)
    expect(page.locator("main")).not_to_contain_text("without asking")
