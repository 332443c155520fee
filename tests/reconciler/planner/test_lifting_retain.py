"""Giving a PV its Delete policy back, where that would cost data that no approval named."""

import pytest

from reconciler.model import kinds
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Restore, Scale, Tidy
from tests import builders as b
from tests.reconciler.planner.test_retention import case, job, only, widget
from tests.reconciler.planner.verdicts import fix, offers, plan_for, steps

DISK = {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}
SHOP = b.manifest("v1", "Namespace", "shop", namespace="")
SHARED = ["same-dir-csi-nfs", "same-dir-local-path", "same-dir-nfs-subdir", "same-disk-intree-and-csi"]


def stays_retained(plan):
    kept = not plan.objects(Change.VOLUME_UNPROTECTED)
    assert bool(plan.steps[-1].retained) == ("stays on Retain" in plan.summary) == kept
    assert any("persistentVolumeReclaimPolicy" in each for each in plan.steps[-1].commands()) != kept
    return kept


def twin(**disk):
    return b.volume(name="twin", csi=DISK | disk)


@pytest.mark.parametrize("name", SHARED)
def test_a_restored_pv_that_shares_its_place_stays_on_retain(name):
    manifests = case(name)
    old = only([each for each in manifests if each["metadata"]["name"] == "pv-old"], "PersistentVolume")
    restore = Restore(b.ref(old), claim_name="copy")

    assert stays_retained(plan_for(restore, manifests, b.node("n1")))
    assert not stays_retained(plan_for(restore, old, SHOP, b.node("n1")))


@pytest.mark.parametrize("name", SHARED)
def test_a_new_pv_in_the_same_place_has_the_earlier_data_so_nothing_is_swapped(name):
    manifests = case(name)
    old = next(each for each in manifests if each["metadata"]["name"] == "pv-old")

    assert offers("data-in-quarantine", manifests) == {}
    with pytest.raises(Refusal, match="has this data already"):
        plan_for(Restore(b.ref(old), replace=True), manifests)


def test_no_other_way_gives_such_a_pv_its_policy_back():
    claim = b.claim()
    volume = b.retained(claim, released=False, csi=DISK)

    assert offers("retained-volume", claim, volume, twin()) == {}
    assert offers("retained-volume", claim, volume, twin(volumeHandle="vol-2")) != {}
    with pytest.raises(Refusal, match="another PV names its disk"):
        plan_for(Tidy(b.ref(volume), (b.ref(volume),)), claim, volume, twin())


def test_nor_does_the_end_of_a_scale_down():
    db = b.stateful_set(replicas=2, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    pod, claim, _ = b.member(db, 0)
    scratch = b.claim(owner=pod)
    world = [db, pod, claim, b.volume(claim), scratch, b.volume(scratch, csi=DISK), b.member(db, 1)]

    assert "ReturnPolicy pv-scratch" in steps(plan_for(Scale(b.ref(db), 1), world))
    plan = plan_for(Scale(b.ref(db), 1), world, twin())
    assert "ReturnPolicy pv-scratch" not in steps(plan)
    assert "another PV names its disk" in plan.summary


def test_a_pv_whose_own_policy_is_retain_loses_only_the_note():
    claim = b.claim()
    volume = b.retained(claim, released=False, former_policy="Retain", csi=DISK)

    assert offers("retained-volume", claim, volume, twin()) == {"pv-scratch": ["restore-policy"]}


@pytest.mark.parametrize("names_the_pv", [False, True])
@pytest.mark.parametrize(
    ("owner", "kept"),
    [(job(ttlSecondsAfterFinished=0), True), (widget(), True), (b.stateful_set(), False)],
    ids=["a Job with a TTL", "an operator's run", "a settled set"],
)
def test_a_waiting_pvc_that_goes_once_its_pod_has_run_does_not_take_the_data_along(owner, kept, names_the_pv):
    volume = b.retained(b.claim("data-db-0", uid="former"))
    named = {"volumeName": "pv-data-db-0"} if names_the_pv else {}
    waiting = b.claim("data-db-0", bound=False, owner=owner, **named)
    pod = b.pod("db-0", node=None, owner=owner, claims=["data-db-0"])

    assert stays_retained(fix(pod, "data-in-quarantine", "restore", owner, pod, waiting, volume)) == kept


def test_a_restored_pvc_that_git_no_longer_declares_may_be_pruned_at_once():
    tracked = {"argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:shop/scratch"}
    volume = b.retained(b.claim(annotations=tracked))

    plan = plan_for(Restore(b.ref(volume)), volume, SHOP)

    assert stays_retained(plan)
    assert "Argo CD" in plan.summary


def test_a_restore_that_cannot_tell_what_is_under_way_leaves_the_retain():
    volume = b.retained(b.claim())

    assert stays_retained(plan_for(Restore(b.ref(volume)), volume, SHOP, unread=[kinds.JOB]))
