from datetime import timedelta

import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.plan import Change
from reconciler.planner.request import FixFinding
from reconciler.planner.scan import scan
from reconciler.steps import AwaitScale, ReplacePods, RetainVolume, ReturnPolicy, SetHold
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import (
    HELD,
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

PAUSE = {"f:updateStrategy": {"f:paused": {}}}


def findings(manifests, **coverage):
    return scan(b.snapshot(manifests, **coverage), Policy(), b.NOW, ["rollout-risk"]).findings


def offered(manifests, **coverage):
    [finding] = findings(manifests, **coverage)
    return [remedy.name for remedy in finding.remedies]


def remedy(manifests, name="keep-claims", **options):
    return plan(manifests, FixFinding, "rollout-risk", name, **options)


def batches(made):
    return [ids(entry.pod for entry in step.pods) for step in steps(made, ReplacePods)]


def changed(change, **fields):
    manifests = web(2, type="InPlaceIfPossible", **fields)
    return [*manifests, revisions(manifests[0], change)]


def test_a_pending_recreate_is_a_finding():
    [finding] = findings(web(3, 1, partition=1))
    assert finding.summary == "The update of CloneSet web will recreate 2 pods and delete 2 PVCs (20 GiB)."
    assert (finding.impact.bytes, [each.name for each in finding.remedies]) == (20 * b.GIB, ["keep-claims"])


@pytest.mark.parametrize(
    "manifests",
    [
        web(new=2),
        web(new=2, **HELD),
        web(1, 1, partition="50%"),
        web(2, templates=()),
        web(2, type="OnDelete"),
        web(2, type="InPlaceOnly", paused=True),
        web(1, 2, replicas=2),
        changed({"image": "app:2"}),
    ],
)
def test_an_update_that_deletes_no_claim_and_is_not_held_is_none(manifests):
    assert findings(manifests) == ()


@pytest.mark.parametrize(
    ("manifests", "evidence"),
    [
        (changed({"env": [{"name": "A", "value": "1"}]}), "More than images differs"),
        (changed({"resources": {"limits": {"cpu": "2"}}}), "InPlaceWorkloadVerticalScaling"),
        (changed({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}), "More than images differs"),
        (changed({"image": "app:2"}, maxSurge=1), "maxSurge makes new pods"),
        (web(2, type="InPlaceIfPossible"), "were not found"),
    ],
)
def test_in_place_if_possible_is_told_from_what_will_recreate(manifests, evidence):
    [finding] = findings(manifests)
    assert evidence in " ".join(finding.evidence)
    assert [each.name for each in finding.remedies] == ["keep-claims"]


def test_keep_claims_retains_holds_and_evicts_in_batches_up_to_the_partition():
    made = remedy(web(6, partition=1, maxUnavailable=2, pods={"old5": {"ready": False}}))
    assert outline(made) == ["RetainVolume", "SetHold", "ReplacePods", "ReturnPolicy"]
    assert batches(made) == [["old0", "old5"], ["old1", "old2"], ["old3"]]
    assert [claim.name for claim in steps(made, ReplacePods)[-1].pods[0].claims] == ["data-web-old3"]
    assert len(steps(made, RetainVolume)) == len(steps(made, ReturnPolicy)) == 6
    assert not made.objects(Change.CLAIM_DELETED)


def test_it_leaves_a_pause_that_is_already_there_and_its_digest_ignores_the_clock():
    manifests = web(2, paused=True, minReadySeconds=600, pods={"old1": {"age": 60}})
    made = remedy(manifests)
    assert not steps(made, SetHold)
    assert remedy(manifests, now=b.NOW + timedelta(hours=1)).digest == made.digest


def test_it_names_condemned_pods_and_quarantines_their_volumes_instead_of_evicting_them():
    made = remedy(web(3, maxUnavailable=1, pods={"old1": MARKED}))
    assert outline(made) == ["RetainVolume", "SetHold", "AwaitScale", "ReplacePods", "ReturnPolicy"]
    assert batches(made) == [["old0"], ["old2"]]
    assert (
        ids(steps(made, AwaitScale)[0].removed_pods)
        == ids(made.objects(Change.VOLUME_QUARANTINED))
        == ["old1"]
    )
    assert "already chosen to delete web-old1" in made.notes[1]


def test_an_evicted_pods_own_claim_goes_into_quarantine():
    manifests = web(1, **HELD)
    made = remedy([*manifests, b.stored("scratch", owner=manifests[1])])
    assert ids(made.objects(Change.CLAIM_DELETED)) == ["scratch"]


def with_spare():
    manifests = web(2)
    return [*manifests, b.member_claims(manifests[0], "spare")]


def with_template(spec):
    return web(2, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}])


