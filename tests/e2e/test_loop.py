"""Register, reconcile, find, approve, apply, audit."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import incidents, manifests, scenes
from tests.lab.objects import claims_of, is_deleted, is_ready, name_of, phase_of, uid_of
from tests.lab.proxy import FaultProxy, after
from tests.lab.standins.kubelet import renew_lease
from tests.lab.waiting import eventually


def propose(api, rule, name, remedy):
    finding = api.wait_for_finding(rule, name, remedy)
    return api.post("plans/", {"finding": finding["id"], "remedy": remedy})


def apply(api, plan, **more):
    api.approve(plan, **more)
    ended = api.wait_for_end(plan)
    assert ended["state"] == "succeeded", ended["message"]
    return ended


def policy_of(volume):
    return volume["spec"]["persistentVolumeReclaimPolicy"]


def test_an_orphan_is_found_quarantined_and_restored(api, lab, namespace, product):
    claim = lab.bound_claim(namespace, "scratch")
    plan = apply(api, propose(api, "orphan-claim", "scratch", "quarantine"))

    volume = lab.wait(lab.volume_of(claim), lambda now: phase_of(now) == "Released")
    assert (lab.refresh(claim), policy_of(volume)) == (None, "Retain")
    story = api.rows("audit/", plan=plan["id"], sort="at")
    told = [(entry["action"], entry["actor"]) for entry in story]
    assert told[:2] == [("plan.proposed", "admin"), ("plan.approved", "admin")]
    assert told[-1] == ("plan.succeeded", "fleetkeeper")
    calls = [entry["data"]["call"] for entry in story if entry["action"] == "plan.call"]
    [deletion] = [call for call in calls if call["method"] == "DELETE" and not call["dry_run"]]
    assert (deletion["status"], uid_of(deletion["before"])) == (200, uid_of(claim))
    eventually(lambda: not api.rows("findings/", namespace=namespace))

    [row] = eventually(lambda: api.rows("quarantine/"))
    apply(api, api.post(f"quarantine/{row['id']}/restore/"))
    restored = lab.refresh(claim)
    assert (phase_of(restored), restored["spec"]["volumeName"]) == ("Bound", name_of(volume))
    assert (policy_of(lab.refresh(volume)), lab.destroyed_volumes) == ("Delete", [])
    eventually(lambda: not api.rows("quarantine/"))
    product.cli("audit", "verify")


@pytest.mark.parametrize("noticed", [False, True], ids=["unnoticed", "after a read"])
@pytest.mark.parametrize("change", ["mounted", "made again"])
def test_a_change_between_proposal_and_approval_ends_stale(api, lab, namespace, credentials, change, noticed):
    claim = lab.bound_claim(namespace, "scratch")
    plan = propose(api, "orphan-claim", "scratch", "quarantine")
    if not noticed:
        stop_reading(api)
    if change == "mounted":
        lab.create(manifests.pod(namespace, "late", claims=["scratch"]))
    else:
        lab.delete(claim)
        lab.wait_gone(claim)
        claim = lab.bound_claim(namespace, "scratch")
    if noticed:
        eventually(lambda: api.get(f"findings/{plan['finding']}/")["status"] == "resolved")

    api.approve(plan)

    assert api.wait_for_end(plan)["state"] == "stale"
    assert credentials.writes() == []
    assert not is_deleted(lab.refresh(claim))
    assert policy_of(lab.volume_of(claim)) == "Delete"


def stop_reading(api):
    """So that only the executor's own live read can notice a change."""
    before = api.patch("clusters/lab/", {"policy": {"interval_seconds": 3600}})["last_read_at"]
    eventually(lambda: api.get("clusters/lab/")["last_read_at"] != before)


@pytest.mark.real
def test_detaching_its_claims_unblocks_a_cloneset(api, lab, namespace):
    cloneset, stuck = scenes.blocked_cloneset(lab, namespace)
    old = lab.get("PersistentVolumeClaim", namespace, claims_of(stuck)[0])
    assert (
        api.wait_for_finding("stuck-pod", name_of(stuck), "detach-claims")["impact"]["blocked_replicas"] == 1
    )

    apply(api, propose(api, "stuck-pod", name_of(stuck), "detach-claims"))

    eventually(lambda: sum(is_ready(pod) for pod in lab.pods_of(cloneset)) == 2)
    kept = lab.refresh(old)
    assert (uid_of(kept), phase_of(kept), is_deleted(kept)) == (uid_of(old), "Bound", False)
    assert uid_of(lab.refresh(stuck)) == uid_of(stuck)


def test_with_pods_forbidden_no_claim_is_an_orphan_and_the_cluster_says_why(
    api, lab, namespace, credentials, printed_rules
):
    without_pods = [
        rule | {"resources": [name for name in rule["resources"] if name != "pods"]} for rule in printed_rules
    ]
    credentials.set_rules([rule for rule in without_pods if rule["resources"]])
    eventually(lambda: api.get("clusters/lab/")["health"] == "partial")
    lab.bound_claim(namespace, "scratch")
    for _ in range(2):
        before = api.post("clusters/lab/reconcile/")["last_read_at"]
        eventually(lambda before=before: api.get("clusters/lab/")["last_read_at"] != before)

    cluster = api.get("clusters/lab/")
    assert [gap["kind"] for gap in cluster["unread"]] == ["pods"]
    assert "forbidden" in cluster["problems"][0].lower()
    assert api.rows("findings/", rule="orphan-claim") == []

    credentials.set_rules(printed_rules)
    api.wait_for_finding("orphan-claim", "scratch", "quarantine")


