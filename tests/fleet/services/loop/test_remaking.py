"""A restore makes deleted PV objects again, on the real control plane and with the printed role."""

import json

import pytest

from fleet.models import (
    AuditEntry,
    Cluster,
    DeletionReport,
    Finding,
    Loss,
    Plan,
    QuarantinedVolume,
    SavedVolume,
)
from fleet.services.admin import clusters
from fleet.services.approvals import decisions
from fleet.services.core import credentials
from fleet.services.loop import applying, reconcile
from fleet.services.loop.journal import Journal
from fleet.services.plans import named_restores, proposals, restores
from reconciler.executor import replan
from reconciler.model.decode import decode_object
from reconciler.planner.requests.restore.named import Asked
from tests.fleet.services.loop.test_keeping import carried_out, live, proxy, turn  # noqa: F401
from tests.lab import manifests as m
from tests.lab.objects import name_of, phase_of
from tests.lab.proxy import after, before, lose_reply
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import Crash, Killer
from tests.reconciler.executor.restoring import Application

PASSWORD = "password=hunter2"


@pytest.fixture
def deleted(lab, namespace, live):  # noqa: F811
    """A PV that was deleted with its PVC between two reads, which list and do not watch."""
    claim = lab.bound_claim(namespace, "orders")
    volume = lab.patch(lab.volume_of(claim), {"spec": {"mountOptions": [PASSWORD]}})
    turn(live)
    lab.delete(claim)
    lab.wait(volume, lambda each: phase_of(each) == "Released")
    lab.delete(volume)
    lab.wait_gone(volume)
    turn(live)
    return volume


def row_of(namespace):
    return QuarantinedVolume.objects.get(namespace=namespace)


def ended(plan):
    decisions.approve(None, plan, plan.digest, plan.confirmation)
    eventually(lambda: applying.run(plan.pk) or Plan.objects.get(pk=plan.pk).finished)
    return Plan.objects.get(pk=plan.pk)


def test_it_comes_back_on_retain_though_a_reply_is_lost(lab, namespace, live, proxy, deleted):  # noqa: F811
    clusters.update(None, live, policy={"protect": []})
    plan, _ = named_restores.propose(None, live, Asked(namespace))
    assert (
        "The plan recreates 1 deleted PV." in plan.summary and "no other cluster" in plan.detail.warnings[0]
    )
    fault = proxy.on("POST", "/persistentvolumes", lose_reply())
    carried_out(plan)
    assert fault.hits == 1
    turn(live)

    claim = lab.get("PersistentVolumeClaim", namespace, "orders")
    volume = lab.volume_of(claim)
    assert (name_of(volume), phase_of(claim)) == (name_of(deleted), "Bound")
    assert volume["metadata"]["uid"] != deleted["metadata"]["uid"]
    assert volume["spec"].pop("claimRef")["uid"] == claim["metadata"]["uid"]
    original = {key: value for key, value in deleted["spec"].items() if key != "claimRef"}
    assert volume["spec"] == original | {"persistentVolumeReclaimPolicy": "Retain"}
    assert not (QuarantinedVolume.objects.filter(namespace=namespace) or Loss.objects.exists())
    assert not SavedVolume.objects.filter(uid=deleted["metadata"]["uid"])
    assert "hunter2" not in str([*AuditEntry.objects.values(), *Plan.objects.values()])


def test_no_pv_is_made_on_a_disk_that_another_has_taken(lab, namespace, live, proxy, deleted):  # noqa: F811
    assert "hunter2" not in str(list(SavedVolume.objects.values()))
    plan = restores.propose_restore(None, row_of(namespace))
    spec = {key: value for key, value in deleted["spec"].items() if key != "claimRef"}
    rival = m.volume(f"{namespace}-rival") | {"spec": spec | {"persistentVolumeReclaimPolicy": "Retain"}}
    # After the plan's check, and before the step's own.
    proxy.on("GET", f"/persistentvolumes/{name_of(deleted)}", before(lambda: lab.create(rival)))

    plan = ended(plan)
    assert plan.state == "stale" and "names the disk" in plan.message
    assert lab.refresh(deleted) is None


def test_a_restore_that_stops_leaves_it_in_quarantine(lab, namespace, live, proxy, deleted):  # noqa: F811
    row, usurper = row_of(namespace), m.claim(namespace, "orders")
    plan = restores.propose_restore(None, row)
    proxy.on("POST", "/persistentvolumes", after(lambda: lab.create(usurper)))
    assert ended(plan).state == "failed"
    turn(live)

    volume, back = decode_object(lab.get("PersistentVolume", "", name_of(deleted))), row_of(namespace)
    assert (back.pk, back.uid, back.object_deleted_at) == (row.pk, volume.uid, None)
    note = json.loads(volume.metadata.annotations["fleetkeeper.io/quarantine"])
    assert (note["volumeUid"], note["formerPolicy"], volume.quarantined) == (volume.uid, "Retain", True)
    assert DeletionReport.objects.count() == 1


