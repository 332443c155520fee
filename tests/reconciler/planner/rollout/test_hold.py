import pytest

from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import HoldUpdates, LiftHold
from reconciler.steps import AwaitUpdate, RetainVolume, SetHold
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import (
    HELD,
    HOOK,
    MARKED,
    PREPARING,
    ids,
    managed,
    outline,
    plan,
    revisions,
    steps,
    web,
)

PAUSE = {"f:updateStrategy": {"f:paused": {}}}


def test_holding_is_one_step_whose_digest_a_running_rollout_does_not_move():
    made = plan(web(3, 1, pods={"old0": MARKED}), HoldUpdates)
    assert [step.held for step in made.steps] == [True]
    assert "already chosen to delete web-old0" in made.notes[-1]
    assert plan(web(2, 2), HoldUpdates).digest == made.digest


def test_a_pause_ends_the_surge_so_the_surplus_is_retained_first():
    made = plan(web(3, 1, replicas=3, maxSurge=1), HoldUpdates)
    assert outline(made) == ["RetainVolume", "SetHold", "AwaitScale", "ReturnPolicy"]
    assert ids(made.objects(Change.VOLUME_QUARANTINED)) == ["old2"]
    assert "`spec.updateStrategy.paused: true` yourself" in made.if_overtaken


@pytest.mark.parametrize(
    ("manifests", "request_type", "why"),
    [
        (web(new=1, **HELD), HoldUpdates, "already paused"),
        (web(new=1, paused=True), HoldUpdates, "Someone else has paused CloneSet"),
        (web(new=1, type="OnDelete"), HoldUpdates, "nothing to pause"),
        ([b.stateful_set()], HoldUpdates, "Only a CloneSet"),
        (web(new=1, paused=True), LiftHold, "has not paused"),
        (managed(web(new=1), "argocd-controller", PAUSE), HoldUpdates, "`spec.updateStrategy.paused: true`"),
        (managed(web(new=1, **HELD), "argocd-controller", PAUSE), LiftHold, "paused: false` in Git"),
    ],
)
def test_refusals(manifests, request_type, why):
    with pytest.raises(Refusal, match=why):
        plan(manifests, request_type)


def test_the_line_to_commit_follows_the_api_version():
    fields = {"f:updateStrategy": {"f:rollingUpdate": {"f:paused": {}}}}
    with pytest.raises(Refusal, match=r"`spec.updateStrategy.rollingUpdate.paused: true`"):
        plan(managed(web(new=1, version="v1beta1"), "kustomize-controller", fields), HoldUpdates)


@pytest.mark.parametrize(
    ("applied_in", "line"),
    [
        (["v1alpha1"], "`spec.updateStrategy.paused: true` in Git"),
        (["v1alpha1", "v1beta1"], "`spec.updateStrategy.rollingUpdate.paused: true` in Git"),
        ([], "rollingUpdate.paused: true` (without `rollingUpdate` in a v1alpha1 manifest) in Git"),
    ],
)
def test_the_line_to_commit_is_for_the_manifest_in_git_whichever_version_was_read(applied_in, line):
    manifests = managed(web(new=1, version="v1beta1"), "argocd-controller", PAUSE)
    manifests[0]["metadata"]["managedFields"] += [
        {
            "manager": "argocd-controller",
            "apiVersion": f"apps.kruise.io/{version}",
            "time": f"2026-01-0{day}T00:00:00Z",
            "fieldsV1": {"f:spec": {"f:selector": {}}} if day == 1 else {"f:metadata": {}},
        }
        for day, version in enumerate(applied_in, 1)
    ]
    with pytest.raises(Refusal) as refusal:
        plan(manifests, HoldUpdates)
    assert line in str(refusal.value)


def test_lifting_with_nothing_to_recreate_destroys_nothing():
    for manifests in (web(new=2, **HELD), web(2, type="InPlaceOnly", **HELD), web(2, templates=(), **HELD)):
        made = plan(manifests, LiftHold)
        assert (made.objects(Change.CLAIM_DELETED), made.confirmation) == ([], "")
    assert outline(plan(web(new=2, **HELD), LiftHold)) == ["SetHold"]


def test_lifting_retains_and_watches_an_update_that_is_only_predicted_to_be_in_place():
    manifests = web(3, type="InPlaceIfPossible", partition=1, pods={"old0": MARKED}, replicas=2, **HELD)
    made = plan([*manifests, revisions(manifests[0], {"image": "app:2"})], LiftHold)
    assert outline(made) == ["RetainVolume", "SetHold", "AwaitUpdate", "ReturnPolicy"]
    [wait] = steps(made, AwaitUpdate)
    assert (ids(wait.kept_claims), wait.old_pods, made.confirmation) == (["old1", "old2"], 1, "")


def test_lifting_with_a_recreate_pending_counts_as_destroying_data():
    made = plan(web(3, partition=1, **HELD), LiftHold)
    assert outline(made) == ["RetainVolume", "SetHold", "AwaitScale", "DropVolume", "ReturnPolicy"]
    assert (steps(made, SetHold)[0].held, made.confirmation) == (False, "web")
    assert ids(made.objects(Change.DATA_DESTROYED)) == ["old1", "old2"]


def test_a_new_pod_that_is_going_does_not_hide_the_recreate_that_follows_it():
    made = plan(web(1, 2, replicas=2, lifecycle=HOOK, pods={"new0": PREPARING}, **HELD), LiftHold)
    assert made.confirmation == "web"
    assert "old0" in ids(step.target for step in steps(made, RetainVolume))


def test_it_counts_so_when_the_pods_are_a_toss_up_and_when_the_volumes_would_be_retained():
    assert plan(web(3, partition=1, maxSurge=1, **HELD), LiftHold).confirmation == "web"
    manifests = web(1, **HELD)
    manifests[-1]["spec"]["persistentVolumeReclaimPolicy"] = "Retain"
    assert plan(manifests, LiftHold).confirmation == "web"