def test_twenty_approvals_and_messages_delivered_again_write_once(api, lab, namespace, credentials, product):
    lab.bound_claim(namespace, "scratch")
    plan = propose(api, "orphan-claim", "scratch", "quarantine")

    def approve(_):
        return api.send("POST", f"plans/{plan['id']}/approve/", {"digest": plan["digest"]}).status_code

    with product.repeating_message(plan), ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(approve, range(20))) == [200, *[409] * 19]
        assert api.wait_for_end(plan)["state"] == "succeeded"

    written = [(call.verb, call.resource) for call in credentials.writes() if call.status < 300]
    assert written == [
        ("patch", "persistentvolumes"),
        ("delete", "persistentvolumeclaims"),
        ("create", "events"),
    ]
    assert len(api.rows("audit/", plan=plan["id"], action="plan.succeeded")) == 1


class TestThroughAProxy:
    @pytest.fixture
    def proxy(self, lab, credentials):
        with FaultProxy(lab, credentials) as running:
            yield running

    @pytest.fixture
    def kubeconfig(self, proxy):
        return proxy.kubeconfig

    @pytest.mark.real
    def test_a_rollout_whose_worker_is_killed_midway_keeps_every_claim(
        self, api, lab, namespace, product, proxy
    ):
        paused = {"type": "ReCreate", "paused": True, "maxUnavailable": 1}
        cloneset = lab.wait_ready(
            lab.create(manifests.cloneset(namespace, "cache", 3, updateStrategy=paused))
        )
        claims = {uid_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace)}
        scenes.change_template(lab, cloneset)
        plan = propose(api, "rollout-risk", "cache", "keep-claims")
        # The second eviction happens, and the worker dies holding its lease before it hears so.
        proxy.on("POST", "/eviction", after(product.crash_worker), skip=1)

        api.approve(plan)
        eventually(lambda: product.worker.process.poll() == -signal.SIGKILL)
        assert api.get(f"plans/{plan['id']}/")["state"] == "applying"
        product.restart_worker()

        ended = api.wait_for_end(plan)
        assert ended["state"] == "succeeded", ended["message"]
        assert lab.wait_ready(lab.refresh(cloneset))["status"]["updatedReplicas"] == 3
        evicted = [call.name for call in proxy.user.writes() if call.resource == "pods/eviction"]
        assert sorted(evicted) == sorted(map(name_of, lab.pods_of(cloneset)))
        kept = lab.list("PersistentVolumeClaim", namespace)
        assert {uid_of(claim) for claim in kept} == claims
        assert ({policy_of(lab.volume_of(claim)) for claim in kept}, lab.destroyed_volumes) == (
            {"Delete"},
            [],
        )


@pytest.mark.slow
@pytest.mark.real
def test_a_scale_down_then_the_purge_that_fleetkeeper_proposes(api, lab, namespace):
    cloneset = lab.wait_ready(lab.create(manifests.cloneset(namespace, "web", 3)))
    [row] = eventually(lambda: [w for w in api.rows("workloads/", name="web") if w["ready_replicas"] == 3])
    plan = apply(api, api.post("plans/", {"workload": row["id"], "replicas": 2, "strategy": "keep-healthy"}))
    assert len(lab.pods_of(cloneset)) == 2
    assert plan["comparisons"] and all(each["predicted"] == each["observed"] for each in plan["comparisons"])

    api.patch("clusters/lab/", {"policy": {"quarantine_seconds": 0}})
    [purge] = eventually(lambda: api.rows("plans/", action="purge"))
    assert (purge["state"], purge["requested_by"], lab.destroyed_volumes) == ("proposed", None, [])
    apply(api, purge, confirm=purge["confirmation"])
    eventually(lambda: lab.destroyed_volumes == [purge["object"]["name"]])


@pytest.mark.slow
def test_a_fence_waits_for_the_lease_to_run_out_and_is_lifted_when_the_node_returns(api, lab, namespace):
    node = lab.add_node()
    pod = lab.wait_ready(lab.create(manifests.pod(namespace, "stuck", node=name_of(node))))
    lab.kill_node(name_of(node))
    lab.delete(pod)
    plan = propose(api, "stuck-pod", "stuck", "fence")

    renew_lease(lab, node, seconds_ago=-600)
    refused = api.send(
        "POST", f"plans/{plan['id']}/approve/", {"digest": plan["digest"], "confirm": name_of(node)}
    )
    assert (refused.status_code, "renewing its Lease" in refused.text) == (409, True)
    renew_lease(lab, node, seconds_ago=600)
    apply(api, plan, confirm=name_of(node))

    lab.wait_gone(pod)
    lab.revive_node(name_of(node))
    [unfence] = eventually(lambda: api.rows("plans/", action="unfence"))
    apply(api, unfence)
    assert not lab.refresh(node)["spec"].get("taints")


@pytest.mark.slow
@pytest.mark.real
def test_a_standing_approval_acts_with_nobody_watching(api, lab, namespace):
    api.post("standing-approvals/", {"cluster": "lab", "rule": "leaked-podgroup", "namespace": namespace})
    incidents.leaked_podgroup(lab, namespace)
    [plan] = eventually(lambda: api.rows("plans/", state="succeeded"))
    assert (plan["requested_by"], plan["approved_by"]) == (None, "admin")
    assert lab.list("PodGroup", namespace) == []
