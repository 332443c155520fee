"""What a restore that was stopped, or has ended, means for the next one and for the PVs' Retain."""

import pytest

from reconciler import steps as s
from reconciler.model.policy import Policy
from reconciler.planner.plan import Refusal
from reconciler.planner.requests.restore.named import Asked, request_named
from reconciler.planner.requests.restore.plan import narrow
from tests import builders as b
from tests.reconciler.planner.test_restoring import (
    DB,
    HOUR,
    MARKED,
    NEW,
    SHOP,
    SWAPPED_OUT,
    TWO,
    barred_for,
    chosen,
    earlier,
    earlier_db,
    earlier_web,
    names,
    refusal,
    reserved,
    restore,
    restored,
    running,
    step,
)
from tests.reconciler.planner.verdicts import offers

APP = b.workload("Deployment", "app", claims=list(TWO))
DONE = {"fleetkeeper.io/restored-by": "9", "fleetkeeper.io/restored-from": b.ago(HOUR)}


def test_a_stopped_restore_whose_pvs_were_swapped_out_is_not_carried_on():
    wrong = earlier_db(generation="wrong", since=200, annotations=MARKED | SWAPPED_OUT)
    assert chosen(DB, [restored(f"{each}-db-{n}") for each in TWO for n in (0, 1)], wrong) == []


@pytest.mark.parametrize("generation", ["a-wrong", "z-wrong"])
def test_the_restore_that_swapped_them_out_is(generation):
    wrong = [earlier(n, generation=generation, since=200, annotations=MARKED | SWAPPED_OUT) for n in TWO]
    assert chosen(APP, wrong, [reserved(earlier(name)) for name in TWO]) == ["old-data", "old-wal"]


@pytest.mark.parametrize("apart", [60, 20 * b.DAY])
def test_two_unfinished_restores_do_not_share_a_pod(apart):
    def barred(name, volume):
        marks = {"fleetkeeper.io/gives-way-to": volume}
        return b.stored(name, deleted=1, finalizers=["fleetkeeper.io/restore"], annotations=marks, **NEW)

    data, older = reserved(earlier("data")), [earlier(n, generation="older", since=HOUR + apart) for n in TWO]
    world = [APP, older, barred("data", "old-data"), barred("wal", "older-wal")]

    assert set(refusal([data], world).codes) == {"would-mix"}


@pytest.mark.parametrize("marks", [SWAPPED_OUT, {}])
def test_the_rest_of_a_restore_takes_no_quarantined_pv_for_a_name_that_it_has_finished(marks):
    wal, empty = (
        restored("wal-db-0", finished=False),
        earlier("data-db-0", generation="empty", annotations=marks),
    )

    plan = restore([wal[1]], DB, wal[0], restored("data-db-0"), empty)

    assert [each.volume.name for each in step(plan, s.BindVolumes).restorations] == ["old-wal-db-0"]


def test_a_stopped_restore_brings_no_long_lost_pv_into_another_applications_restore():
    claim, cache = b.claim("data-db-0", age=20 * b.DAY), earlier("cache", since=60)
    data, wal = (
        b.retained(claim, released=False, annotations=MARKED),
        earlier("wal-db-0", since=19 * b.DAY, annotations=MARKED),
    )
    snapshot = b.snapshot(b.node(), SHOP, DB, claim, data, wal, b.stored("wal-db-0", age=19 * b.DAY), cache)

    kept, _ = narrow(snapshot, Policy(), request_named(snapshot, Asked("shop")))

    assert {"old-cache", "old-wal-db-0"} & {ref.name for ref in kept.volumes} == {"old-cache"}


def test_a_stopped_restore_does_not_outrank_a_later_deletion():
    stale = earlier_db(since=20 * b.DAY, annotations=MARKED)
    real = earlier_db(generation="real", since=120, age=19 * b.DAY)
    assert chosen(running(DB, 0, 1), stale, real) == names(real)


