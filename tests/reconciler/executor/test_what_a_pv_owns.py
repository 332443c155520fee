"""The garbage collector must take nothing with a PV that a plan ends, whatever kinds lie between."""

import pytest

from reconciler.planner.request import Purge
from reconciler.steps import RetainVolume
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of, phase_of
from tests.lab.proxy import lose_reply
from tests.lab.waiting import eventually
from tests.reconciler.executor import scenes, setups
from tests.reconciler.executor.harness import Killer, MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.test_destroying_volumes import with_in_tree_finalizer


def purged(lab, namespace, connection):
    scene = scenes.purge(lab, namespace, connection)
    return lab.get("PersistentVolume", "", scene.given_up[0]), scene.request


def purged_by_kubernetes(lab, namespace, connection):
    """The real controller-manager wipes a directory under /tmp, and deletes the PV."""
    volume = m.volume(
        f"{namespace}-host",
        claimRef={"namespace": namespace, "name": "gone", "uid": "of-a-deleted-claim"},
        annotations={"pv.kubernetes.io/provisioned-by": "kubernetes.io/host-path"},
        policy="Retain",
        hostPath={"path": f"/tmp/fleetkeeper-absent-{namespace}"},
    )
    del volume["spec"]["csi"]
    volume = lab.wait(lab.create(volume), lambda now: phase_of(now) == "Released")
    setups.carry_out(connection, fix(volume, "released-volume", "quarantine"))
    return volume, Purge(ref_of(volume))


def lost(lab, namespace, connection):
    volume = lab.create(m.volume(f"{namespace}-spare", hostname="long-gone"))
    lab.wait(volume, lambda now: phase_of(now) == "Available")
    return volume, fix(volume, "lost-volume", "delete")


def lost_and_deleted(lab, namespace, connection):
    """Only its provisioner's finalizer holds it."""
    volume = with_in_tree_finalizer(lab, namespace)
    lab.delete(volume)
    lab.wait(volume, lambda now: now["metadata"]["finalizers"] == ["kubernetes.io/pv-controller"])
    return volume, fix(volume, "lost-volume", "delete")


@pytest.mark.parametrize(
    ("stage", "trouble"),
    [
        (purged, "none"),
        (purged_by_kubernetes, "none"),
        (lost, "none"),
        (lost_and_deleted, "killed"),
        (lost_and_deleted, "reply lost"),
    ],
)
def test_a_pvc_below_a_kind_that_is_not_read_stays(lab, namespace, proxy, connection, stage, trouble):
    volume, request = stage(lab, namespace, connection)
    metadata = {"namespace": namespace, "name": "between", "ownerReferences": [m.owner_reference(volume)]}
    between = lab.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    claim = lab.bound_claim(namespace, "live", owner=between)
    journal = MemoryJournal(Killer(), Killer()) if trouble == "killed" else MemoryJournal()
    if trouble == "reply lost":
        proxy.on("DELETE", "/persistentvolumes/", lose_reply())

    progress = apply(connection, propose(connection, request), journal=journal)
    lab.wait_gone(volume)
    eventually(lambda: not (lab.refresh(between) or {}).get("metadata", {}).get("ownerReferences"))

    assert progress.state == "succeeded", progress.message
    assert lab.refresh(between) and not is_deleted(lab.refresh(claim))


@pytest.fixture
def twins(lab, namespace, connection):
    earlier = lab.get("PersistentVolume", "", scenes.purge(lab, namespace, connection).given_up[0])
    held = {"namespace": namespace, "name": "copy", "uid": "of-a-deleted-claim"}
    later = m.volume(f"twin-{namespace}", csi=earlier["spec"]["csi"], policy="Retain", claimRef=held)
    later = lab.wait(lab.create(later), lambda now: phase_of(now) == "Released")
    setups.carry_out(connection, fix(later, "released-volume", "quarantine"))
    return earlier, later


def test_the_earlier_of_two_pvs_on_one_disk_stays_if_the_later_has_just_gone(lab, connection, twins):
    earlier, later = twins

    def remove_the_later(_, entry):
        if entry and entry.action == "checked":
            lab.delete(later)
            lab.wait_gone(later)

    journal = MemoryJournal(after_save=remove_the_later)
    progress = apply(connection, propose(connection, Purge(ref_of(earlier))), journal=journal)
    assert (progress.state, lab.destroyed_volumes) == ("stale", [])
    assert not is_deleted(lab.refresh(earlier))


@pytest.mark.parametrize("trouble", ["none", "killed", "reply lost"])
def test_of_two_quarantined_pvs_on_one_disk_the_later_one_takes_the_disk(
    lab, proxy, connection, twins, trouble
):
    earlier, later = twins
    journal = MemoryJournal(Killer(), Killer()) if trouble == "killed" else MemoryJournal()
    if trouble == "reply lost":
        proxy.on("DELETE", "/persistentvolumes/", lose_reply())

    progress = apply(connection, propose(connection, Purge(ref_of(earlier))), journal=journal, hurry=5)
    assert progress.state == "succeeded", progress.message
    assert (lab.refresh(earlier), lab.destroyed_volumes) == (None, [])

    setups.carry_out(connection, Purge(ref_of(later)))
    eventually(lambda: lab.destroyed_volumes == [name_of(later)])


@pytest.mark.real
def test_a_scale_down_that_destroys_it_retains_a_pvc_that_it_owns_elsewhere(lab, namespace, connection):
    scene = scenes.scale_down_destroying(lab, namespace, connection)
    with lab.scratch_namespace() as elsewhere:
        lab.bound_claim(elsewhere, "live", owner=lab.get("PersistentVolume", "", scene.given_up[0]))
        plan = propose(connection, scene.request)
    assert "live" in [step.claim.name for step in plan.steps if isinstance(step, RetainVolume)]


def test_what_it_owns_outside_any_namespace_does_not_bar_its_purge(lab, namespace, connection):
    volume, request = purged(lab, namespace, connection)
    spec = {"attacher": "example.com", "nodeName": "node-1", "source": {"persistentVolumeName": "other"}}
    owned = lab.create(m.manifest("storage.k8s.io/v1", "VolumeAttachment", "", namespace, spec, owner=volume))
    try:
        assert propose(connection, request).destroys_data
    finally:
        lab.delete(owned)
