"""Which PVs a restore chooses, what it refuses, and what it leaves on Retain."""

import json
from pathlib import Path

import pytest

from reconciler import steps as s
from reconciler.model.policy import Policy
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.choice import Subject, choose
from reconciler.planner.requests.restore.earlier import cause_of
from reconciler.planner.requests.restore.plan import applications_in, narrow, request_for
from reconciler.planner.requests.restore.pods import lacks_ready_pod
from tests import builders as b
from tests.reconciler.planner.verdicts import offers, plan_for

HOUR = 3600
TWO = ("data", "wal")
NEW = {"age": 60}
SHOP = b.manifest("v1", "Namespace", "shop", namespace="")
DB = b.stateful_set(replicas=2, templates=TWO, **NEW)
SWAPPED_OUT = {"fleetkeeper.io/swapped-out-by": "7"}


def earlier(name, *, generation="old", since=HOUR, labels=None, **volume):
    claim = b.claim(name, uid=f"{generation}-{name}", volumeName=f"{generation}-{name}", labels=labels)
    return b.retained(claim, since=since, **volume)


def earlier_db(**options):
    return [earlier(f"{template}-db-{ordinal}", **options) for template in TWO for ordinal in (0, 1)]


def earlier_web(*ids, **options):
    return [
        earlier(f"{template}-web-{each}", labels={"apps.kruise.io/cloneset-instance-id": each}, **options)
        for each in ids
        for template in TWO
    ]


def running(owner, *suffixes, age=60):
    return [
        owner,
        *([b.member(owner, each, age=age)[0], b.member_claims(owner, each, age=age)] for each in suffixes),
    ]


def request(volumes, **options):
    return request_for(map(b.ref, volumes), Restore(b.ref(volumes[0]), **{"replace": True} | options))


def restore(volumes, *world, **options):
    return plan_for(request(volumes, **options), b.node(), SHOP, volumes, world)


def refusal(volumes, *world, **options):
    with pytest.raises(Refusal) as refused:
        restore(volumes, *world, **options)
    return refused.value


def chosen(*world, subject=(), deletion=""):
    applications = applications_in(b.snapshot(b.node(), world), "shop")
    return sorted(each.volume.name for each in choose(applications, Subject(*subject), deletion))


def names(volumes):
    return sorted(each["metadata"]["name"] for each in volumes)


def named(plan, change):
    return sorted(ref.name for ref in plan.objects(change))


def step(plan, kind):
    return next((each for each in plan.steps if isinstance(each, kind)), None)


def test_pvs_released_together_are_one_deletion_with_its_cause():
    world = [earlier_db(), earlier("uploads", since=HOUR - 100), earlier("scratch", since=b.DAY)]
    snapshot = b.snapshot(b.manifest("v1", "Namespace", "shop", namespace="", **NEW), world)

    latest, older = applications_in(snapshot, "shop").deletions

    assert (len(latest.volumes), list(older.volumes)) == (5, ["scratch"])
    assert cause_of(snapshot, latest) == "Namespace shop was deleted."


def test_an_application_that_is_deleted_twice_in_a_minute_gives_two_deletions():
    first, second = earlier_web("a"), earlier_web("b", since=HOUR - 60, age=HOUR - 10)

    assert chosen(first, second) == names(second)
    assert chosen(first, second, deletion="old-wal-web-a") == names(first)


def test_a_second_deletion_has_the_pvs_that_were_made_for_it_though_their_names_are_new():
    later = {"generation": "second", "age": HOUR - 10}
    second = [earlier("cache", since=HOUR - 60, **later), earlier("uploads", since=HOUR - 61, **later)]

    assert chosen(earlier("uploads"), second) == names(second)


def test_a_swapped_out_pv_is_chosen_only_by_name_and_is_no_finding():
    empty = earlier_db(generation="empty", since=10, annotations=SWAPPED_OUT)

    assert chosen(running(DB, 0, 1), empty) == []
    assert offers("data-in-quarantine", b.node(), running(DB, 0, 1), empty) == {}
    assert chosen(running(DB, 0, 1), empty, deletion="empty-wal-db-0") == names(empty)
    plan = restore(empty, running(DB, 0, 1))
    assert ("earlier" in plan.summary, "undoes that restore" in plan.warnings[0]) == (False, True)


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (("StatefulSet", "db"), names(earlier_db())),
        (("PersistentVolumeClaim", "uploads"), ["old-uploads"]),
        (("CloneSet", "other"), []),
    ],
)
def test_a_subject_is_found_whether_or_not_it_has_been_applied_again(applied, subject, expected):
    world = [earlier_db(), earlier("uploads"), running(DB, 0, 1) * applied]
    assert chosen(world, subject=subject) == expected


