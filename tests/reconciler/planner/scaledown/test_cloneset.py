"""What the recordings do not reach, and the words of a preview."""

import random
from datetime import timedelta

import pytest

from reconciler.controllers.cloneset import ranking as cloneset_ranking
from reconciler.model import kinds
from reconciler.planner.plan import Refusal
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import (
    HOOK,
    HOOKED,
    MARKED,
    PREPARING,
    fates,
    ids,
    managed,
    preview,
    reason,
    revisions,
    warning,
    web,
)


def cost(text):
    return {"annotations": {"controller.kubernetes.io/pod-deletion-cost": text}}


@pytest.mark.parametrize(
    ("victim", "why"),
    [
        ({"node": None}, "It is not on any node."),
        ({"phase": "Unknown"}, "It is not running."),
        ({"ready": False}, "It is not available."),
        ({"labels": {"lifecycle.apps.kruise.io/state": "Updating"}}, "It is not available."),
        (cost("-1"), "Its deletion cost is lower."),
        ({"age": 60}, "It became ready more recently."),
    ],
)
def test_the_reason_is_the_criterion_that_decided(victim, why):
    result = preview(web(new=3, pods={"new0": victim}), 2)
    assert (fates(result), reason(result, "new0")) == ({"new0": "removed"}, why)


@pytest.mark.parametrize("text", ["+5", "007", "1.5", "", "2147483648", "9" * 5000])
def test_a_deletion_cost_that_kubernetes_cannot_parse_is_zero(text):
    assert ids(preview(web(new=2, pods={"new1": cost(text)}), 1).removed_pods) == ["new1"]


def test_a_crowded_node_gives_up_a_pod_before_a_newer_pod_goes():
    result = preview(web(new=3, pods={"new0": {"node": "a"}, "new1": {"node": "a"}}), 2)
    assert fates(result) == {"new1": "removed"}
    assert reason(result, "new2") == "Pods on more crowded nodes go first."


def test_spread_needs_the_nodes_and_is_a_toss_up_without_them():
    zones = {"new0": "a", "new1": "a", "new2": "b"}
    nodes = [b.node(f"node-{name}", labels={"zone": zone}) for name, zone in zones.items()]
    manifests = [*web(new=3, spread=["zone"]), nodes]
    assert fates(preview(manifests, 2)) == {"new1": "removed"}
    blind = preview(manifests, 2, unread=[kinds.NODE])
    assert ids(blind.uncertain_pods) == ["new0", "new1", "new2"]
    assert "nodes could not be read" in warning(blind, "unread")


def test_pods_that_nothing_tells_apart_are_a_toss_up_only_when_the_cut_divides_them():
    twins = web(new=4, pods={"new2": {"age": 60}, "new3": {"age": 60}})
    assert ids(preview(twins, 3).uncertain_pods) == ["new2", "new3"]
    assert [claim.deleted_by for claim in preview(twins, 3).claims if claim.uncertain] == [
        "scale-down",
        "kept",
    ]
    assert preview(twins, 2).uncertain_pods == ()


@pytest.mark.parametrize("seed", range(60))
def test_however_ties_fall_the_certain_pods_keep_their_fate(seed, monkeypatch):
    chance = random.Random(seed)
    pods = {
        f"new{n}": {"node": f"n{chance.randrange(4)}", "age": chance.choice([60, 60, 70, 80, 90])}
        for n in range(9)
    }
    nodes = [b.node(f"n{n}", labels={"zone": str(n % 2)}) for n in range(4)]
    spread = chance.choice([(), ("zone",), ("zone", b.HOSTNAME)])
    manifests, replicas = [*web(new=9, pods=pods, spread=spread), nodes], chance.randrange(1, 9)
    stated = preview(manifests, replicas)

    in_order = cloneset_ranking._sorted
    monkeypatch.setattr(
        cloneset_ranking, "_sorted", lambda group, *rest: in_order(chance.sample(group, len(group)), *rest)
    )
    for _ in range(10):
        differing = set(preview(manifests, replicas).removed_pods) ^ set(stated.removed_pods)
        assert differing <= set(stated.uncertain_pods)


def test_pods_already_marked_go_first_and_count_towards_the_surplus():
    manifests = web(new=4, pods={"new0": MARKED}, scaleStrategy={"podsToDelete": ["web-new1", "web-gone"]})
    result = preview(manifests, 1)
    assert ids(result.removed_pods) == ["new0", "new1", "new3"]
    assert reason(result, "new1") == "It is already marked for deletion."


def test_a_marked_pod_goes_at_any_size_and_is_replaced():
    result = preview(web(new=2, pods={"new0": MARKED}), 2)
    assert ids(result.deleted_claims) == ["new0"]
    assert "creates 1 new pod" in warning(result, "scale-up")


