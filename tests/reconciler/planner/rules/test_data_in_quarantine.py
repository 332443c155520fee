import pytest

from reconciler.model.policy import Policy
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, plan_for, steps, withheld

RULE = "data-in-quarantine"
DB = b.stateful_set()
POD, NEW, NEW_VOLUME = b.member(DB, 0)
KEEP = {"fleetkeeper.io/keep": "true"}


def earlier(name="pv-old", claim="data-db-0", **fields):
    return b.retained(b.claim(claim, uid=f"of-{name}", volumeName=name), **fields)


OLD = earlier()


def reinstalled(pod=POD, claim=NEW, volume=NEW_VOLUME, old=OLD, workload=DB):
    return [b.node(), workload, pod, claim, volume, old]


def test_a_reinstalled_set_is_offered_its_earlier_pv_and_the_new_one_is_retained_first():
    plan = fix(NEW, RULE, "replace", reinstalled())
    assert steps(plan) == [
        "RetainVolume pv-data-db-0",
        "BarClaims shop",
        "SwapOutClaims! shop",
        "BindVolumes+ shop",
        "AwaitPods+ shop",
        "FinishRestore+ shop",
    ]
    assert {"volume-quarantined pv-data-db-0", "pod-replaced db-0"} <= set(effects(plan))
    assert not plan.destroys_data
    assert plan.steps == plan_for(Restore(b.ref(OLD), replace=True), reinstalled()).steps


def test_a_pvc_that_went_during_the_read_was_not_made_again():
    assert offers(RULE, NEW, b.retained(NEW)) == {}
    assert list(offers(RULE, NEW, OLD)) == ["data-db-0"]


def test_without_replace_a_restore_deletes_nothing_and_names_the_way():
    with pytest.raises(Refusal, match="with the option to replace"):
        plan_for(Restore(b.ref(OLD)), reinstalled())


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim": b.claim("data-db-0", labels=KEEP)}, "marked to be kept"),
        ({"volume": b.volume(NEW, labels=KEEP)}, "marked to be kept"),
        ({"claim": b.claim("data-db-0", finalizers=["backup.example/hold"])}, "backup.example/hold"),
        ({"claim": b.claim("data-db-0", owner=POD)}, "belongs to pod db-0"),
        ({"pod": b.pod("debug", claims=["data-db-0"])}, "nothing would recreate the pod"),
        ({"pod": b.member(DB, 0, node="node-9")[0]}, "not Ready"),
        (
            {
                "workload": b.stateful_set(
                    templates=(),
                    volumeClaimTemplates=[
                        {
                            "metadata": {"name": "data"},
                            "spec": {"resources": {"requests": {"storage": "20Gi"}}},
                        }
                    ],
                )
            },
            "asks for 20 GiB",
        ),
    ],
)
def test_it_holds_back(changes, reason):
    assert reason in withheld(findings(RULE, reinstalled(**changes))["data-db-0"])


def test_a_swap_is_no_undoing_so_it_stays_out_of_an_excluded_namespace():
    with pytest.raises(Refusal, match="excludes the namespace"):
        plan_for(
            Restore(b.ref(OLD), replace=True), reinstalled(), policy=Policy(excluded_namespaces=("shop",))
        )


def test_between_two_earlier_pvs_a_person_chooses():
    assert "2 PVs" in withheld(findings(RULE, reinstalled(), earlier("pv-older"))["data-db-0"])


def test_it_is_quiet_about_what_was_replaced_on_purpose():
    restored = b.volume(NEW, annotations={"fleetkeeper.io/restored-by": "7"})
    assert offers(RULE, reinstalled(volume=restored)) == {}
    assert offers(RULE, reinstalled(old=earlier(on="node-gone"))) == {}
    assert offers(RULE, b.node(), OLD) == {}


def test_a_pod_that_waits_gets_each_of_its_pvcs_back():
    owner = b.workload("ReplicaSet", "app")
    pod = b.pod(claims=["data", "logs"], node=None, owner=owner)
    scene = [b.node(), owner, pod, earlier("pv-a", "data"), earlier("pv-b", "logs")]
    assert findings(RULE, scene)["app"].impact.blocked_replicas == 1
    assert {"claim-restored data", "claim-restored logs"} <= set(effects(fix(pod, RULE, "restore", scene)))


def test_a_pending_pvc_is_bound_and_not_deleted():
    pending = b.claim("data-db-0", bound=False, volumeName="pv-old")
    [kept] = fix(pending, RULE, "restore", b.node(), pending, OLD).steps[0].restorations
    assert (kept.claim, kept.replaces) == (b.ref(pending), "")


@pytest.mark.parametrize(("age", "expected"), [(60, {"web": ["replace"]}), (30 * b.DAY, {})])
def test_a_clone_set_that_is_made_again_is_told_from_one_that_was_scaled_in(age, expected):
    web = b.clone_set(age=age)
    gone, _ = b.member_claims(web, "old")
    assert offers(RULE, b.node(), web, b.member(web, "new"), b.retained(gone)) == expected