@pytest.mark.parametrize("deletion", ["", "old-data-db-2"])
def test_nor_does_it_leave_out_a_replica_that_was_added_since(deletion):
    volumes = earlier_db(since=120, annotations=MARKED) + [earlier(f"{n}-db-2", since=120) for n in TWO]
    db = b.stateful_set(replicas=3, templates=TWO, **NEW)
    assert chosen(running(db, 0, 1, 2), volumes, deletion=deletion) == names(volumes)


def test_a_pvc_that_is_lost_beside_an_unfinished_one_is_no_mixture():
    data, wal = restored("data-db-0", finished=False), earlier("wal-db-0", since=120, annotations=MARKED)
    assert len(step(restore([wal], DB, data), s.BindVolumes).restorations) == 2


def test_one_pods_pvs_of_two_deletions_are_refused_before_its_set_is_applied():
    volumes = [earlier("data-db-0"), earlier("wal-db-0", since=20 * b.DAY)]
    assert set(refusal(volumes).codes) == {"would-mix"}


def test_bare_pvcs_with_no_workload_are_not_chosen_from_two_generations():
    first = [earlier(name, since=1800) for name in TWO]
    assert chosen(first, earlier("data", generation="empty", since=600, age=1200)) == ["empty-data"]


def test_bare_pvcs_of_two_deletions_that_a_person_chose_get_a_warning():
    plan = restore([earlier("data"), earlier("wal", since=20 * b.DAY)])
    assert ["2 deletions" in text for text in plan.warnings] == [True]


@pytest.mark.parametrize("older_by", [600, 20 * b.DAY])
@pytest.mark.parametrize(
    ("marks", "said"), [(DONE, "Nothing is left"), (DONE | MARKED, "Continue that restore")]
)
@pytest.mark.parametrize(
    ("there", "asked"),
    [
        (("uploads", "copy"), Asked("shop", to_namespace="copy")),
        (("copy", "shop"), Asked("shop", "PersistentVolumeClaim", "uploads", claim_name="copy")),
    ],
)
def test_a_restore_to_another_place_does_not_go_on_to_an_older_deletion(there, asked, marks, said, older_by):
    claim = b.claim(there[0], namespace=there[1], uid="moved", volumeName="old-uploads", age=30)
    moved = b.volume(claim, annotations=marks | {"fleetkeeper.io/moved-from": "shop/uploads"})
    older = earlier("uploads", generation="older", since=HOUR + older_by)

    with pytest.raises(Refusal, match=said):
        request_named(b.snapshot(SHOP, claim, moved, older), asked)


def test_a_pv_that_was_bound_after_its_restore_was_killed_returns_to_quarantine():
    volume = earlier("data-db-0", annotations=MARKED)
    volume["spec"]["claimRef"]["uid"] = "made-by-the-set"
    assert chosen(running(DB, 0, 1), volume) == ["old-data-db-0"]


@pytest.mark.parametrize("given", range(5))
def test_a_deletion_that_is_named_by_another_applications_pv_is_carried_on(given):
    volumes = [reserved(each) if index < given else each for index, each in enumerate(earlier_db())]
    world = [DB, barred_for("old"), volumes, earlier("cache")]
    assert chosen(world, subject=("StatefulSet", "db"), deletion="old-cache") == names(volumes)


@pytest.mark.parametrize("stage", ["barred", "bound"])
def test_carried_on_it_still_waits_for_the_operators_pod(stage):
    mark = {"fleetkeeper.io/awaits-pod": "true"}
    if stage == "bound":
        present, volume = restored("pg-1", finished=False)
        volume["metadata"]["annotations"] |= mark
    else:
        volume = earlier("pg-1")
        present = b.stored("pg-1", deleted=1, finalizers=["fleetkeeper.io/restore"], annotations=mark, **NEW)

    assert step(restore([volume], present), s.AwaitPods).mounted_before == ("pg-1",)
    assert list(offers("data-in-quarantine", b.node(), present, volume)) == ["pg-1"]