def test_a_hook_holds_the_pod_and_its_claim():
    result = preview(web(new=3, lifecycle=HOOK, pods={"new2": HOOKED}), 1)
    assert fates(result) == {"new1": "removed", "new2": "held"}
    assert [claim.deleted_by for claim in result.claims] == ["scale-down", "hook"]
    assert ids(result.deleted_claims) == ["new1"]


def test_nothing_else_is_scaled_in_while_a_hook_holds_a_pod():
    result = preview(web(new=3, lifecycle=HOOK, pods={"new0": PREPARING}), 1)
    assert fates(result) == {"new0": "held", "new2": "later"}
    assert not result.stalls


def test_a_set_that_needs_a_held_pod_takes_it_back_unless_the_hook_made_it_unready():
    assert fates(preview(web(new=2, lifecycle=HOOK, pods={"new0": PREPARING}), 2)) == {}
    final = {"preDelete": HOOK["preDelete"] | {"markPodNotReady": True}}
    assert fates(preview(web(new=2, lifecycle=final, pods={"new0": PREPARING}), 2)) == {"new0": "held"}


def test_pods_short_of_min_ready_seconds_can_stall_it_until_they_are_available():
    young = {f"new{n}": {"age": 10 + n} for n in range(4)}
    manifests = web(new=4, pods=young, minReadySeconds=60, maxUnavailable=1)
    assert "minReadySeconds" in warning(preview(manifests, 3), "stall")
    assert not preview(manifests, 3, now=b.NOW + timedelta(minutes=1)).stalls


@pytest.mark.parametrize("young", [("new0", "new1"), ("new2", "new3")])
def test_going_to_zero_may_strand_pods_that_are_not_yet_available_whatever_their_names(young):
    result = preview(web(new=4, pods={name: {"age": 10} for name in young}, minReadySeconds=60), 0)
    assert result.stalls
    assert set(young) <= set(ids(result.uncertain_pods))


def test_pods_that_go_one_a_round_all_go():
    young = {f"new{n}": {"age": 10 + n} for n in range(60)}
    result = preview(web(new=60, pods=young, minReadySeconds=600, maxUnavailable=11), 10)
    assert (len(result.removed_pods), result.stalls) == (50, False)


def test_terminating_finished_and_released_pods_are_not_counted():
    pods = {"new0": {"deleted": 5}, "new1": {"phase": "Failed"}, "new2": {"labels": {"app": "debug"}}}
    assert ids(pod.name for pod in preview(web(new=5, pods=pods), 2).pods) == ["new3", "new4"]


def test_a_short_revision_label_is_the_same_revision():
    manifests = web(new=2, pods={"new0": {"labels": {"controller-revision-hash": "r2"}}})
    assert preview(manifests, 2).outcome.old_revision == 0


def test_each_claim_says_what_becomes_of_its_data():
    manifests = web(new=3)
    by_name = {each["metadata"]["name"]: each for each in manifests}
    by_name["pv-data-web-new1"]["spec"]["persistentVolumeReclaimPolicy"] = "Retain"
    manifests.remove(by_name["pv-data-web-new2"])
    scratch = b.stored("scratch", owner=by_name["web-new0"], size="1Gi")
    result = preview([*manifests, scratch], 0)
    assert [(claim.name, claim.data) for claim in result.claims] == [
        ("data-web-new0", "destroyed"),
        ("data-web-new1", "retained"),
        ("data-web-new2", "unknown"),
        ("scratch", "destroyed"),
    ]
    assert result.summary == (
        "Removes 3 running pods; leaves no pods. Deletes 4 PVCs (31 GiB) and destroys 11 GiB of data."
    )


def test_a_deleted_claim_that_only_the_pod_holds_up_goes_with_it():
    manifests = web(new=2, pods={"new1": {"claims": ["uploads"]}})
    result = preview([*manifests, b.stored("uploads", deleted=60)], 1)
    assert result.deleted_claims == ("data-web-new1", "uploads")


def test_keep_healthy_says_plainly_that_it_breaks_an_absolute_partition():
    result = preview(web(5, 5, 5, 5, partition=10), 10, "keep-healthy")
    assert warning(result, "partition").startswith(
        "The partition of 10 asks for 10 pods on the old revision, but 5 would be left."
    )


def test_keep_healthy_keeps_the_partition_with_whatever_choice_is_left():
    among_broken = preview(web(2, 2, 2, 2, partition=4), 6, "keep-healthy")
    assert ids(among_broken.removed_pods) == ["newpending0", "newpending1"]
    among_healthy = preview(web(3, 3, 0, 1, partition=2), 4, "keep-healthy")
    assert ids(among_healthy.removed_pods) == ["new2", "newpending0", "old2"]


