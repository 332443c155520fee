"""A pod may own pods, as a Spark driver does, or a StatefulSet, as a LeaderWorkerSet's leader does."""

import pytest

from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Scale, Tidy
from tests import builders as b
from tests.reconciler.planner.verdicts import fix, plan_for


def owned_by(leader):
    executor = b.pod("executor", owner=leader)
    workers = b.stateful_set("workers", owner=leader)
    worker = b.pod("workers-0", owner=workers)
    shared = b.pod("shared", owner=leader)
    shared["metadata"]["ownerReferences"].append(b.owner_reference(b.pod("other")) | {"controller": False})
    owners = {"shuffle": executor, "data-workers-0": workers, "cache": worker, "stays": shared}
    return [b.node(), executor, workers, worker, shared, [b.stored(n, owner=o) for n, o in owners.items()]]


def names(plan, change):
    return sorted(ref.name for ref in plan.objects(change))


QUARANTINED = ["pv-cache", "pv-data-workers-0", "pv-shuffle"]


@pytest.mark.parametrize(
    ("remedy", "nodes"), [("force-delete", []), ("fence", [b.node("dead", ready=False)])]
)
def test_what_the_garbage_collector_takes_after_a_pod_is_named_and_retained(remedy, nodes):
    leader = b.pod("leader", node="dead", deleted=b.DAY)

    plan = fix(leader, "stuck-pod", remedy, leader, nodes, owned_by(leader))

    assert names(plan, Change.VOLUME_QUARANTINED) == QUARANTINED
    assert names(plan, Change.POD_REMOVED) == ["executor", "leader", "workers-0"]


def test_a_scale_down_retains_it_too():
    owner = b.workload("ReplicaSet", "leaders")
    leader = b.pod("leader", owner=owner, labels={"app": "leaders"})

    plan = plan_for(Scale(b.ref(owner), 0), owner, leader, owned_by(leader))

    assert names(plan, Change.VOLUME_QUARANTINED) == QUARANTINED
    assert names(plan, Change.POD_REMOVED) == ["executor", "leader", "workers-0"]


def test_a_release_names_the_pods_that_follow_the_waiting_one():
    leaders = b.stateful_set("leaders")
    leader, claim, volume = b.member(leaders, 0, node=None, on="gone")

    plan = fix(volume, "lost-volume", "release", leaders, leader, claim, volume, owned_by(leader))

    assert names(plan, Change.POD_REMOVED) == ["executor", "workers-0"]


def test_so_does_an_update_by_eviction():
    web = b.clone_set(updateStrategy={"paused": True}, status={"updateRevision": "web-r2"})
    leader = b.member(web, "a")

    plan = fix(web, "rollout-risk", "keep-claims", web, leader, owned_by(leader[0]))

    assert names(plan, Change.POD_REMOVED) == ["executor", "workers-0"]


@pytest.mark.parametrize("leader", [[], [b.pod("leader", deleted=1)]], ids=["gone", "going"])
def test_no_retain_is_lifted_before_the_garbage_collector_has_got_that_far(leader):
    workers = b.stateful_set("workers", owner=b.pod("leader"))
    worker = b.pod("workers-0", owner=workers)
    claim = b.claim(owner=worker)
    volume = b.retained(claim, released=False)

    with pytest.raises(Refusal, match="stays on Retain"):
        plan_for(Tidy(b.ref(claim), (b.ref(volume),)), b.node(), leader, workers, worker, claim, volume)


def test_owners_in_a_circle_end_the_search():
    first = b.pod("first", node="gone", deleted=b.DAY, owner=b.pod("second"))
    second = b.pod("second", owner=first)
    claim = b.claim(owner=second)

    plan = fix(first, "stuck-pod", "force-delete", first, second, b.node(), claim, b.volume(claim))

    assert names(plan, Change.CLAIM_DELETED) == ["scratch"]


@pytest.mark.parametrize(
    ("remedy", "nodes"), [("force-delete", []), ("fence", [b.node("dead", ready=False)])]
)
@pytest.mark.parametrize(("when_scaled", "retained"), [("Delete", ["pv-data-db-1"]), ("Retain", [])])
def test_a_scale_down_that_waits_for_the_pod_is_retained_for(remedy, nodes, when_scaled, retained):
    database = b.stateful_set(persistentVolumeClaimRetentionPolicy={"whenScaled": when_scaled})
    stuck = b.member(database, 0, node="dead", deleted=b.DAY)

    plan = fix(stuck[0], "stuck-pod", remedy, database, stuck, b.member(database, 1), b.node(), nodes)

    assert names(plan, Change.VOLUME_PROTECTED) == retained
    assert [step.target.name for step in plan.steps[:-1]] == retained