MARKED = {"fleetkeeper.io/restoring": "9", "fleetkeeper.io/restored-by": "9"}
EMPTY = {"generation": "empty", "since": 600, "age": 1200}


def reserved(volume):
    del volume["spec"]["claimRef"]["uid"]
    volume["metadata"]["annotations"] |= MARKED | {"fleetkeeper.io/restored-from": b.ago(HOUR)}
    return volume | {"status": {"phase": "Available"}}


def barred_for(generation):
    """Return the PVCs of the set, as a restore of those PVs leaves them once its pods have stopped."""
    return [
        b.stored(
            name,
            deleted=1,
            finalizers=["fleetkeeper.io/restore"],
            annotations={"fleetkeeper.io/gives-way-to": f"{generation}-{name}"},
            **NEW,
        )
        for name in (f"{template}-db-{ordinal}" for template in TWO for ordinal in (0, 1))
    ]


def restored(name, *, since=HOUR, finished=True):
    claim = b.claim(name, uid=f"restored-{name}", volumeName=f"old-{name}", age=300)
    marks = MARKED | {"fleetkeeper.io/restored-from": b.ago(since)}
    marks = {key: value for key, value in marks.items() if not (finished and key.endswith("/restoring"))}
    return [claim, b.retained(claim, released=False, annotations=marks)]


@pytest.mark.parametrize("deletion", ["", "old-data-db-0"])
@pytest.mark.parametrize("given", range(5))
def test_a_restore_of_an_older_deletion_is_carried_on_with_that_deletions_pvs(given, deletion):
    volumes = [reserved(each) if index < given else each for index, each in enumerate(earlier_db())]
    world = [DB, barred_for("old"), earlier_db(**EMPTY)]

    assert chosen(volumes, world, deletion=deletion) == names(volumes)
    assert len(step(restore(volumes[:1], volumes[1:], world), s.BindVolumes).restorations) == 2


def test_changing_to_another_deletion_ends_the_first_restores_reservations():
    empty = [reserved(each) for each in earlier_db(**EMPTY)]

    plan = restore(earlier_db(), DB, barred_for("empty"), empty)

    ended = [ref.name for each in step(plan, s.BindVolumes).restorations for ref in each.unreserves]
    assert sorted(ended) == names(empty)


def test_a_pvc_that_is_lost_again_before_the_restore_has_finished_is_restored_again():
    world = [DB, restored("data-db-0", finished=False), b.stored("wal-db-0", **NEW)]

    assert chosen(world, earlier("wal-db-0", since=120, annotations=MARKED)) == [
        "old-data-db-0",
        "old-wal-db-0",
    ]
    with pytest.raises(Refusal, match="together with wal-db-0"):
        plan_for(Restore(b.ref(world[1][1]), replace=True), b.node(), world)


def test_an_unfinished_restore_does_not_hide_another_applications_deletion():
    unfinished = restored("uploads", since=20 * b.DAY, finished=False)
    assert chosen(unfinished, earlier_db()) == sorted(["old-uploads", *names(earlier_db())])


@pytest.mark.parametrize(
    "wal",
    [earlier("wal-db-0", since=20 * b.DAY), restored("wal-db-0", since=20 * b.DAY)],
    ids=["kept", "restored"],
)
def test_a_pv_of_another_time_is_no_sibling(wal):
    assert set(refusal([earlier("data-db-0")], DB, wal).codes) == {"would-mix"}


def test_run_again_it_does_not_go_on_to_an_older_deletion():
    on_purpose = [earlier("uploads", since=6 * b.DAY), b.stored("uploads", age=6 * b.DAY - 60)]

    assert chosen(restored("data-db-0"), on_purpose) == []
    assert chosen(restored("data-db-0"), on_purpose, subject=("PersistentVolumeClaim", "uploads")) == [
        "old-uploads"
    ]


def test_replicas_that_went_minutes_apart_and_a_later_scratch_pvc_are_one_incident():
    volumes = [
        earlier(f"{each}-db-{ordinal}", since=HOUR + 400 * ordinal) for each in TWO for ordinal in (0, 1)
    ]
    scratch = earlier("scratch", since=HOUR - 600, age=HOUR - 500)

    assert chosen(running(DB, 0, 1), volumes, scratch) == names([*volumes, scratch])