def test_what_follows_is_in_place_where_the_revisions_allow():
    manifests = web(4, 1, 0, 1, partition=2, type="InPlaceIfPossible")
    in_place = preview([*manifests, revisions(manifests[0], {"image": "app:2"})], 5, "keep-healthy")
    assert fates(in_place) == {"newpending0": "removed", "old2": "updated", "old3": "updated"}
    assert in_place.recreated_claims == ()
    recreated = preview([*manifests, revisions(manifests[0], {"args": ["-v"]})], 5, "keep-healthy")
    assert ids(recreated.recreated_claims) == ["old2", "old3"]


def test_what_follows_obeys_the_update_priority_and_a_pause():
    first = {"weightPriority": [{"weight": 5, "matchSelector": {"matchLabels": {"canary": "yes"}}}]}
    manifests = web(
        3, 0, 0, 1, partition=2, priorityStrategy=first, pods={"old0": {"labels": {"canary": "yes"}}}
    )
    assert ids(preview(manifests, 3, "keep-healthy").recreated_pods) == ["old0"]
    paused = preview(web(3, 0, 0, 1, partition=2, paused=True), 3, "keep-healthy")
    assert (paused.recreated_pods, "paused" in warning(paused, "rollout")) == ((), True)


def test_a_scattered_update_is_a_toss_up_in_what_follows_but_not_in_the_scale_down():
    manifests = web(3, 0, 0, 1, partition=2, scatterStrategy=[{"key": "a", "value": "b"}])
    result = preview(manifests, 3, "keep-healthy")
    assert ids(pod.name for pod in result.pods if pod.uncertain) == ["old0", "old1", "old2"]
    assert result.uncertain_pods == ()


@pytest.mark.parametrize(
    ("manager", "tool"), [("argocd-controller", "Argo CD"), ("kustomize-controller", "Flux"), ("kubectl", "")]
)
def test_a_gitops_tool_that_owns_the_replicas_is_named(manager, tool):
    expected = f"{tool} manages the replicas and would undo this. Commit `spec.replicas: 1` in Git."
    result = preview(managed(web(new=2), manager, {"f:replicas": {}}), 1)
    assert warning(result, "manager") == (expected if tool else "")


def test_a_tracked_set_is_flagged_only_when_managed_fields_cannot_tell():
    tracked = web(new=2, annotations={"argocd.argoproj.io/tracking-id": "shop"})
    assert "--show-managed-fields" in warning(preview(tracked, 1), "manager")
    assert not warning(preview(managed(tracked, "argocd-controller", {"f:template": {}}), 1), "manager")


def test_autoscalers_budgets_and_a_lagging_controller_are_named():
    manifests = web(new=3, generation=2)
    selector = {"matchLabels": {"app": "web"}}
    target = {"apiVersion": "apps.kruise.io/v1beta1", "kind": "CloneSet", "name": "web"}
    others = [
        b.autoscaler(manifests[0]),
        b.autoscaler(manifests[0], namespace="elsewhere"),
        b.manifest("policy/v1", "PodDisruptionBudget", "pdb", selector=selector),
        b.manifest("policy.kruise.io/v1alpha1", "PodUnavailableBudget", "pub", targetRef=target),
    ]
    result = preview([*manifests, others], 1)
    assert [notice.topic for notice in result.warnings] == ["manager", "behind", "budget", "budget"]
    assert "does not limit a scale-down" in result.warnings[2].text
    assert "also limits deletions" in result.warnings[3].text


@pytest.mark.parametrize(
    ("manifests", "arguments", "coverage", "why"),
    [
        (web(new=1), (-1,), {}, "Replicas must be from 0"),
        (web(new=1), (0,), {"unread": [kinds.POD]}, "pods could not be read"),
        (web(new=1, deleted=5), (0,), {}, "being deleted"),
        ([b.stateful_set()], (0, "keep-healthy"), {}, "no strategy keep-healthy"),
        ([b.workload("DaemonSet", "agent", replicas=None)], (0,), {}, "has no preview"),
        ([b.workload("Deployment", "api")], (0,), {}, "No ReplicaSet"),
    ],
)
def test_what_cannot_be_predicted_is_refused(manifests, arguments, coverage, why):
    with pytest.raises(Refusal, match=why):
        preview(manifests, *arguments, **coverage)


def test_the_largest_size_is_answered_without_counting_to_it():
    assert "2,147,483,645 new pods" in warning(preview(web(1, 1), 2**31 - 1), "scale-up")
