"""The one pass that decides what a plan retains."""

import json
from pathlib import Path
from typing import get_args

import pytest

from reconciler.model import kinds
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import HoldUpdates, Purge, Restore, Scale, Tidy, Unfence
from reconciler.planner.wording import irreversible
from reconciler.steps import DeleteVolume, DropVolume, RetainVolume, ReturnPolicy, Step
from reconciler.steps.base import BaseStep
from tests import builders as b
from tests.reconciler.planner.verdicts import findings, fix, offers, plan_for, withheld

CASES = Path(__file__).parents[2] / "cases" / "plans"
STUCK = {"node": "gone", "deleted": b.DAY}
EPHEMERAL = [{"name": "tmp", "ephemeral": {}}]
DELETES = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}


def case(name):
    return json.loads((CASES / f"{name}.json").read_text())["items"]


def only(manifests, kind):
    return next(each for each in manifests if each["kind"] == kind)


def retained(plan, step=RetainVolume):
    return [each.claim.name for each in plan.steps if isinstance(each, step)]


def force_delete(pod, *others, **coverage):
    return fix(pod, "stuck-pod", "force-delete", pod, b.node(), others, **coverage)


def with_scratch(name, **rest):
    pod = b.pod(name, volumes=EPHEMERAL, **rest)
    return [pod, *b.stored(f"{name}-tmp", owner=pod)]


def also_owned_by(manifest, owner):
    manifest["metadata"]["ownerReferences"].append(b.owner_reference(owner) | {"controller": False})
    return manifest


def job(**rest):
    return b.workload("Job", "train", api_version="batch/v1", replicas=None, **rest)


def widget(name="w", **rest):
    return b.manifest("example.com/v1", "Widget", name, **rest)


@pytest.mark.parametrize("step", get_args(Step))
@pytest.mark.parametrize("method", ["describe", "commands", "disturbs"])
def test_every_step_answers_for_itself(step, method):
    assert getattr(step, method) is not getattr(BaseStep, method)


@pytest.mark.parametrize("owner", [None, widget()], ids=["bare", "under an operator that was not read"])
def test_one_stuck_pod_of_a_settled_set_costs_no_patch(owner):
    web = b.clone_set(replicas=1000, owner=owner)
    stuck, *storage = b.member(web, "stuck", **STUCK)

    plan = force_delete(stuck, web, storage, [b.member(web, n) for n in range(999)])

    assert retained(plan) == []


def test_a_new_pvc_elsewhere_in_the_namespace_changes_no_plan():
    web, db = b.clone_set(replicas=2), b.stateful_set(replicas=0, **DELETES)
    stuck, *storage = b.member(web, "a", **STUCK)
    world = [web, storage, b.member(web, "b"), db]
    later = [b.stored("new"), b.member(db, 0), with_scratch("other")]

    assert force_delete(stuck, world).digest == force_delete(stuck, world, later).digest
    scale = Scale(b.ref(web), 0)
    assert plan_for(scale, stuck, world).digest == plan_for(scale, stuck, world, later).digest


@pytest.mark.parametrize("read", [True, False], ids=["read", "not read"])
def test_ownership_is_followed_through_a_custom_resource(read):
    pod = b.pod(**STUCK)
    between = widget(owner=pod)

    plan = force_delete(
        pod, [between] * read, b.stored("direct", owner=between), with_scratch("worker", owner=between)
    )

    assert retained(plan) == ["direct", "worker-tmp"]
    assert len(plan.objects(Change.CLAIM_DELETED)) == 2 * read


def test_a_custom_resource_that_was_read_and_is_unrelated_costs_nothing():
    assert retained(force_delete(b.pod(**STUCK), widget(), b.stored(owner=widget()))) == []


@pytest.mark.parametrize("read", [True, False], ids=["read", "not read"])
def test_a_run_that_waits_for_the_pod_may_end_and_clear_up(read):
    run = widget()
    plan = force_delete(b.pod(owner=run, **STUCK), [run] * read, b.stored("work", owner=run))

    assert (retained(plan), retained(plan, ReturnPolicy)) == (["work"], [])
    assert "Widget w may go on" in plan.summary


def test_a_job_that_fails_takes_the_ephemeral_pvcs_of_its_other_pods():
    assert retained(force_delete(b.pod(owner=job(), **STUCK), job(), with_scratch("peer", owner=job()))) == [
        "peer-tmp"
    ]


def test_a_pvc_with_a_second_living_owner_is_not_said_to_go():
    pod, other = b.pod(**STUCK), b.pod("other")
    claim, volume = b.stored(owner=pod)
    also_owned_by(claim, other)

    plan = force_delete(pod, other, claim, volume)

    assert (plan.objects(Change.CLAIM_DELETED), "That deletes" in plan.summary) == ([], False)
    assert findings("stuck-pod", pod, other, claim, volume)["app"].remedies[0].loses == "The pod."
    assert force_delete(pod, claim, volume).objects(Change.CLAIM_DELETED) == [b.ref(claim)]


