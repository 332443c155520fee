import copy
from datetime import timedelta

import pytest

from reconciler.model import kinds
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Scale
from reconciler.steps import AwaitScale, DropVolume, RetainVolume, ReturnPolicy, SetReplicas
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import (
    HOOK,
    HOOKED,
    MARKED,
    ids,
    managed,
    outline,
    plan,
    revisions,
    steps,
    web,
)


def targets(made, kind):
    return ids(step.target for step in steps(made, kind))


def test_it_retains_first_and_names_the_pods_in_the_one_patch():
    made = plan([*web(new=3, local=True), b.node("node-new2")], Scale, 2)
    assert outline(made) == ["RetainVolume", "SetReplicas", "AwaitScale", "ReturnPolicy"]
    [patch] = steps(made, SetReplicas)
    assert (patch.former, patch.replicas, ids(patch.pods_to_delete)) == (3, 2, ["new2"])
    assert ids(made.objects(Change.VOLUME_QUARANTINED)) == ["new2"]
    assert (targets(made, RetainVolume), targets(made, ReturnPolicy)) == (
        ["new0", "new1", "new2"],
        ["new0", "new1"],
    )
    assert not made.confirmation
    assert made.summary == (
        "Scales CloneSet shop/web from 3 to 2 and removes 1 pod (1 running). "
        "That deletes 1 PVC and keeps 10 GiB in quarantine."
    )
    assert made.notes[-1].startswith("Quarantine takes up 10 GiB of local disk on node-new2")


def test_the_claims_of_pods_that_the_rollout_then_recreates_are_retained_too():
    made = plan(web(7, 3, 3, 7, partition="50%"), Scale, 10, "keep-healthy")
    [wait] = steps(made, AwaitScale)
    assert (ids(wait.recreated_pods), wait.old_pods) == (["old5", "old6"], 5)
    assert {"old5", "old6"} < set(ids(made.objects(Change.VOLUME_QUARANTINED)))
    assert targets(made, ReturnPolicy) == ["new0", "new1", "new2", "old0", "old1", "old2", "old3", "old4"]


@pytest.mark.parametrize(
    ("policy", "claims_hashes", "gated"),
    [("InPlaceIfPossible", "12", True), ("InPlaceIfPossible", "11", False), ("InPlaceOnly", "12", False)],
)
def test_an_update_in_place_is_retained_for_and_a_feature_gate_is_named(policy, claims_hashes, gated):
    manifests = web(7, 3, 3, 7, partition="50%", type=policy)
    manifests += revisions(manifests[0], {"image": "app:2"}, claims_hashes=claims_hashes)
    made = plan(manifests, Scale, 10, "keep-healthy")
    assert ids(made.objects(Change.VOLUME_PROTECTED)) == [
        "new0",
        "new1",
        "new2",
        *(f"old{n}" for n in range(7)),
    ]
    assert any("RecreatePodWhenChangeVCT" in note for note in made.notes) == gated
    assert steps(made, AwaitScale)[0].old_pods is None


def test_it_does_not_wait_for_a_rollout_that_cannot_move_but_retains_for_it():
    made = plan(web(3, 0, 0, 3, maxUnavailable=1), Scale, 5, "keep-healthy")
    [wait] = steps(made, AwaitScale)
    assert (wait.recreated_pods, wait.old_pods) == ((), None)
    assert ids(made.objects(Change.VOLUME_PROTECTED)) == [
        "newpending0",
        "newpending1",
        "old0",
        "old1",
        "old2",
    ]


def test_a_stall_is_refused_with_the_reason_and_the_better_choice():
    with pytest.raises(Refusal) as refusal:
        plan(web(5, 5, 5, 5, partition=10), Scale, 10)
    assert refusal.value.reasons == (
        "The controller stops at 13 pods: it keeps 5 that are not available, maxUnavailable is 2, "
        "and so it cannot remove another ready pod.",
        "Use the keep-healthy strategy, which reaches 10 replicas with 10 running.",
    )


def test_keep_healthy_gets_a_stalled_set_down_to_the_size_that_it_already_asks_for():
    made = plan(web(5, 3, 5, 0, partition=10, replicas=10), Scale, 10, "keep-healthy")
    assert ids(steps(made, SetReplicas)[0].pods_to_delete) == ["oldpending2", "oldpending3", "oldpending4"]


