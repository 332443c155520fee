"""The safety rules that hold for every rule."""

import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.model.snapshot import COMPLETE, Coverage, Snapshot
from reconciler.planner.coverage import pod_scope
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import FixFinding, Purge, Restore
from reconciler.planner.scan import scan
from tests import builders as b
from tests.reconciler.planner.verdicts import plan_for, steps

STORED = b.stored()
QUARANTINE = FixFinding(b.ref(STORED[0]), "orphan-claim", "quarantine")
WITHOUT_SHOP = Policy(excluded_namespaces=("shop",))


def test_an_unread_kind_leaves_its_rules_undecided():
    report = scan(b.snapshot(STORED, unread=[kinds.AUTOSCALER]), Policy(), b.NOW)
    assert "orphan-claim" in report.undecided
    assert "stuck-claim" not in report.undecided
    assert [unread.kind for unread in report.unread] == [kinds.AUTOSCALER.key]


def test_a_read_of_one_namespaces_pods_judges_no_other():
    objects = b.snapshot(
        STORED, b.stored("theirs", namespace="billing"), b.pod(deleted=900), b.node(ready=False)
    )
    narrow = Snapshot(objects.objects, Coverage(COMPLETE.read | {"pods": "shop"}))
    assert [f.object.name for f in scan(narrow, Policy(), b.NOW, ["orphan-claim"]).findings] == ["scratch"]
    assert pod_scope(QUARANTINE, {}) == "shop"
    assert make_plan(narrow, Policy(), b.NOW, QUARANTINE).steps
    with pytest.raises(Refusal, match="outside the scope"):
        make_plan(narrow, Policy(), b.NOW, FixFinding(b.ref(b.pod()), "stuck-pod", "fence"))


def test_a_plan_for_a_pv_takes_a_read_of_its_former_pvcs_namespace():
    volume = b.retained(b.claim("old"))
    objects, purge = b.snapshot(volume).objects, Purge(b.ref(volume))
    ours, theirs = (Snapshot(objects, Coverage(COMPLETE.read | {"pods": ns})) for ns in ("shop", "billing"))
    assert make_plan(ours, Policy(), b.NOW, purge).destroys_data
    with pytest.raises(Refusal, match="outside the scope"):
        make_plan(theirs, Policy(), b.NOW, purge)


def test_a_files_remedies_say_what_they_assume():
    coverage = Coverage(COMPLETE.read, from_file=True, assumed_empty=(kinds.CRON_JOB.key,))
    (finding,) = scan(Snapshot(b.snapshot(STORED).objects, coverage), Policy(), b.NOW).findings
    assert {(remedy.unverified, remedy.assumes[-1]) for remedy in finding.remedies} == {
        (True, "The cluster has no cronjobs.batch: the file contains none.")
    }


def test_a_namespace_that_is_left_out_has_no_findings_and_only_restores():
    volume = b.retained(b.claim("old"))
    released = b.volume(b.claim("older"), phase="Released")
    assert scan(b.snapshot(STORED, released), WITHOUT_SHOP, b.NOW).findings == ()
    restore = plan_for(Restore(b.ref(volume)), volume, STORED, policy=WITHOUT_SHOP)
    assert steps(restore) == ["PinClaims shop", "BindVolumes+ shop", "FinishRestore+ shop"]
    with pytest.raises(Refusal, match="excludes the namespace shop"):
        plan_for(Purge(b.ref(volume)), volume, policy=WITHOUT_SHOP)


@pytest.mark.parametrize(
    ("asked", "scene", "options", "reason"),
    [
        (QUARANTINE, STORED, {"from_file": True}, "a file may be incomplete"),
        (QUARANTINE, STORED, {"unread": [kinds.JOB]}, "jobs.batch could not be read"),
        (QUARANTINE, b.stored(uid="again"), {}, "recreated"),
        (QUARANTINE, [STORED, b.pod(claims=["scratch"])], {}, "no longer applies"),
        (QUARANTINE, b.stored(labels={"cnpg.io/cluster": "pg"}), {}, "not offered.*CloudNativePG"),
        (FixFinding(QUARANTINE.target, "orphan-claim", "shred"), STORED, {}, "shred is not offered"),
        (FixFinding(QUARANTINE.target, "tidy-up", "delete"), STORED, {}, "no rule named"),
    ],
)
def test_refusals(asked, scene, options, reason):
    with pytest.raises(Refusal, match=reason):
        plan_for(asked, scene, **options)


def test_one_snapshot_is_judged_again_under_another_policy():
    snapshot = b.snapshot(STORED)
    assert make_plan(snapshot, Policy(), b.NOW, QUARANTINE).steps
    with pytest.raises(Refusal, match="no longer applies"):
        make_plan(snapshot, Policy(min_age_seconds=60 * b.DAY), b.NOW, QUARANTINE)