@pytest.mark.parametrize("unread", [kinds.JOB, kinds.NAMESPACE], ids=lambda kind: kind.plural)
def test_what_was_not_read_refuses_the_plan(unread):
    expiring, web = job(ttlSecondsAfterFinished=0), b.clone_set()
    stuck, finished = b.pod(owner=expiring, **STUCK), b.pod("done", phase="Succeeded", claims=["held"])
    waiting, old = b.pod("waiting", node=None, claims=["old"]), b.retained(b.claim("old"))
    held = b.stored("held", deleted=b.DAY)
    world = [b.node(), expiring, stuck, finished, held, web, b.member(web, "a"), waiting, old]
    attempts = [
        lambda: fix(stuck, "stuck-pod", "force-delete", world, unread=[unread]),
        lambda: fix(held[0], "stuck-claim", "delete-finished-pods", world, unread=[unread]),
        lambda: plan_for(Scale(b.ref(web), 0), world, unread=[unread]),
        lambda: plan_for(Restore(b.ref(old)), world, unread=[unread]),
    ]
    for attempt in attempts:
        with pytest.raises(Refusal, match=f"{unread.key} could not be read"):
            attempt()


def test_a_scale_down_that_frees_a_deleted_pvc_retains_for_the_set_that_waits_for_it():
    db, api = b.stateful_set(replicas=1, **DELETES), b.workload("ReplicaSet", "api")
    holder = b.pod("api-a", owner=api, labels={"app": "api"}, claims=["data-db-0"])
    stalled = [db, b.member_claims(db, 0, deleted=b.DAY), b.member(db, 1)]

    plan = plan_for(Scale(b.ref(api), 0), api, holder, stalled)

    assert (retained(plan), retained(plan, ReturnPolicy)) == (["data-db-0", "data-db-1"], [])


def stalled_deployment(**waiting):
    api = b.workload("Deployment", "api")
    old, new = (b.workload("ReplicaSet", name, owner=api) for name in ("api-old", "api-new"))
    return [api, old, new, with_scratch("serving", owner=old), b.pod("next", owner=new, node=None, **waiting)]


def test_a_restore_retains_for_the_rollout_that_it_lets_go_on():
    volume = b.retained(b.claim("config"))

    assert retained(plan_for(Restore(b.ref(volume)), volume, stalled_deployment(claims=["config"]))) == [
        "serving-tmp"
    ]
    assert retained(plan_for(Restore(b.ref(volume)), volume, stalled_deployment())) == []


def test_so_does_lifting_a_fence():
    marks = {"fleetkeeper.io/fenced-by": "7", "fleetkeeper.io/fenced-at": b.ago(60)}
    node = b.node(
        annotations=marks, taints=[{"key": "node.kubernetes.io/out-of-service", "timeAdded": b.ago(60)}]
    )

    assert retained(plan_for(Unfence(b.ref(node)), node, stalled_deployment())) == ["serving-tmp"]