def test_a_set_that_came_back_empty_is_swapped_onto_deleted_and_kept_pvs(lab, namespace, live):  # noqa: F811
    application = Application(
        lab, namespace, [m.statefulset(namespace, "db", 1, claim_templates=("data", "wal"))]
    )
    application.apply()
    turn(live)
    application.delete()
    lab.kubectl("delete", "pv", application.earlier["data-db-0"])
    application.apply()
    turn(live)
    turn(live)

    finding = Finding.objects.get(rule="data-in-quarantine", name="data-db-0")
    plan = proposals.propose_fix(None, finding, "replace")
    decisions.approve(None, plan, plan.digest, plan.confirmation)

    def finished():
        applying.run(plan.pk)
        turn(live)
        plan.refresh_from_db()
        return plan.finished

    eventually(finished)
    assert (plan.state, application.is_whole()) == ("succeeded", True), plan.message
    assert not Loss.objects.exists()


@pytest.mark.slow
def test_a_pv_that_was_torn_from_its_pvc_is_given_back_to_it(lab, namespace, live):  # noqa: F811
    claim = lab.bound_claim(namespace, "orders")
    volume = lab.volume_of(claim)
    turn(live)
    lab.delete(volume)
    lab.patch(volume, {"metadata": {"finalizers": None}})
    lab.wait(claim, lambda each: phase_of(each) == "Lost")
    turn(live)

    carried_out(restores.propose_restore(None, row_of(namespace)))
    assert phase_of(lab.refresh(claim)) == "Bound" and not DeletionReport.objects.exists()


def test_a_cluster_that_is_removed_while_a_manifest_is_fetched_is_no_fault(lab, namespace, live, monkeypatch):  # noqa: F811
    lab.bound_claim(namespace, "orders")
    held = credentials.keys_held
    monkeypatch.setattr(credentials, "keys_held", lambda: clusters.remove(None, live) or held())
    assert reconcile.reconcile(live.pk)
    assert not (Cluster.objects.exists() or SavedVolume.objects.exists())


@pytest.mark.slow
def test_killed_at_every_save_it_is_made_once(lab, namespace, live, proxy, deleted, monkeypatch):  # noqa: F811
    plan = restores.propose_restore(None, row_of(namespace))
    decisions.approve(None, plan, plan.digest, plan.confirmation)
    save, killers = Journal.save, (Killer(), Killer())

    def save_and_die(self, progress, entry=None, steps=None):
        killers[0](progress, entry)
        save(self, progress, entry, steps)
        killers[1](progress, entry)

    def finished():
        try:
            applying.run(plan.pk)
        except Crash:
            Plan.objects.update(lease_until=None, broken_turns=0)
            # A read may come between any two steps, and pass the deleted PV's row to the new one.
            turn(live)
        plan.refresh_from_db()
        return plan.finished

    monkeypatch.setattr(Journal, "save", save_and_die)
    eventually(finished, timeout=180)
    assert plan.state == "succeeded", plan.message
    assert {done for done, _ in killers[0].points} == set(range(len(plan.detail.steps) + 1))
    volume = lab.volume_of(lab.get("PersistentVolumeClaim", namespace, "orders"))
    assert (name_of(volume), phase_of(volume)) == (name_of(deleted), "Bound")
    made = [
        each for each in proxy.user.writes() if (each.verb, each.resource) == ("create", "persistentvolumes")
    ]
    assert [each.status for each in made] == [201] and not Loss.objects.exists()


@pytest.mark.parametrize("when", ["since the last read", "after the plan's check"])
def test_no_purge_wipes_the_directory_of_a_pv_that_was_deleted(lab, namespace, live, proxy, when):  # noqa: F811
    def on_nfs(name, path):
        volume = m.volume(f"{namespace}-{name}")
        source = {"nfs": {"server": "127.0.0.1", "path": f"/{namespace}/{path}"}, "storageClassName": name}
        kept = {key: volume["spec"][key] for key in ("capacity", "accessModes")}
        lab.create(volume | {"spec": kept | source | {"persistentVolumeReclaimPolicy": "Delete"}})
        claim = lab.bound_claim(namespace, name, storage_class=name)
        turn(live)
        lab.delete(claim)
        return lab.wait(volume, lambda each: phase_of(each) == "Released")

    outer = on_nfs("outer", "db")
    turn(live)
    plan = proposals.propose_purge(None, row_of(namespace))
    inner = on_nfs("inner", "db/wal")
    lab.delete(inner)
    lab.wait_gone(inner)
    with pytest.MonkeyPatch.context() as patch:
        if when == "after the plan's check":
            turn(live)
            # Leaves the step's own guard alone to stop it.
            patch.setattr(replan, "make_plan", lambda *_: plan.detail)
        plan = ended(plan)
    assert plan.state == "stale" and "same disk or directory" in plan.message, plan.message
    assert decode_object(lab.refresh(outer)).quarantined