def test_a_clone_set_that_lacks_a_pod_is_not_running_on_its_restored_pvcs():
    web = b.clone_set(templates=TWO)
    applications = applications_in(b.snapshot(web, b.member(web, "a", deleted=1)), "shop")
    assert lacks_ready_pod(applications, "data-web-a")


def test_an_operators_resource_stands_for_all_its_sets():
    cluster = b.manifest("db.example.com/v1", "Cluster", "orders")
    sets = [b.stateful_set(name, owner=cluster) for name in ("hot", "cold")]
    volumes = [earlier("data-hot-0"), earlier("data-cold-0")]

    assert chosen(cluster, sets, volumes, earlier("uploads"), subject=("cluster", "orders")) == names(volumes)
    assert "the operator of Cluster orders may delete" in restore(volumes, cluster, sets).summary


def test_two_pvs_of_one_name_never_go_into_one_plan():
    both = [earlier("uploads"), earlier("uploads", generation="empty", since=10, annotations=SWAPPED_OUT)]

    assert refusal(both).codes[0] == "name-taken"
    kept, refused = narrow(b.snapshot(SHOP, both), Policy(), request(both))
    assert ([ref.name for ref in kept.volumes], list(refused)) == (["old-uploads"], ["empty-uploads"])


@pytest.mark.parametrize("applied", [True, False])
def test_one_pvc_brings_the_rest_of_its_pod_and_no_other_replica(applied):
    first, *others = earlier_db()

    plan = restore([first], others, running(DB, 0, 1) * applied)

    assert named(plan, Change.CLAIM_RESTORED) == ["data-db-0", "wal-db-0"]
    assert named(plan, Change.POD_REPLACED) == ["db-0"] * applied
    assert ["db-1" in text for text in plan.warnings] == [True] * applied


@pytest.mark.parametrize("world", [running(DB, 0), [DB]], ids=["created empty", "about to be"])
def test_a_pod_with_a_pvc_that_has_no_earlier_pv_is_refused_unless_that_is_allowed(world):
    data = [earlier("data-db-0")]

    assert set(refusal(data, world).codes) == {"would-mix"}
    assert "together with wal-db-0" in restore(data, world, allow_mixture=True).warnings[0]


def test_a_pvc_that_was_never_deleted_is_no_mixture():
    pod, data, data_volume, wal, wal_volume = b.member(DB, 0)

    plan = restore([earlier("data-db-0")], DB, pod, b.claim("data-db-0", **NEW), data_volume, wal, wal_volume)

    assert named(plan, Change.CLAIM_DELETED) == [data["metadata"]["name"]]


def test_one_pods_pvs_are_not_taken_from_two_deletions():
    first, second = earlier_db(), earlier_db(generation="second", since=600, age=1800)
    assert "another deletion" in str(refusal([first[0], second[2]], first[1:], second[:2], second[3], DB))


@pytest.mark.parametrize(
    ("node", "state"),
    [
        ([], "gone"),
        ([b.node("node-2", ready=False, fenced=True)], "fenced"),
        ([b.node("node-2", ready=False)], "down"),
    ],
)
def test_one_unusable_node_refuses_its_whole_application_and_no_other(node, state):
    volumes = [*earlier_db()[:3], earlier("wal-db-1", on="node-2"), earlier("uploads")]
    snapshot = b.snapshot(b.node(), SHOP, node, volumes, running(DB, 0, 1))

    kept, refused = narrow(snapshot, Policy(), request(volumes))

    assert ([ref.name for ref in kept.volumes], sorted(refused)) == (["old-uploads"], names(volumes[:4]))
    assert refused["old-data-db-0"].codes == ("node-unusable",)
    assert state in str(refused["old-data-db-0"])


@pytest.mark.parametrize("allowed", [1, 2])
def test_a_budget_must_allow_all_the_pods_to_stop_together(allowed):
    budget = b.manifest(
        "policy/v1",
        "PodDisruptionBudget",
        "db",
        selector={"matchLabels": {"app": "db"}},
        status={"disruptionsAllowed": allowed},
    )
    if allowed == 1:
        assert refusal(earlier_db(), running(DB, 0, 1), budget).codes == ("disruption-budget",)
    else:
        assert named(restore(earlier_db(), running(DB, 0, 1), budget), Change.POD_REPLACED) == [
            "db-0",
            "db-1",
        ]