def test_a_toss_up_is_settled_by_naming_and_the_digest_ignores_harmless_churn():
    manifests = web(new=4, pods={f"new{n}": {"age": b.DAY} for n in range(4)})
    made = plan(manifests, Scale, 2)
    assert ids(made.objects(Change.POD_REMOVED)) == ["new0", "new1"]
    assert steps(made, AwaitScale)[0].uncertain_pods == ()

    churned = copy.deepcopy([manifests[0], *reversed(manifests[1:])])
    for each in churned:
        each["metadata"]["resourceVersion"] = "99"
        each["metadata"]["annotations"]["seen"] = "again"
    assert plan([*churned, b.pod("other")], Scale, 2, now=b.NOW + timedelta(days=3)).digest == made.digest
    assert plan(web(new=4), Scale, 2).digest != made.digest


def test_a_pod_that_is_already_marked_is_among_those_approved():
    made = plan(web(new=3, pods={"new0": MARKED}), Scale, 2)
    assert ids(made.objects(Change.POD_REMOVED)) == ids(made.objects(Change.VOLUME_QUARANTINED)) == ["new0"]
    # Were it replaced just before the patch, the controller would pick a pod of its own.
    assert targets(made, ReturnPolicy) == ["new1", "new2"]


def test_destroying_still_retains_first_and_takes_the_typed_confirmation():
    manifests = web(new=4, lifecycle=HOOK, pods={"new3": HOOKED})
    manifests[9]["spec"]["persistentVolumeReclaimPolicy"] = "Retain"
    made = plan(manifests, Scale, 1, "controller", True)
    assert outline(made) == ["RetainVolume", "SetReplicas", "AwaitScale", "DropVolume", "ReturnPolicy"]
    assert ids(made.objects(Change.DATA_DESTROYED)) == targets(made, DropVolume) == ["new1"]
    assert ids(made.objects(Change.VOLUME_QUARANTINED)) == ["new2", "new3"]
    assert made.confirmation == "web"


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "PersistentVolume"])
def test_what_is_marked_to_be_kept_is_never_destroyed(kind):
    manifests = web(new=1)
    next(each for each in manifests if each["kind"] == kind)["metadata"]["annotations"][
        "fleetkeeper.io/keep"
    ] = "true"
    with pytest.raises(Refusal, match="marked to be kept"):
        plan(manifests, Scale, 0, "controller", True)


def test_a_stateful_sets_claims_are_retained_only_if_its_policy_deletes_them():
    def db(**fields):
        owner = b.stateful_set(replicas=2, **fields)
        return [owner, b.member(owner, 0), b.member(owner, 1)]

    assert outline(plan(db(), Scale, 1)) == ["SetReplicas", "AwaitScale"]
    made = plan(db(persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"}), Scale, 1)
    assert (targets(made, RetainVolume), "cannot be named" in made.notes[0]) == (["1"], True)


def test_under_gitops_it_only_retains_and_shows_the_change_to_commit():
    made = plan(managed(web(new=3), "argocd-controller", {"f:replicas": {}}), Scale, 2, "controller", True)
    assert (outline(made), made.destroys_data) == (["RetainVolume"], False)
    assert ids(made.objects(Change.VOLUME_PROTECTED)) == ["new0", "new1", "new2"]
    assert "`spec.replicas: 2`" in made.notes[0]


@pytest.mark.parametrize("manager", ["kubectl", "argocd-controller"])
def test_the_claims_of_a_pod_that_is_about_to_come_back_are_retained(manager):
    short = web(new=2, replicas=3)
    short += b.member_claims(short[0], "away")
    db = b.stateful_set(replicas=3, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    gapped = [db, b.member(db, 0), b.member(db, 2), b.member_claims(db, 1), b.member_claims(db, 3)]

    def retained(manifests):
        return targets(plan(managed(manifests, manager, {"f:replicas": {}}), Scale, 1), RetainVolume)

    assert retained(short) == ["away", "new0", "new1"]
    assert retained(gapped) == ["1", "2", "3"]


def test_under_an_autoscaler_with_no_volume_at_risk_there_is_nothing_to_do():
    manifests = web(new=2, templates=())
    with pytest.raises(Refusal, match=r"spec.maxReplicas: 1.*nothing to retain"):
        plan([*manifests, b.autoscaler(manifests[0])], Scale, 1)


@pytest.mark.parametrize(
    ("manifests", "replicas", "unread", "why"),
    [
        (web(new=2), 2, (), "already set to 2 replicas"),
        (web(new=2), 3, (), "only scale-downs"),
        (web(new=2, generation=2), 1, (), "has not caught up"),
        (web(new=2), 1, [kinds.AUTOSCALER], "could not be read"),
        (web(new=2), 1, [kinds.REVISION], "could not be read"),
        (web(new=2)[:-1], 1, (), "cannot be retained"),
    ],
)
def test_it_is_refused_when_it_could_not_be_trusted(manifests, replicas, unread, why):
    with pytest.raises(Refusal, match=why):
        plan(manifests, Scale, replicas, unread=unread)
