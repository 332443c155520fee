"""The last guards before a PV goes: a directory that another now shares, and a provisioner's finalizer."""

import pytest

from reconciler.planner.request import Purge
from reconciler.steps import DropVolume
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of, phase_of, uid_of
from tests.lab.proxy import after, before, lose_reply
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import Killer, MemoryJournal, apply, fix, propose, ref_of

EXTERNAL = "external-provisioner.volume.kubernetes.io/finalizer"


@pytest.mark.parametrize("stage", [scenes.purge, scenes.delete_claim, scenes.scale_down_destroying])
@pytest.mark.real
def test_a_disk_that_a_new_volume_names_at_the_last_moment_is_not_destroyed(
    lab, namespace, connection, stage
):
    scene = stage(lab, namespace, connection)
    plan, [name] = propose(connection, scene.request), scene.given_up
    twins = []

    def make_twin(progress, entry):
        pending = [i for i, step in enumerate(progress.steps) if step.state == "pending"]
        between_steps = entry and entry.action in ("checked", "step-ended")
        if between_steps and not twins and isinstance(plan.steps[pending[0]], DropVolume):
            disk = lab.get("PersistentVolume", "", name)["spec"]["csi"]
            twins.append(lab.create(m.volume(f"{namespace}-twin", csi=disk)))

    progress = apply(connection, plan, journal=MemoryJournal(after_save=make_twin), hurry=2)
    lab.settle()

    assert "names the same disk" in progress.message
    assert states.in_quarantine(lab, lab.get("PersistentVolume", "", name))
    assert lab.destroyed_volumes == []


def released_on_a_gone_node(lab, namespace, **fields):
    claim = {"namespace": namespace, "name": "gone", "uid": "of-a-deleted-claim"}
    volume = lab.create(m.volume(f"{namespace}-lost", hostname="long-gone", claimRef=claim, **fields))
    return lab.wait(volume, lambda now: phase_of(now) in ("Released", "Failed"))


def with_in_tree_finalizer(lab, namespace):
    """The real controller-manager adds its finalizer, cannot wipe the disk, and lets go on Retain."""
    by = {"pv.kubernetes.io/provisioned-by": "kubernetes.io/host-path"}
    volume = released_on_a_gone_node(lab, namespace, annotations=by)
    return lab.wait(
        volume,
        lambda now: (
            "kubernetes.io/pv-controller" in now["metadata"]["finalizers"] and phase_of(now) == "Failed"
        ),
    )


def with_external_finalizer(lab, namespace):
    by = {"pv.kubernetes.io/provisioned-by": "lvm.example.com"}
    return released_on_a_gone_node(lab, namespace, annotations=by, finalizers=[EXTERNAL])


@pytest.mark.parametrize("trouble", ["none", "already deleted", "killed", "reply lost"])
def test_a_lost_volume_goes_with_no_finalizer_stripped(lab, namespace, proxy, connection, trouble):
    volume = with_in_tree_finalizer(lab, namespace)
    journal = MemoryJournal(Killer(), Killer()) if trouble == "killed" else MemoryJournal()
    if trouble == "already deleted":
        lab.delete(volume)
        lab.wait(volume, lambda now: now["metadata"]["finalizers"] == ["kubernetes.io/pv-controller"])
    if trouble == "reply lost":
        proxy.on("PATCH", "/persistentvolumes/", lose_reply())

    progress = apply(connection, propose(connection, fix(volume, "lost-volume", "delete")), journal=journal)

    assert (progress.state, progress.unseen, lab.refresh(volume)) == ("succeeded", [], None)
    [patch] = [call.body for call in proxy.user.writes() if call.verb == "patch" and call.status == 200]
    assert patch["spec"] == {"persistentVolumeReclaimPolicy": "Retain"}
    assert "finalizers" not in patch["metadata"]


def test_with_no_provisioner_to_let_go_the_volume_is_not_left_terminating(lab, namespace, connection):
    volume = with_external_finalizer(lab, namespace)
    request = fix(volume, "lost-volume", "delete")

    progress = apply(connection, propose(connection, request), hurry=100)

    assert (progress.state, is_deleted(lab.refresh(volume))) == ("failed", False)
    assert "its provisioner keeps its finalizer" in progress.message
    assert states.policy_of(lab, volume) == "Retain"
    # As the provisioner does, once it runs again.
    lab.patch(volume, {"metadata": {"finalizers": ["kubernetes.io/pv-protection"]}})
    setups.carry_out(connection, request)
    assert lab.refresh(volume) is None


@pytest.mark.parametrize("when", [before, after])
def test_a_node_that_returns_around_the_retain_keeps_its_volume(lab, namespace, proxy, connection, when):
    volume = with_in_tree_finalizer(lab, namespace)
    plan = propose(connection, fix(volume, "lost-volume", "delete"))
    race = proxy.on("PATCH", "/persistentvolumes/", when(lambda: lab.add_node("long-gone")))

    progress = apply(connection, plan)

    assert (race.hits, progress.state) == (1, "failed")
    assert not is_deleted(lab.refresh(volume))


def test_a_purge_on_a_gone_node_waits_for_the_provisioner_to_let_go(lab, namespace, connection):
    node = name_of(lab.add_node())
    claim, volume = setups.orphan(lab, namespace, node=node)
    setups.carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    lab.remove_node(node)
    lab.patch(volume, {"metadata": {"finalizers": [EXTERNAL]}})
    plan, journal = propose(connection, Purge(ref_of(volume))), MemoryJournal()

    apply(connection, plan, journal=journal, until=lambda now: "finalizer" in now.message)
    assert (uid_of(now := lab.refresh(volume)), is_deleted(now)) == (uid_of(volume), False)
    lab.patch(volume, {"metadata": {"finalizers": None}})

    assert (apply(connection, plan, journal=journal).state, lab.refresh(volume)) == ("succeeded", None)
