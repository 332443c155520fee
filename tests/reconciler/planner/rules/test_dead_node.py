import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.scan import scan
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps

RULE = "dead-node"
DOWN, FENCED = b.node(ready=False, since=1), b.node(ready=False, fenced=True)
DB = b.stateful_set(replicas=2)
KEEP = {"fleetkeeper.io/keep": "true"}


def replica(ordinal=0, owner=DB, **pod):
    return b.member(owner, ordinal, on="node-1", **pod)


@pytest.mark.parametrize(
    ("node", "held", "remedies"),
    [
        (DOWN, replica(), ["fence", "fence-only"]),
        (DOWN, replica(node=None), ["fence", "fence-only"]),
        (DOWN, replica()[1:], ["fence", "fence-only"]),
        (DOWN, b.member(DB, 0), ["fence"]),
        (DOWN, [b.pod(claims=["scratch"]), b.stored()], ["fence"]),
        (FENCED, replica(node=None), ["replace-replicas"]),
        (FENCED, b.member(DB, 0), None),
        (DOWN, b.pod(), None),
        (DOWN, b.member_claims(DB, 5, on="node-1"), None),
        (b.node(), replica(), None),
        (b.node(fenced=True), replica(node=None), None),
    ],
)
def test_a_node_that_is_down_is_reported_at_once_if_it_holds_something_back(node, held, remedies):
    assert offers(RULE, node, DB, held).get("node-1") == remedies


@pytest.mark.parametrize("pod", [{}, {"deleted": 1}, {"deleted": 900}, {"node": None}], ids=str)
def test_its_replica_counts_as_blocked_once_at_every_stage(pod):
    report = scan(b.snapshot(DOWN, DB, replica(**pod)), Policy(), b.NOW)
    assert sum(found.impact.blocked_replicas for found in report.findings) == 1


def test_one_plan_retains_fences_lets_every_replica_go_and_only_then_waits():
    web = b.clone_set(replicas=2, namespace="search")
    scene = [DOWN, DB, replica(0), replica(1, deleted=900), web, replica("a", web), replica("b", web)]
    plan = fix(DOWN, RULE, "fence", scene)
    assert [step.split()[0] for step in steps(plan)] == [
        *["RetainVolume"] * 4,
        "FenceNode!",
        *["ReleaseReplica"] * 4,
        *["AwaitReplacement"] * 4,
    ]
    assert [step.after for step in plan.steps[-4:]] == [0, 1, 0, 0]
    assert sum(effect.startswith("volume-quarantined") for effect in effects(plan)) == 4
    assert (plan.confirmation, plan.destroys_data) == ("node-1", False)
    assert "StatefulSet db in shop has no Ready pod on another node" in " ".join(plan.warnings)
    assert fix(replica(1)[0], "stuck-pod", "fence", scene).steps == plan.steps


def test_a_clone_sets_spare_on_the_node_goes_first_or_the_replacement_would_wait_for_it():
    web = b.clone_set()
    spare = b.member_claims(web, "z", on="node-1")
    plan = fix(DOWN, RULE, "fence", DOWN, web, replica("a", web), spare)
    assert [getattr(step, "name", "wait") for step in plan.steps[3:]] == ["web-z", "web-a", "wait"]
    assert "Replaces 1 replica (shop/web-a)" in plan.summary
    assert offers(RULE, DOWN, web, b.member(web, "a", node="node-2"), spare) == {}


def test_it_waits_for_no_more_pods_than_a_clone_set_will_make():
    web = b.clone_set()
    plan = fix(DOWN, RULE, "fence", DOWN, web, replica("a", web, deleted=5), replica("z", web, node=None))
    assert steps(plan)[3:] == ["ReleaseReplica web", "ReleaseReplica web", "AwaitReplacement web"]


def test_fence_only_deletes_no_pvc():
    plan = fix(DOWN, RULE, "fence-only", DOWN, DB, replica())
    assert effects(plan) == ["node-fenced node-1", "pod-removed db-0"]


def test_a_replica_goes_with_all_of_its_local_pvcs_and_keeps_the_others():
    db = b.stateful_set(templates=("data", "logs", "backup"))
    storage = [b.stored(f"{name}-db-0", on="node-1") for name in ("data", "logs")], b.stored("backup-db-0")
    plan = fix(FENCED, RULE, "replace-replicas", FENCED, db, b.member(db, 0, node=None)[0], storage)
    assert steps(plan)[2:] == ["ReleaseReplica! db", "AwaitReplacement db"]
    assert [claim.name for claim in plan.steps[2].claims] == ["data-db-0", "logs-db-0"]


POD, CLAIM, VOLUME = replica()
BOTH = b.affinity({b.HOSTNAME: "node-1"}, {b.HOSTNAME: "node-2"})


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        ([POD, b.stored("data-db-0", on="node-1", labels=KEEP)], "marked to be kept"),
        ([POD, CLAIM, b.volume(CLAIM, on="node-1", annotations=KEEP)], "marked to be kept"),
        ([POD, CLAIM, b.volume(CLAIM, on="node-1", deleted=5)], "being deleted"),
        ([POD, b.stored("data-db-0", on="node-1", finalizers=["example.com/f"])], "example.com/f"),
        (replica(finalizers=["example.com/f"]), "example.com/f"),
        (replica(tolerations=[{"operator": "Exists"}]), "does not remove the replica's pod"),
        ([replica(), b.pod("backup", claims=["data-db-0"])], "backup"),
        ([replica(claims=["data-db-0", "own"]), b.stored("own", on="node-1")], "nothing would recreate"),
        (
            [POD, CLAIM, b.volume(CLAIM, on="node-1", nodeAffinity=BOTH), b.node("node-2", ready=False)],
            "Another node may have the disk",
        ),
    ],
)
def test_a_replica_that_must_stay_is_named_and_the_others_are_replaced(scene, reason):
    scene = [DOWN, DB, scene, replica(1)]
    plan = fix(DOWN, RULE, "fence", scene)
    assert [effect for effect in effects(plan) if "claim" in effect] == ["claim-deleted data-db-1"]
    [withheld] = findings(RULE, scene)["node-1"].withheld
    assert withheld.startswith("shop/db-0 is not replaced.") and reason in withheld
    assert withheld in plan.notes
    # The set starts its pods in order, so a wait for db-1 would never end.
    assert steps(plan)[-1] == "ReleaseReplica db"


def test_a_namespace_that_the_policy_leaves_out_keeps_its_pvcs():
    other = b.stateful_set(namespace="other")
    policy = Policy(excluded_namespaces=("shop",))
    plan = fix(DOWN, RULE, "fence", DOWN, DB, replica(), other, replica(0, other), policy=policy)
    assert {e.object.namespace for e in plan.effects if e.change == "claim-deleted"} == {"other"}


@pytest.mark.parametrize("kind", [kinds.POD, kinds.CLAIM, kinds.VOLUME, kinds.STATEFUL_SET, kinds.NODE])
def test_with_a_kind_unread_nothing_is_offered(kind):
    assert not offers(RULE, DOWN, DB, replica(), unread=[kind]).get("node-1")


@pytest.mark.parametrize(("peer_on", "warned"), [("node-2", False), ("node-1", True)])
def test_a_release_warns_unless_a_peer_runs_on_a_node_that_is_up(peer_on, warned):
    waiting = b.member(DB, 0, on="gone", node=None)
    scene = [DOWN, b.node("node-2"), DB, waiting, b.member(DB, 1, node=peer_on)]
    assert bool(fix(waiting[2], "lost-volume", "release", scene).warnings) is warned