def with_another_template():
    manifests = web(2)
    manifests[0]["spec"]["volumeClaimTemplates"].append({"metadata": {"name": "logs"}})
    return manifests


def with_terminating(seconds=b.DAY, **fields):
    """A pod that the controller deleted, with its PVC."""
    manifests = web(2, **{"replicas": 3} | fields)
    pod = b.member(manifests[0], "going", deleted=seconds)[0]
    return [*manifests, pod, b.member_claims(manifests[0], "going", deleted=seconds)]


@pytest.mark.parametrize(
    ("manifests", "why"),
    [
        (web(2, scaleStrategy={"disablePVCReuse": True}), "reuse is off"),
        (web(2, version="v1beta1"), "reuse is off"),
        (with_another_template(), "volumeClaimTemplates have changed"),
        (with_template({"storageClassName": "slow"}), "volumeClaimTemplates have changed"),
        (
            with_template({"resources": {"requests": {"storage": "20Gi"}}}),
            "volumeClaimTemplates have changed",
        ),
        ([*web(2), revisions(web(2)[0], {}, claims_hashes="12")], "volumeClaimTemplates have changed"),
        (with_spare(), "spare PVCs, which a replacement could mount instead of its own: data-web-spare"),
        (web(2, 0, 0, 1, scaleStrategy={"maxUnavailable": 1}), "would not replace an evicted pod"),
        (with_terminating(), "maxUnavailable is used up by web-going"),
        (web(2, 1, pods={"new0": {"ready": False}}), "maxUnavailable is used up by web-new0"),
        ([*web(2), b.node("node-old1", ready=False)], "stay Terminating, as its node is not Ready"),
        (web(2, maxUnavailable=0, maxSurge=1), "maxUnavailable is zero"),
        ([*web(1, local=True), b.node("node-old0", unschedulable=True)], "cordoned: node-old0"),
        ([*web(1, local=True), b.node("node-old0", ready=False)], "not Ready, or gone: node-old0"),
        (web(2, lifecycle=HOOK, pods={"old1": HOOKED}), "skip the preDelete hook of web-old1"),
        (web(2, pods={"old1": {"finalizers": ["example.com/guard"]}}), "Terminating once evicted: web-old1"),
        (web(1, pods={"old0": MARKED}), "already chosen to delete every pod"),
        (web(2, generation=2), "has not caught up"),
    ],
)
def test_keep_claims_is_withheld_with_the_reason(manifests, why):
    [finding] = findings(manifests)
    assert finding.remedies == ()
    assert [why in reason for reason in finding.withheld] == [True]


@pytest.mark.parametrize(
    "manifests",
    [
        with_terminating(seconds=5),
        with_terminating(replicas=2),
        with_terminating(maxUnavailable=2),
        web(2, 1, pods={"new0": {"ready": False, "age": 5}}),
        web(2, pods={"old0": {"ready": False}}),
    ],
    ids=["only just deleted", "replaced", "room is left", "still starting", "evicted first"],
)
def test_a_pod_that_is_down_is_no_obstacle_if_the_rollout_can_get_past_it(manifests):
    assert offered(manifests) == ["keep-claims"]


def test_a_cordoned_node_is_no_obstacle_to_a_network_volume():
    assert offered([*web(1), b.node("node-old0", unschedulable=True)]) == ["keep-claims"]


def test_nothing_is_offered_with_the_revisions_unread():
    assert offered(web(2), unread=[kinds.REVISION]) == []


def test_a_held_in_place_update_is_resumed_and_the_set_held_again():
    manifests = changed({"image": "app:2"}, **HELD)
    assert offered(manifests) == ["resume", "keep-claims"]
    made = remedy(manifests, "resume")
    assert outline(made) == ["RetainVolume", *["SetHold", "AwaitUpdate"] * 2, "ReturnPolicy"]
    assert [step.held for step in steps(made, SetHold)] == [False, True]


def test_a_held_in_place_update_with_a_surge_is_not_resumed():
    assert offered(changed({"image": "app:2"}, maxSurge=1, **HELD)) == ["keep-claims"]


def test_where_git_owns_the_pause_only_the_volumes_are_retained():
    manifests = managed(web(2), "argocd-controller", PAUSE)
    assert offered(manifests) == ["retain-volumes"]
    assert outline(remedy(manifests, "retain-volumes")) == ["RetainVolume"]
    assert offered(managed(web(2, **HELD), "argocd-controller", PAUSE)) == ["keep-claims"]
