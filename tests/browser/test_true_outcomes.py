"""What a plan's page says of a real control plane, once the plan has ended or was stopped."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import approve
from tests.lab import manifests
from tests.lab.objects import is_deleted, is_ready, labels_of, name_of
from tests.lab.scenes import change_template
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.test_stopped_rollouts import LINGERS, released_in, stuck_rollout

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_rollout_cancelled_after_3_of_8_pods_says_where_things_stand(
    lab, namespace, product, page, sign_in
):
    paused = {"type": "ReCreate", "paused": True, "maxUnavailable": 1}
    keeps_pvcs = {"fleetkeeper.io/hold": "true"}
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 8, updateStrategy=paused, annotations=keeps_pvcs)
    change_template(lab, cloneset)
    finding = product.admin.wait_for_finding("rollout-risk", "web", "keep-claims", namespace=namespace)
    plan = product.admin.post("plans/", {"finding": finding["id"], "remedy": "keep-claims"})
    batches = [step["parameters"]["pods"] for step in plan["steps"] if "pods" in step["parameters"]]
    # A budget stops the rollout at its fourth pod, and a finalizer then keeps that one terminating.
    fourth = lab.get("Pod", namespace, batches[3][0]["pod"]["name"])
    gate = manifests.disruption_budget(namespace, "web", minAvailable=1)
    gate["spec"]["selector"] = {"matchLabels": labels_of(fourth)}
    gate = lab.create(gate)
    sign_in("rory")
    page.goto(f"{product.url}/plans/{plan['id']}/")
    page.get_by_role("button", name="Approve").click()
    lab.wait(cloneset, lambda now: now["status"].get("updatedReadyReplicas") == 3)
    lab.keep_off(cloneset, "cloneset")
    lab.patch(fourth, {"metadata": {"finalizers": [LINGERS]}})
    lab.delete(gate)
    lab.wait(fourth, is_deleted)

    page.get_by_role("button", name="Cancel the plan").click()

    stopped = page.locator("#stopped")
    expect(stopped).to_contain_text("has 3 updated pods and 4 on an old revision, and is still paused.")
    expect(stopped).to_contain_text(f" UTC: {name_of(fourth)} (terminating).")
    expect(stopped).to_contain_text("To finish, wait until every pod is back")
    expect(stopped).to_contain_text("To revert, put the former pod template back")
    refusal = page.locator("#not-again")
    expect(refusal).to_contain_text(f"Still terminating: {name_of(fourth)}. Wait for the replacements")
    assert not {"quarantine", "unpause", "lift"} & set(refusal.inner_text().lower().split())
    # Its PVs are protected, so "Restore reclaim policies" would be refused, now and later.
    buttons = stopped.get_by_role("button")
    expect(buttons).to_have_count(0)

    lab.patch(fourth, {"metadata": {"finalizers": None}})
    lab.hand_back(cloneset)
    expect(buttons).to_have_text(["Plan it again"])
    buttons.click()
    expect(page.locator("#decision")).to_be_visible()


def test_a_scale_down_of_a_stuck_rollout_gives_the_true_counts(lab, namespace, product, page, sign_in):
    cloneset = stuck_rollout(lab, namespace)
    listed = {"namespace": namespace, "kind": "CloneSet"}
    [row] = eventually(
        lambda: [w for w in product.admin.rows("workloads/", **listed) if w["ready_replicas"] == 4]
    )
    sign_in("stella")
    page.goto(f"{product.url}/workloads/{row['id']}/?replicas=3")
    promised = page.locator("#keep-healthy .figures strong").first.inner_text()
    page.locator("#propose-keep-healthy button").click()
    approve(page)
    lab.settle()

    expect(page.locator("#succeeded")).to_contain_text(f"In quarantine: {released_in(lab, namespace)} PVs")
    assert int(promised) == sum(is_ready(pod) and not is_deleted(pod) for pod in lab.pods_of(cloneset))


def test_a_detach_of_one_of_two_stuck_pods_counts_only_what_runs(lab, namespace, product, page, sign_in):
    node, _, _ = setups.replicas_on_dead_node(lab, namespace, manifests.cloneset(namespace, "web", 2))
    stuck = lab.list("Pod", namespace)
    for pod in stuck:
        lab.delete(pod)
    sign_in("dana")

    def detach(pod):
        finding = product.admin.wait_for_finding(
            "stuck-pod", name_of(pod), "detach-claims", namespace=namespace
        )
        page.goto(f"{product.url}/findings/{finding['id']}/")
        page.locator("#propose-detach-claims button").click()
        approve(page)
        return page.url

    first = detach(stuck[0])
    lab.settle()
    running = states.running_elsewhere(lab, namespace, node)
    expect(page.locator("#replicas")).to_contain_text(f"{running} of 1 blocked replica seen to run")

    second = detach(stuck[1])
    eventually(lambda: states.running_elsewhere(lab, namespace, node) == 2)
    for address in (first, second):
        page.goto(address)
        expect(page.locator("#replicas")).to_contain_text("1 of 1 blocked replica seen to run")