def test_an_owner_need_not_be_the_controller():
    owner = b.workload("ReplicaSet", "leaders")
    leader = b.pod("leader", owner=owner, labels={"app": "leaders"})
    stuck = b.pod("leader", node="dead", deleted=b.DAY)
    owned = list(b.flatten(owned_by(leader)))
    for each in owned:
        for reference in each["metadata"]["ownerReferences"]:
            del reference["controller"]

    for plan in (
        fix(stuck, "stuck-pod", "force-delete", stuck, owned),
        plan_for(Scale(b.ref(owner), 0), owner, leader, owned),
    ):
        assert names(plan, Change.VOLUME_QUARANTINED) == QUARANTINED


@pytest.mark.parametrize(("deleted", "retained"), [(b.DAY, ["pv-shared"]), (None, [])])
def test_a_deleted_claim_is_retained_when_its_other_holders_are_terminating_too(deleted, retained):
    """Two fences approved together would each see the other's pod, and leave the claim to it."""
    first = b.pod("first", node="a", claims=["shared"], deleted=b.DAY)
    second = b.pod("second", node="b", claims=["shared"], deleted=deleted)
    nodes = [b.node("a", ready=False), b.node("b", ready=False, fenced=bool(deleted))]

    plan = fix(first, "stuck-pod", "fence", first, second, nodes, b.stored("shared", deleted=b.DAY))

    assert names(plan, Change.VOLUME_QUARANTINED) == retained


@pytest.mark.parametrize(
    ("fields", "retained"),
    [
        ({"replicas": 1}, [*QUARANTINED, "pv-stays"]),
        ({"status": {"updateRevision": "db-r2"}}, [*QUARANTINED, "pv-stays"]),
        ({"status": {"updateRevision": "db-r2"}, "updateStrategy": {"type": "OnDelete"}}, []),
        ({"status": {"updateRevision": "db-r2"}, "updateStrategy": {"rollingUpdate": {"partition": 2}}}, []),
        ({}, []),
    ],
    ids=["scale-down", "rollout", "on-delete", "partition", "settled"],
)
def test_what_goes_after_the_pods_of_a_stalled_change_is_retained_for(fields, retained):
    database = b.stateful_set(**{"replicas": 2} | fields)
    stuck, leader = b.member(database, 0, node="dead", deleted=b.DAY), b.member(database, 1)

    plan = fix(stuck[0], "stuck-pod", "force-delete", database, stuck, leader, owned_by(leader[0]))

    assert names(plan, Change.VOLUME_PROTECTED) == retained


@pytest.mark.parametrize(
    ("fields", "retained"),
    [
        ({"ttlSecondsAfterFinished": 0}, ["pv-results"]),
        ({"owner": b.manifest("batch/v1", "CronJob", "nightly")}, ["pv-results"]),
        ({}, []),
    ],
    ids=["ttl", "cronjob", "lasting"],
)
def test_a_job_that_ends_with_its_last_pod_and_is_then_removed_is_retained_for(fields, retained):
    job = b.workload("Job", "train", api_version="batch/v1", replicas=None, **fields)
    pod = b.pod(owner=job, node="dead", claims=["results"], deleted=b.DAY)

    plan = fix(pod, "stuck-pod", "force-delete", job, pod, b.node(), b.stored("results", owner=job))

    assert names(plan, Change.VOLUME_PROTECTED) == retained
    assert ("Job train may then end" in plan.summary) == bool(retained)


@pytest.mark.parametrize("pending", [False, True], ids=["no pod yet", "pending pod"])
def test_a_set_that_waits_for_a_deleted_claim_to_go_is_retained_for(pending):
    database = b.stateful_set(persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    claim, volume = b.member_claims(database, 0, deleted=b.DAY)
    backup = b.pod("backup", claims=["data-db-0"], phase="Succeeded")
    scene = [database, claim, volume, backup, b.member(database, 1), b.node()]
    waiting = b.member(database, 0, node=None)[:1] if pending else []

    plan = fix(claim, "stuck-claim", "delete-finished-pods", scene, waiting)

    assert names(plan, Change.VOLUME_PROTECTED) == ["pv-data-db-1"]
