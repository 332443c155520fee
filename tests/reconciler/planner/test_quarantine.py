from datetime import timedelta

import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge, Restore
from reconciler.planner.requests.quarantine import quarantined_volumes
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, plan_for, steps

CLAIM = b.claim()
VOLUME = b.retained(CLAIM)
SHOP = b.manifest("v1", "Namespace", "shop", namespace="")
SUCCESSOR = b.claim(uid="new", bound=False)


def test_the_listing_comes_from_the_volumes_alone():
    local = b.retained(b.claim("cache"), on="node-9")
    local["status"]["lastPhaseTransitionTime"] = b.ago(60)
    others = [b.retained(b.claim("live"), released=False), b.volume(b.claim("old"), phase="Released")]
    cache, scratch = quarantined_volumes(b.snapshot(VOLUME, local, others), Policy())
    assert (scratch.claim, scratch.former_policy, scratch.bytes) == (b.ref(CLAIM), "Delete", 10 * b.GIB)
    assert scratch.purge_after == b.NOW + timedelta(days=6)
    assert (cache.node, cache.node_gone, cache.since) == ("node-9", True, b.NOW - timedelta(seconds=60))
    assert not quarantined_volumes(b.snapshot(local, unread=[kinds.NODE]), Policy())[0].node_gone


@pytest.mark.parametrize("time", ["9999-12-31T00:00:00Z", "2026-06-01T00:00:00"])
def test_a_note_with_an_unusable_time_is_no_note(time):
    text = VOLUME["metadata"]["annotations"]["fleetkeeper.io/quarantine"].replace(b.ago(b.DAY), time)
    edited = b.retained(CLAIM, annotations={"fleetkeeper.io/quarantine": text})
    assert quarantined_volumes(b.snapshot(edited), Policy()) == []


@pytest.mark.parametrize(("asked", "others", "name"), [("", [], "scratch"), ("copy", [SUCCESSOR], "copy")])
def test_restore(asked, others, name):
    plan = plan_for(Restore(b.ref(VOLUME), asked), VOLUME, SHOP, others)
    assert steps(plan) == ["PinClaims shop", "BindVolumes+ shop", "FinishRestore+ shop"]
    assert effects(plan) == [f"claim-restored {name}", "volume-unprotected pv-scratch"]


WEB = b.clone_set(templates=["data", "logs"])
SHRINKING = b.stateful_set(persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})


@pytest.mark.parametrize(
    ("name", "others", "reason"),
    [
        ("", [SUCCESSOR], "another PVC name, such as scratch-restored"),
        ("Not/Valid", [], "lower-case"),
        ("name\n", [], "lower-case"),
        ("a" * 254, [], "253"),
        ("app-tmp", [b.pod(volumes=[{"name": "tmp", "ephemeral": {}}])], "ephemeral"),
        ("data-web-a", [WEB, b.member_claims(WEB, "a")[2:]], "still uses the id a"),
        ("data-db-1", [SHRINKING, b.member(SHRINKING, 1)[0]], "would delete the PVC"),
    ],
)
def test_a_restore_is_refused_a_name_that_would_go_wrong(name, others, reason):
    with pytest.raises(Refusal, match=reason):
        plan_for(Restore(b.ref(VOLUME), name), VOLUME, others)


@pytest.mark.parametrize(
    ("name", "note"),
    [("data-web-a", "neither use nor delete"), ("data-db-1", "deletes that PVC on scaling down")],
)
def test_a_restore_says_what_a_controller_will_do(name, note):
    assert note in plan_for(Restore(b.ref(VOLUME), name), VOLUME, WEB, SHRINKING).notes[1]


