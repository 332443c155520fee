"""Each figure and promise on a page is what a read showed."""

import re
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Plan, QuarantinedVolume, Workload
from fleet.services.approvals import decisions, standing
from fleet.services.errors import Refused
from fleet.services.plans import proposals
from fleet.services.reads import findings
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import follow, post, text_of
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


def just_started(owner, name):
    pod = b.pod(name, owner=owner, labels={"app": owner["metadata"]["name"]})
    pod["status"]["conditions"][0]["lastTransitionTime"] = timezone.now().isoformat()
    return pod


def purge(stage, admin, name):
    plan = proposals.propose_purge(admin, QuarantinedVolume.objects.get(claim_name=name))
    return stage.run(decisions.approve(admin, plan, plan.digest, plan.confirmation))


def test_a_tie_says_how_many_go_and_cannot_destroy_data(stage, admin, signed_in):
    stage.holds(tied_deployment())
    workload = Workload.objects.get()
    text = text_of(signed_in(admin).get(f"/plans/{proposals.propose_scale(admin, workload, 1).pk}/"))
    assert "It takes 1 pod, and which is a tie" in text
    assert "deletes up to 1 PVC, and puts up to 60 GiB in quarantine" in text
    assert "removes no pod" not in text
    with pytest.raises(Refused, match=r"A tie .* api-a-tmp.* api-b-tmp"):
        proposals.propose_scale(admin, workload, 1, destroy_data=True)


def test_a_fence_counts_each_replica_once_its_replacement_runs(stage, admin, signed_in):
    db = b.stateful_set(replicas=3, templates=())
    dead = b.node("dead", ready=False)
    stuck = [b.pod(f"db-{n}", node="dead", deleted=b.DAY, owner=db, uid=f"old-{n}") for n in range(3)]
    stage.holds(db, dead, stuck)
    plan, client = stage.run(stage.approved(admin, "db-0", "fence")), signed_in(admin)
    for running in (0, 1, 3, 3):
        stage.holds(db, dead, [just_started(db, f"db-{n}") for n in range(running)])
        assert f"Replicas unblocked {running} " in text_of(client.get("/"))
        assert f"{running} of 3 blocked replicas seen to run" in text_of(client.get(f"/plans/{plan.pk}/"))


def test_a_release_counts_nothing_until_a_pod_runs_and_one_pod_counts_for_one_plan(stage, admin):
    owner = b.clone_set(replicas=2)
    stage.holds(owner, [b.member(owner, name, on="gone", node=None) for name in "ab"])
    stage.has_seen_findings_for(600)
    stage.read()
    for name in "ab":
        stage.run(stage.approved(admin, f"pv-data-web-{name}", "release"))
    for running in ("", "c", "cd"):
        stage.holds(owner, [just_started(owner, f"web-{name}") for name in running])
        assert sum(Plan.objects.values_list("unblocked_replicas", flat=True)) == len(running)


def test_a_pv_whose_node_is_gone_frees_no_money_and_a_part_of_the_cost_says_so(stage, admin, signed_in):
    stage.set_policy(storage_prices={"fast": 0.5})
    stage.holds(
        b.retained(b.claim("priced")),
        b.retained(b.claim("unpriced", size="4Gi"), storageClassName="slow"),
        b.retained(b.claim("lost", size="100Gi"), on="gone"),
    )
    assert [purge(stage, admin, name).freed_bytes // b.GIB for name in ("priced", "unpriced", "lost")] == [
        10,
        4,
        0,
    ]
    stage.holds()
    client = signed_in(admin)
    assert "freed 14 GiB , which cost $5.00 a month, plus 4 GiB that has no price" in text_of(client.get("/"))
    assert "Cleaned up by hand 0 B" in text_of(client.get("/savings/"))


@pytest.mark.parametrize(("ready", "left"), [(False, 3), (True, 4)])
def test_a_rollout_stuck_on_a_broken_image_leaves_fewer_running(stage, admin, signed_in, ready, left):
    stage.holds(web(5, 1, maxUnavailable=1, pods={"new0": {"ready": ready}}))
    page = signed_in(admin).get(f"/workloads/{Workload.objects.get().pk}/?replicas=4")
    assert f"Left running {left} of 4" in text_of(page)


def test_a_standing_approval_lists_only_what_it_will_do(stage, admin, signed_in):
    stage.set_policy(max_bytes_per_hour=50 * b.GIB)
    stage.holds(staging.orphans(2), b.stored("vast", size="1Ti"))
    decisions.reject(admin, stage.propose(admin, "scratch-0"))
    text = text_of(signed_in(admin).get("/approvals/?cluster=prod&rule=orphan-claim"))
    assert [name for name in ("scratch-0", "scratch-1", "vast") if name in text] == ["scratch-1"]
    standing.save(admin, stage.cluster, "orphan-claim")
    stage.read()
    assert [plan.name for plan in Plan.objects.active()] == ["scratch-1"]


@pytest.mark.parametrize("status", ["dismissed", "snoozed"])
def test_a_hidden_finding_is_counted_and_comes_back_when_it_gets_worse(stage, admin, signed_in, status):
    db, client = b.stateful_set(), signed_in(admin)
    stage.holds(b.stored("data-db-0", on="gone"))
    lost = stage.finding("pv-data-db-0")

    def hide():
        if status == "dismissed":
            findings.dismiss(admin, lost, "Known.")
        else:
            findings.snooze(admin, lost, timezone.now() + timedelta(days=1), "Known.")

    hide()
    assert f"1 more is {status}." in text_of(client.get("/"))
    stage.holds(db, b.member(db, 0, on="gone", node=None))
    assert "Blocked replicas 1 " in text_of(client.get("/"))
    assert "got worse" in AuditEntry.objects.get(action="finding.unhidden").summary

    lost.refresh_from_db()
    hide()
    stage.read()
    assert f"1 more is {status}, with 1 blocked replica." in text_of(client.get("/"))


def test_daemon_sets_and_jobs_show_their_ready_pods_and_sort_by_them(stage, admin, signed_in):
    stage.holds(
        b.workload("DaemonSet", "agent", replicas=None, status={"numberReady": 3}),
        b.workload("Job", "train", api_version="batch/v1", replicas=None, status={"ready": 2}),
        b.workload("Deployment", "api", replicas=9, status={"readyReplicas": 1}),
    )
    client = signed_in(admin)
    assert "sort=-ready" in client.get("/workloads/").text
    text = text_of(client.get("/workloads/?sort=-ready"))
    assert re.findall(r"(agent|train|api) \w+ prod.*? (\d)", text) == [
        ("agent", "3"),
        ("train", "2"),
        ("api", "1"),
    ]


def test_a_standing_approval_promises_nothing_on_a_read_only_cluster(stage, admin, signed_in):
    stage.holds(b.stored())
    Cluster.objects.update(allow_writes=False)
    client = signed_in(admin)
    trial = client.get("/approvals/?cluster=prod&rule=orphan-claim")
    saved = follow(client, post(client, reverse("standing-save"), cluster="prod", rule="orphan-claim"))
    assert "acts on none while the cluster is read-only" in text_of(trial)
    assert "without asking" not in text_of(trial) + text_of(saved)