@pytest.mark.parametrize(
    ("version", "scaling", "patch"),
    [
        ("v1alpha1", {}, None),
        ("v1alpha1", {"disablePVCReuse": True}, '"disablePVCReuse": false'),
        ("v1beta1", {}, '"enablePVCReuse": true'),
        ("v1beta1", {"enablePVCReuse": True}, None),
    ],
)
def test_a_clone_set_takes_its_earlier_ids_with_reuse_on_for_that_time(version, scaling, patch):
    web = b.clone_set(version=version, replicas=2, templates=TWO, scaleStrategy=scaling, **NEW)

    plan = restore(earlier_web("a", "b"), running(web, "x", "y"))

    assert named(plan, Change.POD_REPLACED) == ["web-x", "web-y"]
    assert step(plan, s.AwaitInstances).takeover.earlier_ids == ("a", "b")
    assert step(plan, s.AwaitInstances).turns_reuse_off == bool(patch)
    assert (patch or "ownerReferences") in step(plan, s.AttachClaims).commands()[0]
    assert len(step(plan, s.FinishRestore).retained) == 4


def test_reuse_that_git_keeps_off_is_left_to_git():
    web = b.clone_set(templates=TWO, scaleStrategy={"disablePVCReuse": True}, **NEW)
    fields = {"f:spec": {"f:scaleStrategy": {"f:disablePVCReuse": {}}}}
    web["metadata"]["managedFields"] = [{"manager": "argocd-controller", "fieldsV1": fields}]

    assert "Commit `spec.scaleStrategy.disablePVCReuse: false`" in str(
        refusal(earlier_web("a"), running(web, "x"))
    )


def test_after_a_scale_down_only_the_pods_made_since_give_way():
    web = b.clone_set(replicas=2, templates=TWO)
    survivor = running(web, "kept", age=30 * b.DAY)

    plan = restore(earlier_web("a", "b"), survivor, running(web, "x")[1:])

    assert named(plan, Change.POD_REPLACED) == ["web-x"]
    assert [ref.name for ref in step(plan, s.AttachClaims).claims] == ["data-web-b", "wal-web-b"]


def test_without_replace_a_clone_set_is_left_alone():
    plan = restore(earlier_web("a"), running(b.clone_set(templates=TWO, **NEW), "x"), replace=False)
    assert [type(each) for each in plan.steps] == [s.PinClaims, s.BindVolumes, s.FinishRestore]


def test_a_spare_pvc_that_the_next_pod_might_take_instead_is_refused():
    web = b.clone_set(templates=TWO, **NEW)
    assert "data-web-spare" in str(
        refusal(earlier_web("a"), running(web, "x"), b.member_claims(web, "spare"))
    )


def test_an_operators_pod_is_evicted_and_its_pvc_keeps_its_owner():
    cluster = b.manifest("postgresql.cnpg.io/v1", "Cluster", "pg")
    world = [cluster, b.pod("pg-1", claims=["pg-1"], owner=cluster), b.stored("pg-1", owner=cluster, **NEW)]

    plan = restore([earlier("pg-1")], world)

    assert [owner.name for owner in step(plan, s.BindVolumes).restorations[0].owners] == ["pg"]
    assert step(plan, s.AwaitPods).mounted_before == ("pg-1",)


@pytest.mark.parametrize("name", ["", "rescued"])
def test_an_operator_cannot_take_the_data_with_a_pvc_that_it_does_not_expect(name):
    items = json.loads((Path(__file__).parents[2] / "cases/plans/eck-restore.json").read_text())["items"]

    plan = plan_for(Restore(b.ref(items[-1]), name), items)

    finish = step(plan, s.FinishRestore)
    if name:
        assert set(finish.restorations[0].drops) == set(items[-3]["metadata"]["labels"])
    else:
        assert finish.retained == ("pv-old",)


def test_a_missing_namespace_is_made_and_one_that_is_going_is_waited_for():
    volume, blog = earlier("uploads"), b.manifest("v1", "Namespace", "blog", namespace="")

    assert isinstance(plan_for(request([volume]), volume, blog).steps[0], s.MakeNamespace)
    with pytest.raises(Refusal, match="is being deleted"):
        plan_for(request([volume]), volume, b.manifest("v1", "Namespace", "shop", namespace="", deleted=5))
    with pytest.raises(Refusal, match="no namespace wiki"):
        plan_for(request([volume], namespace="wiki"), volume, blog)