@pytest.mark.parametrize(
    ("options", "others", "step", "destroys"),
    [
        ({}, [], "DropVolume", True),
        ({}, [SUCCESSOR, b.pod(claims=["scratch"])], "DropVolume", True),
        ({"former_policy": "Retain"}, [], "DropVolume", False),
        ({"on": "node-9"}, [], "DeleteVolume", True),
        ({"on": "node-9"}, [b.node("node-9", ready=False, fenced=True)], "DropVolume", True),
    ],
)
def test_purge(options, others, step, destroys):
    plan = plan_for(Purge(b.ref(VOLUME)), b.retained(CLAIM, **options), others)
    assert (steps(plan), plan.destroys_data) == ([f"{step} pv-scratch"], destroys)


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        ([b.retained(CLAIM, annotations={"fleetkeeper.io/keep": "true"})], "marked to be kept"),
        ([VOLUME, b.pod(node=None, claims=["scratch"])], "names this PV's former PVC"),
        ([VOLUME, b.claim("by-hand", phase="Pending", volumeName="pv-scratch")], "waiting to bind"),
        ([b.retained(CLAIM, released=False), CLAIM], "not in quarantine"),
        ([b.retained(CLAIM, deleted=1)], "being deleted"),
    ],
)
def test_a_purge_is_refused(scene, reason):
    with pytest.raises(Refusal, match=reason):
        plan_for(Purge(b.ref(VOLUME)), scene)


@pytest.mark.parametrize(
    "mark",
    [{"labels": {"fleetkeeper.io/keep": "true"}}, {"annotations": {"helm.sh/resource-policy": "keep"}}],
)
def test_a_claims_keep_mark_guards_its_volume_until_the_volume_says_otherwise(mark):
    claim = b.claim(**mark)
    with pytest.raises(Refusal, match=r"scratch is marked to be kept.*fleetkeeper.io/keep=false"):
        plan_for(Purge(b.ref(VOLUME)), b.retained(claim))
    freed = b.retained(claim, annotations={"fleetkeeper.io/keep": "false"})
    assert plan_for(Purge(b.ref(VOLUME)), freed).destroys_data


def reserved(name="copy", namespace="shop", **options):
    """As a restore leaves it between its first write and its second."""
    volume = b.retained(CLAIM, claimRef={"namespace": namespace, "name": name}, **options)
    return volume | {"status": {"phase": "Available"}}


@pytest.mark.parametrize(("options", "purge"), [({}, "DropVolume"), ({"on": "node-9"}, "DeleteVolume")])
def test_an_abandoned_restore_leaves_the_volume_in_quarantine(options, purge):
    volume = reserved(**options)
    [listed] = quarantined_volumes(b.snapshot(volume), Policy())
    assert listed.claim == b.ref(CLAIM)
    assert options or "claim-restored scratch" in effects(plan_for(Restore(b.ref(volume)), volume, SHOP))
    plan = plan_for(Purge(b.ref(volume)), volume)
    assert steps(plan) == [f"{purge} pv-scratch"]
    # A purge that was approved before the restore began must go stale.
    assert plan.digest != plan_for(Purge(b.ref(volume)), b.retained(CLAIM, **options)).digest


def test_a_volume_reserved_for_another_namespace_has_left_quarantine():
    assert quarantined_volumes(b.snapshot(reserved(namespace="other")), Policy()) == []


@pytest.mark.parametrize(
    ("other", "reason"),
    [(b.claim("copy", bound=False), "waiting to bind"), (b.pod(node=None, claims=["copy"]), "reserved for")],
)
def test_a_purge_is_refused_while_the_reservation_is_wanted(other, reason):
    with pytest.raises(Refusal, match=reason):
        plan_for(Purge(b.ref(VOLUME)), reserved(), other)


def test_a_restore_retains_for_the_scale_down_that_waits_for_the_claim():
    db = b.stateful_set(replicas=1, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    waiting, lost, _ = b.member(db, 0, node=None)
    volume = b.retained(lost)
    plan = plan_for(Restore(b.ref(volume)), db, waiting, volume, b.member(db, 1))
    assert steps(plan)[:2] == ["RetainVolume pv-data-db-1", "PinClaims shop"]