def test_killed_between_the_deletions_of_parked_pvcs_it_takes_both():
    labels = {"apps.kruise.io/cloneset-instance-id": "a"}
    parked = b.claim("wal-web-a", labels=labels, age=300)
    world = [running(b.clone_set(templates=TWO, **NEW), "x"), parked]

    plan = restore(
        [earlier("data-web-a", labels=labels, since=5, annotations=DONE)],
        world,
        b.retained(parked, released=False, annotations=DONE),
    )

    assert sorted(ref.name for ref in step(plan, s.AttachClaims).claims) == ["data-web-a", "wal-web-a"]


@pytest.mark.parametrize(
    ("labels", "marks", "offered"),
    [
        ({}, DONE, True),
        ({}, DONE | MARKED, False),
        ({"elasticsearch.k8s.elastic.co/cluster-name": "logs"}, DONE, False),
        ({"app.kubernetes.io/instance": "shop"}, DONE, False),
        ({"app.kubernetes.io/instance": "shop"}, {}, True),
    ],
)
def test_nothing_offers_to_lift_a_retain_that_a_restore_relies_on(labels, marks, offered):
    claim = b.claim("logs", labels=labels, **NEW)
    volume = b.retained(claim, released=False, annotations=marks)
    assert bool(offers("retained-volume", b.node(), SHOP, claim, volume)) == offered


def test_the_empty_pvs_that_a_clone_sets_restart_left_are_not_taken_for_its_data():
    web, lost = b.clone_set(templates=TWO, age=600), earlier_web("a", since=900)
    restarted = earlier_web("x", generation="empty", since=30, age=590)

    assert chosen(running(web, "y", age=20), lost, restarted) == names(lost)
    assert chosen(running(web, "y", age=20), restarted) == names(restarted)


def test_a_barred_pvc_that_has_passed_from_its_clone_set_to_a_pod_is_let_go():
    web = b.clone_set(templates=TWO, **NEW)
    marks = {"labels": {"apps.kruise.io/cloneset-instance-id": "x"}, "finalizers": ["fleetkeeper.io/restore"]}
    barred = b.stored("data-web-x", deleted=1, **marks, **NEW)

    plan = restore(earlier_web("a"), running(web, "y"), barred)

    assert "data-web-x" in [each.claim.name for each in step(plan, s.SwapOutClaims).outgoing]


def recreated_a_day_ago(*, reuse_off):
    web = b.clone_set(templates=TWO, age=b.DAY)
    web["spec"]["scaleStrategy"] = {"disablePVCReuse": reuse_off}
    return running(web, "y", age=20)


LOST = earlier_web("a", since=b.DAY + 60)
LATER = earlier_web("x", generation="empty", since=30, age=b.DAY - 10)


@pytest.mark.parametrize("reuse_off", [True, False])
def test_the_hour_of_empty_restarts_counts_from_when_the_set_came_back(reuse_off):
    lost = earlier_web("a", since=2 * b.DAY, age=3 * b.DAY)
    restarted = earlier_web("x", generation="empty", since=b.DAY - 60, age=b.DAY - 10)
    assert chosen(recreated_a_day_ago(reuse_off=reuse_off), lost, restarted) == names(lost)


@pytest.mark.parametrize("reuse_off", [True, False])
def test_after_that_hour_a_person_says_which_of_the_two_is_the_data(reuse_off):
    world = [recreated_a_day_ago(reuse_off=reuse_off), LOST, LATER]
    with pytest.raises(Refusal) as refused:
        chosen(world)

    assert refused.value.codes[0] == "deletion-unclear"
    for volumes in (LOST, LATER):
        (name,) = (each for each in names(volumes) if f"--deletion {each}`" in str(refused.value))
        assert chosen(world, deletion=name) == names(volumes)


def test_that_doubt_does_not_hold_up_another_applications_later_deletion():
    restarted = earlier_web("x", generation="empty", since=3 * HOUR, age=b.DAY - 10)
    world = [recreated_a_day_ago(reuse_off=True), LOST, restarted, earlier("cache", since=30)]
    assert chosen(world) == ["old-cache"]