def test_so_does_removing_a_pod_whose_room_the_rollout_waits_for():
    hog = b.workload("ReplicaSet", "hog")
    running = b.pod("hog-a", owner=hog, labels={"app": "hog"})
    *rollout, waiting = stalled_deployment()
    scale = Scale(b.ref(hog), 0)
    assert retained(plan_for(scale, hog, running, rollout, waiting)) == []

    waiting["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]

    assert retained(plan_for(scale, hog, running, rollout, waiting)) == ["serving-tmp"]


@pytest.mark.parametrize("placement", [{}, {"nodeAffinity": b.affinity({"kubernetes.io/hostname": "gone"})}])
def test_a_purge_retains_for_what_the_pv_owns(placement):
    volume = b.retained(b.claim("old"))
    if placement:
        volume["spec"] = {k: v for k, v in volume["spec"].items() if k != "csi"} | placement | {"local": {}}
    between = widget(owner=volume)
    owned = [b.stored("direct", owner=volume), between, b.stored("indirect", owner=between)]

    plan = plan_for(Purge(b.ref(volume)), b.node(), volume, owned)

    assert (retained(plan), type(plan.steps[-1])) == (
        ["direct", "indirect"],
        DeleteVolume if placement else DropVolume,
    )


def test_a_tidy_does_not_race_the_collection_of_a_chain_that_has_no_controller():
    worker = also_owned_by(b.pod("worker"), b.pod("gone"))
    claim = also_owned_by(b.claim(), worker)
    volume = b.retained(claim, released=False)
    tidy = Tidy(b.ref(volume), (b.ref(volume),))

    assert retained(plan_for(tidy, b.node(), b.pod("gone"), worker, claim, volume), ReturnPolicy) == [
        "scratch"
    ]
    with pytest.raises(Refusal, match="the owner Pod gone is gone"):
        plan_for(tidy, b.node(), worker, claim, volume)


def test_nor_what_may_yet_own_an_owner_that_was_not_read():
    claim = b.claim(owner=widget())
    volume = b.retained(claim, released=False)
    tidy = Tidy(b.ref(volume), (b.ref(volume),))

    assert retained(plan_for(tidy, b.node(), claim, volume), ReturnPolicy) == ["scratch"]
    with pytest.raises(Refusal, match="the owner Widget w was not read"):
        plan_for(tidy, b.node(), b.pod(**STUCK), claim, volume)


def test_nor_just_after_the_pod_above_such_an_owner_has_gone():
    """No read shows anything under way by then."""
    claim = b.claim(owner=widget())
    volume = b.retained(claim, released=False, since=5)

    with pytest.raises(Refusal, match="the owner Widget w was not read"):
        plan_for(Tidy(b.ref(volume), (b.ref(volume),)), b.node(), claim, volume)


def test_a_chain_of_any_length_and_a_cycle_both_end():
    pod = owner = b.pod(**STUCK)
    chain = [owner := widget(f"w{n}", owner=owner) for n in range(3000)]
    also_owned_by(chain[0], chain[-1])

    assert retained(force_delete(pod, chain, b.stored(owner=chain[-1]))) == ["scratch"]


def test_no_plan_relies_on_retain_on_a_placeholder():
    manifests = case("vcluster-fake-pv")
    assert "placeholder, so Retain on it keeps nothing" in withheld(
        findings("orphan-claim", manifests)["data"]
    )

    web, stuck = b.clone_set(), b.pod(**STUCK)
    pod, claim, volume = b.member(web, "a")
    scratch = b.stored(owner=stuck)
    for each in (volume, scratch[1]):
        each["metadata"]["labels"]["vcluster.loft.sh/fake-pv"] = "true"
    assert "placeholder" in withheld(findings("stuck-pod", stuck, scratch)["app"])
    with pytest.raises(Refusal, match="placeholder"):
        plan_for(Scale(b.ref(web), 0), web, pod, claim, volume)


def test_kruise_rollouts_is_another_manager_of_the_pause():
    manifests = case("kruise-rollout-before")
    with pytest.raises(Refusal, match="Kruise Rollouts manages this set's pause"):
        plan_for(HoldUpdates(b.ref(only(manifests, "CloneSet"))), manifests)


@pytest.mark.parametrize("paused", [False, True])
def test_and_of_the_partition_so_the_rest_of_a_release_is_retained_for(paused):
    manifests = case("kruise-rollout-between-steps")
    only(manifests, "CloneSet")["spec"]["updateStrategy"]["paused"] = paused
    assert offers("rollout-risk", manifests) == {"web": ["retain-volumes"]}

    plan = fix(only(manifests, "CloneSet"), "rollout-risk", "retain-volumes", manifests)

    assert (retained(plan), len(plan.steps)) == (["data-web-a", "data-web-b", "data-web-c"], 3)


def test_a_scale_down_under_it_retains_all_and_no_policy_goes_back_before_the_release_ends():
    manifests = case("kruise-rollout-scale-down")
    assert len(retained(plan_for(Scale(b.ref(only(manifests, "CloneSet")), 5), manifests))) == 10

    claim = [each for each in manifests if each["kind"] == "PersistentVolumeClaim"][-1]
    claim["metadata"].setdefault("annotations", {})
    volume = b.retained(claim, released=False)
    with pytest.raises(Refusal, match="CloneSet web may yet delete"):
        plan_for(Tidy(b.ref(volume), (b.ref(volume),)), manifests[:-2], volume)


def test_a_plan_that_destroys_a_pv_names_its_snapshots():
    manifests = case("longhorn-snapshot")
    claim, copy = only(manifests, "PersistentVolumeClaim"), only(manifests, "VolumeSnapshot")
    volume = b.retained(b.claim("data"))

    assert "keep-me" in irreversible(plan_for(Purge(b.ref(volume)), volume, copy))[1]
    assert fix(claim, "orphan-claim", "quarantine", manifests).objects(Change.SNAPSHOT_AT_RISK) == []
    web = b.clone_set()
    copy["spec"]["source"]["persistentVolumeClaimName"] = "data-web-a"
    destroying = plan_for(Scale(b.ref(web), 0, destroy_data=True), web, b.member(web, "a"), copy)
    assert destroying.objects(Change.SNAPSHOT_AT_RISK) == [b.ref(copy)]
