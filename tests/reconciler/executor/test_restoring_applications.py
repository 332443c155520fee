"""A restore puts whole applications back, and no pod starts on a mixture of earlier and new PVs."""

from functools import partial

import pytest

from reconciler import steps
from reconciler.executor import client, reader
from reconciler.model.decode import decode_object
from reconciler.model.restoring import MOVED_FROM_ANNOTATION, REUSE_ANNOTATION, SWAPPED_OUT_ANNOTATION
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.plan import request_for
from tests.lab import manifests as m
from tests.lab.objects import annotations_of, labels_of, name_of, phase_of
from tests.lab.proxy import ALWAYS, before, lose_reply
from tests.lab.starts import Starts
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import (
    Crash,
    Killer,
    MemoryJournal,
    apply,
    propose,
    ref_of,
)
from tests.reconciler.executor.restoring import (
    Application,
    came_back_empty,
    database,
    deleted,
    protect,
    restoring,
    rules_reported,
    shop,
    web,
)
from tests.reconciler.executor.setups import carry_out
from tests.reconciler.executor.states import in_quarantine
from tests.reconciler.executor.test_crashes import accepted_writes

pytestmark = pytest.mark.real

NO_REUSE = {"scaleStrategy": {"disablePVCReuse": True}}


@pytest.mark.parametrize("fields", [{}, NO_REUSE], ids=["reuse on", "reuse off"])
def test_one_plan_brings_a_namespace_back_and_nothing_offers_the_empty_pvs(
    lab, namespace, connection, fields
):
    application = came_back_empty(lab, namespace, connection, shop(namespace, **fields))
    empty, starts = application.volumes().values(), Starts(lab, namespace)
    reuse = decode_object(lab.get("CloneSet", namespace, "web")).reuses_claims
    assert rules_reported(connection, namespace) == {"data-in-quarantine"}

    carry_out(connection, restoring(connection, namespace))

    assert application.is_whole()
    assert len(starts.all()) == 5
    assert starts.mixtures(set(application.earlier.values())) == []
    for name in empty:
        volume = lab.wait(m.volume(name), lambda now: in_quarantine(lab, now))
        assert SWAPPED_OUT_ANNOTATION in annotations_of(volume)
    clone_set = lab.get("CloneSet", namespace, "web")
    assert (decode_object(clone_set).reuses_claims, annotations_of(clone_set).get(REUSE_ANNOTATION)) == (
        reuse,
        None,
    )
    assert rules_reported(connection, namespace) == set()
    with pytest.raises(IndexError):
        restoring(connection, namespace)
    assert lab.destroyed_volumes == []


def until_its_next_write(connection, plan):
    """Run the plan, and kill it for good after one write. A Retain, which each plan writes anew, is free."""
    retains = sum(isinstance(step, steps.RetainVolume) for step in plan.steps)
    killed = []

    def kill(progress, entry):
        past_retains = all(record.state == "done" for record in progress.steps[:retains])
        sent = entry and entry.action == "call" and not entry.call.dry_run and entry.call.status < 300
        # Each plan nudges anew too, and has its own Event.
        if past_retains and sent and "nudged-by" not in str(entry.call.body) and not progress.ending:
            killed.append(entry)
            raise Crash

    return apply(connection, plan, journal=MemoryJournal(after_save=kill), until=lambda _: killed)


@pytest.mark.parametrize("stage", [database, web])
def test_killed_after_each_write_with_every_pod_restarted_it_carries_on_and_never_mixes(
    lab, namespace, connection, monkeypatch, stage
):
    monkeypatch.setattr(client, "WAVE", 1)
    application = came_back_empty(lab, namespace, connection, stage(namespace))
    starts, kills = Starts(lab, namespace), 0

    while not application.is_whole():
        assert kills < 60
        # The controllers are still answering the restarts, so a plan may be refused, or be stale at once.
        plan = eventually(lambda: proposal_or_none(connection, namespace))
        progress = until_its_next_write(connection, plan)
        if progress.state == "applying":
            kills += 1
            assert rules_reported(connection, namespace) <= {"data-in-quarantine"}
            if not application.is_whole():
                application.restart_pods()
                lab.settle()
        if all_finished(lab, application):
            eventually(application.is_whole)

    assert kills >= 20
    assert starts.mixtures(set(application.earlier.values())) == []
    assert lab.destroyed_volumes == []


def proposal_or_none(connection, namespace):
    try:
        return propose(connection, restoring(connection, namespace))
    except Refusal as refusal:
        print(refusal)
        return None


def all_finished(lab, application):
    marks = [annotations_of(lab.get("PersistentVolume", "", name)) for name in application.earlier.values()]
    return all(
        "fleetkeeper.io/restored-by" in each and "fleetkeeper.io/restoring" not in each for each in marks
    )


