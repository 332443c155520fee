"""What the watch does about PVs and PVCs that no read shows."""

import threading

import pytest

from fleet.models import AuditEntry, Loss, QuarantinedVolume, TrackedVolume
from fleet.services.approvals import freezing
from fleet.services.loop import keeping
from reconciler.model.decode import decode_object
from tests.lab.objects import name_of, phase_of
from tests.lab.proxy import ALWAYS, gone


def test_a_pvc_that_no_read_shows_is_protected_and_its_last_state_reaches_the_note(lab, watched, proxy):
    watched.register(proxy.kubeconfig)
    watched.start()
    claim = lab.bound_claim(watched.namespace, "brief", labels={"team": "shop"})
    watched.wait_for_retain(claim)
    # So the watch cannot write the mark on the note while the PVC lives.
    freezing.freeze(None)
    lab.delete(lab.patch(claim, {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}}))
    watched.wait_for_departure(claim)
    lab.wait(lab.volume_of(claim), lambda now: phase_of(now) == "Released")
    watched.stop()
    freezing.unfreeze(None)

    # Only the watch can tell: the API server replays nothing.
    proxy.on("GET", "watch=", gone(), times=ALWAYS)
    watched.read()
    note = decode_object(lab.volume_of(claim)).retention
    assert (note.last_state, note.interest) == ("seen", ())
    assert note.claim_metadata.labels == {"team": "shop", "fleetkeeper.io/keep": "true"}
    assert QuarantinedVolume.objects.get(namespace=watched.namespace).owner == "shop"
    assert not Loss.objects.exists()


def test_a_freeze_stops_its_writes(lab, watched, proxy):
    watched.register(proxy.kubeconfig)
    freezing.freeze(None)
    watched.start()
    claim, later = (lab.bound_claim(watched.namespace, name) for name in ("data", "later"))
    lab.delete(later)
    watched.wait_for_departure(later)
    watched.stop()
    assert decode_object(lab.volume_of(claim)).policy == "Delete"
    assert proxy.user.writes() == []


def test_a_pv_whose_operator_undoes_retain_is_left_alone(lab, watched, proxy):
    watched.register(proxy.kubeconfig)
    freezing.freeze(None)
    contested = lab.bound_claim(watched.namespace, "contested")
    watched.read()
    TrackedVolume.objects.filter(namespace=watched.namespace).update(cover="contested")
    freezing.unfreeze(None)
    watched.start()
    watched.wait_for_retain(lab.bound_claim(watched.namespace, "later"))
    watched.stop()
    assert decode_object(lab.volume_of(contested)).policy == "Delete"


def test_a_worker_that_dies_before_its_write_leaves_the_event_to_the_next(lab, watched, proxy, monkeypatch):
    def die(*_):
        died.set()
        # No handler takes this, as none would run in a killed process.
        raise SystemExit

    died = threading.Event()
    watched.register(proxy.kubeconfig)
    claim = lab.bound_claim(watched.namespace, "data")
    with monkeypatch.context() as patch:
        patch.setattr(keeping, "at_once", die)
        watched.start(working=False)
        assert died.wait(90)
        watched.stop()
    watched.start()
    watched.wait_for_retain(claim)


def test_on_a_read_only_cluster_each_pv_that_came_and_went_is_one_loss(lab, watched, proxy):
    def claim(name):
        return lab.bound_claim(watched.namespace, name, labels={"team": "shop"})

    def destroy(each):
        volumes.append(volume := lab.volume_of(each))
        lab.delete(each)
        lab.wait_gone(volume)

    volumes = []
    watched.register(proxy.kubeconfig, protect=False)
    early = claim("read-before-the-watch-stored-it")
    watched.read()
    destroy(early)
    destroy(claim("watched-late"))
    watched.read()
    watched.start()
    once = claim("read-once")
    watched.read()
    for each in (once, claim("never-read")):
        destroy(each)
    for each in (*volumes, once):
        watched.wait_for_departure(each)

    for _ in range(2):
        watched.read()
        assert sorted(Loss.objects.values_list("volume", "owner")) == sorted(
            (name_of(each), "shop") for each in volumes
        )
    assert AuditEntry.objects.filter(action="volume.lost").count() == len(volumes)
    assert not TrackedVolume.objects.filter(namespace=watched.namespace).exists()
    assert proxy.user.writes() == []


@pytest.mark.parametrize("reclaimed", ["before", "after"])
def test_a_brief_pv_is_one_loss_whichever_side_of_a_read_it_is_reclaimed(lab, watched, proxy, reclaimed):
    watched.register(proxy.kubeconfig, protect=False)
    watched.start()
    claim = lab.bound_claim(watched.namespace, "brief")
    volume = lab.patch(lab.volume_of(claim), {"metadata": {"finalizers": ["example.com/slow"]}})
    lab.delete(claim)
    watched.wait_for_departure(claim)
    if reclaimed == "after":
        watched.read()
        assert not Loss.objects.exists()
    lab.wait(volume, lambda now: now["metadata"].get("deletionTimestamp"))
    lab.patch(volume, {"metadata": {"finalizers": None}})
    watched.wait_for_departure(volume)
    for _ in range(2):
        watched.read()
        assert list(Loss.objects.values_list("volume", "claim_name")) == [(name_of(volume), "brief")]