def cancelled_in(step, connection, namespace):
    """Restore the namespace, and cancel that once the step has written, or has begun if it only waits."""
    plan = propose(connection, restoring(connection, namespace))
    index = [type(each) for each in plan.steps].index(step)

    def cancel(progress, _entry):
        record = progress.steps[index] if progress.steps else None
        if record and (record.accepted or (step is steps.AwaitPods and record.state != "pending")):
            journal.cancel()

    journal = MemoryJournal(after_save=cancel)
    progress = apply(connection, plan, journal=journal)
    assert journal.stop, progress.message
    return progress


@pytest.mark.parametrize(
    ("step", "ending"),
    [
        (steps.RetainVolume, "untouched"),
        (steps.BarClaims, "untouched"),
        (steps.PinClaims, "restored"),
        (steps.AttachClaims, "restored"),
        (steps.SwapOutClaims, "restored"),
        (steps.BindVolumes, "restored"),
        (steps.AwaitInstances, "restored"),
        (steps.AwaitPods, "restored"),
        (steps.FinishRestore, "restored"),
    ],
)
def test_cancelled_in_any_step_it_is_whole_or_not_begun(lab, namespace, connection, step, ending):
    application = came_back_empty(lab, namespace, connection, shop(namespace, **NO_REUSE))
    empty, starts = application.volumes(), Starts(lab, namespace)

    progress = cancelled_in(step, connection, namespace)

    assert progress.state in ("cancelled", "succeeded"), progress.message
    expected = empty if ending == "untouched" else application.earlier
    assert application.volumes() == expected, progress.message
    eventually(lambda: application.mounted() == set(expected.values()))
    assert all(
        each["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"] for each in application.claims()
    )
    assert not decode_object(lab.get("CloneSet", namespace, "web")).reuses_claims
    assert starts.mixtures(set(application.earlier.values())) == []


def test_before_the_workloads_are_applied_again_the_namespace_and_the_pvcs_wait_for_them(
    lab, namespace, connection
):
    name = f"{namespace}-shop"
    made = lab.add_namespace(name, labels={"team": "shop"})
    application = Application(lab, name, shop(name))
    application.apply()
    protect(connection, name)
    application.earlier = application.volumes()
    lab.delete(made)
    lab.wait_gone(made)
    try:
        carry_out(connection, restoring(connection, name))

        assert labels_of(lab.refresh(made))["team"] == "shop"
        assert application.volumes() == application.earlier
        starts = Starts(lab, name)
        application.manifests = [each for each in application.manifests if name_of(each) != "uploads"]
        application.apply()
        # A CloneSet takes no PVC that it does not own, so it needs a second restore.
        assert rules_reported(connection, name) == {"data-in-quarantine"}
        carry_out(connection, restoring(connection, name))

        assert application.is_whole()
        assert starts.mixtures(set(application.earlier.values())) == []
    finally:
        lab.delete(lab.refresh(made))
        lab.wait_gone(made)


def test_a_set_that_is_applied_while_its_pvcs_are_made_starts_on_no_mixture(
    lab, namespace, connection, monkeypatch
):
    monkeypatch.setattr(client, "WAVE", 1)
    application = deleted(lab, namespace, connection, database(namespace))
    starts = Starts(lab, namespace)
    until_its_next_write(connection, propose(connection, restoring(connection, namespace)))
    lab.create(application.manifests[0])
    eventually(
        lambda: (wal := lab.get("PersistentVolumeClaim", namespace, "wal-db-0")) and phase_of(wal) == "Bound"
    )
    eventually(lambda: lab.get("Pod", namespace, "db-0"))

    carry_out(connection, restoring(connection, namespace))

    assert application.is_whole()
    assert [start.pod for start in starts.all()] == ["db-0", "db-1"]
    assert starts.mixtures(set(application.earlier.values())) == []


def test_a_set_that_is_scaled_to_zero_and_healed_during_the_swap_starts_on_no_mixture(
    lab, namespace, proxy, connection
):
    application = came_back_empty(lab, namespace, connection, database(namespace))
    starts = Starts(lab, namespace)

    def scale(replicas):
        return before(lambda: lab.patch(application.manifests[0], {"spec": {"replicas": replicas}}))

    faults = [
        proxy.on("DELETE", "data-db-1", scale(0)),
        proxy.on("PATCH", application.earlier["wal-db-0"], scale(2)),
    ]
    carry_out(connection, restoring(connection, namespace))

    assert [fault.hits for fault in faults] == [1, 1]
    assert application.is_whole()
    assert starts.mixtures(set(application.earlier.values())) == []


def test_many_pvcs_are_written_together_and_once_though_the_worker_dies_and_replies_are_lost(
    lab, namespace, proxy, connection, monkeypatch
):
    monkeypatch.setattr(reader, "MOST_VOLUMES_READ_BY_NAME", 4)
    application = Application(lab, namespace, [m.claim(namespace, f"data{number}") for number in range(30)])
    for stage in (
        application.apply,
        partial(protect, connection, namespace),
        application.delete,
        application.apply,
    ):
        stage()
        eventually(lambda: all(phase_of(claim) == "Bound" for claim in application.claims()))
    plan, since = propose(connection, restoring(connection, namespace)), len(proxy.user.writes())
    lost = proxy.on("PATCH|POST|DELETE", "(pvc-|data)[12]", lose_reply(), times=ALWAYS)
    journal = MemoryJournal(after_save=Killer())
    proxy.requests.clear()

    progress = apply(connection, plan, journal=journal)

    assert (progress.state, application.volumes()) == ("succeeded", application.earlier), progress.message
    assert (lost.hits > 0, lab.destroyed_volumes) == (True, [])
    assert set(accepted_writes(proxy.user, since).values()) == {1}
    assert all(record.wrote and record.state == "done" for record in progress.steps)
    assert not [
        each for each in proxy.requests if each.method == "GET" and "/persistentvolumes/" in each.path
    ]


def test_a_restore_of_the_wrong_deletion_that_was_killed_gives_way_to_the_right_one(
    lab, namespace, connection
):
    application = came_back_empty(lab, namespace, connection, database(namespace))
    real = application.earlier
    protect(connection, namespace)
    application.delete()
    application.apply()
    wrong, application.earlier, starts = application.earlier, real, Starts(lab, namespace)
    first = propose(connection, restoring(connection, namespace))
    binding = [type(step) for step in first.steps].index(steps.BindVolumes)
    assert {ref.name for ref in first.request.volumes} == set(wrong.values())

    def kill(progress, _entry):
        if progress.steps and progress.steps[binding].accepted:
            raise Crash

    journal = MemoryJournal(after_save=kill)
    apply(
        connection, first, journal=journal, until=lambda saved: saved.steps and saved.steps[binding].accepted
    )
    refs = [ref_of(lab.get("PersistentVolume", "", name)) for name in real.values()]
    second = propose(connection, request_for(refs, Restore(refs[0], replace=True)))
    # The first wakes up once the second has barred the PVCs for itself.
    later = MemoryJournal(
        after_save=lambda _, e: e and e.action == "step-ended" and "finalizer" in e.summary and wake()
    )

    def wake():
        journal.after_save, later.after_save = None, None
        assert "Another restore" in apply(connection, first, journal=journal).message

    assert apply(connection, second, journal=later).state == "succeeded"
    assert (journal.progress.state, application.is_whole()) == ("failed", True)
    assert [start.volumes <= set(real.values()) for start in starts.all()] == [True, True]
    assert all(in_quarantine(lab, m.volume(name)) for name in wrong.values())


def test_a_pv_is_restored_into_another_namespace_without_its_operators_labels(lab, namespace, connection):
    labels = {"team": "shop", "elasticsearch.k8s.elastic.co/cluster-name": "logs"}
    application = deleted(lab, namespace, connection, [])
    claim = lab.bound_claim(namespace, "data", labels=labels)
    protect(connection, namespace)
    application.delete()

    with lab.scratch_namespace() as other:
        carry_out(connection, Restore(ref_of(lab.volume_of(claim)), namespace=other))

        moved = lab.get("PersistentVolumeClaim", other, "data")
        assert (phase_of(moved), labels_of(moved)) == ("Bound", {"team": "shop"})
        assert moved["spec"]["volumeName"] == claim["spec"]["volumeName"]
        assert annotations_of(lab.volume_of(moved))[MOVED_FROM_ANNOTATION] == f"{namespace}/data"


def test_the_wait_for_an_operators_pod_outlasts_a_kill(lab, namespace, connection):
    application = came_back_empty(lab, namespace, connection, [m.claim(namespace, "pg-1")])
    owner = {"apiVersion": "db.example.com/v1", "kind": "Cluster", "metadata": {"name": "pg", "uid": "pg"}}
    lab.wait_ready(lab.create(m.pod(namespace, "pg-1", claims=["pg-1"], owner=owner)))

    for note in ("no pod mounts one", "1 PVC bound"):
        plan = propose(connection, restoring(connection, namespace))

        def has_passed(progress, _entry=None, note=note):
            return any(note in record.note and record.state == "done" for record in progress.steps)

        def kill(progress, _entry):
            if has_passed(progress):
                raise Crash

        assert (
            apply(connection, plan, journal=MemoryJournal(after_save=kill), until=has_passed).state
            == "applying"
        )
    progress = apply(connection, propose(connection, restoring(connection, namespace)), hurry=1000)

    assert application.volumes() == application.earlier
    assert (progress.state, "No pod mounts pg-1" in progress.message) == ("stale", True)
