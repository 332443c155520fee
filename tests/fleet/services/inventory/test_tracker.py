"""The tracker's events, and that each PV ends once, in the true way."""

import pytest
from msgspec.structs import replace

from fleet.models import AuditEntry, Cluster, Notification, QuarantinedVolume, TrackedVolume, VolumeEnd
from fleet.services.admin import clusters
from fleet.services.approvals import decisions
from fleet.services.core import database_copies
from fleet.services.inventory import tracker, volume_state
from fleet.services.loop import reading
from fleet.services.notices import routes
from fleet.services.plans import proposals
from reconciler.model import kinds
from reconciler.model.decode import decode_object
from reconciler.model.packing import mirror_of
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.postgres


@pytest.fixture
def events(stage, monkeypatch):
    """Has the stage hold some manifests, and returns the kinds of the events that the read gave, by PV."""
    track, given = tracker.track, []

    def tracking(*arguments):
        tracked = track(*arguments)
        given[:] = tracked.events
        return tracked

    def after(*manifests):
        stage.holds(*manifests)
        assert all(event.volume.id for event in given)
        names = {event.volume.name for event in given}
        return {name: [event.kind for event in given if event.volume.name == name] for name in names}

    monkeypatch.setattr(tracker, "track", tracking)
    return after


def ends():
    return sorted(VolumeEnd.objects.values_list("volume", "how"))


def approve_purge(admin):
    plan = proposals.propose_purge(admin, QuarantinedVolume.objects.get())
    return decisions.approve(admin, plan, plan.digest, plan.confirmation)


def test_a_pvs_life_is_one_event_for_each_change_under_one_id(stage, events, admin):
    claim, again = b.claim("db", volumeName="pv-db"), b.claim("db", volumeName="pv-db", uid="again")
    assert events(b.volume(name="pv-db")) == {"pv-db": ["new"]}
    pk = TrackedVolume.objects.get().pk
    for manifests, kind in (
        ([claim, b.retained(claim, released=False)], "bound"),
        ([b.retained(claim)], "released"),
        ([again, b.retained(again, released=False)], "restored"),
        ([b.retained(again)], "released"),
    ):
        assert events(manifests) == {"pv-db": [kind]}
        assert events(manifests) == {}
        assert list(QuarantinedVolume.objects.values_list("pk", flat=True)) == [pk] * (kind == "released")
    stage.run(approve_purge(admin))
    assert events() == {"pv-db": ["destroyed-by-plan"]}
    assert events() == {}
    assert ends() == [("pv-db", "freed")]


def test_only_the_pvs_that_changed_are_written(stage, monkeypatch):
    steady = [staging.in_use(3), staging.orphans(2), b.retained(b.claim("kept")), b.volume(name="free")]
    stage.holds(steady, b.stored("grows"))
    save, written = volume_state.save, []
    monkeypatch.setattr(volume_state, "save", lambda c, states: written.extend(states) or save(c, states))
    stage.holds(steady, b.stored("grows", size="20Gi"))
    assert [state.name for state in written] == ["pv-grows"]


def test_a_pv_that_is_deleted_by_hand_ends_in_one_way(stage):
    retained = b.volume(b.claim("retained"), policy="Retain", phase="Released")
    stage.holds(
        b.retained(b.claim("kept")), b.stored("suspect"), b.left_by_a_run("done"), retained, b.volume()
    )
    stage.holds()
    assert ends() == [
        ("pv-done", "cleaned-up"),
        ("pv-kept", "lost"),
        ("pv-retained", "cleaned-up"),
        ("pv-suspect", "lost"),
    ]


def test_a_finished_pvc_that_went_into_quarantine_is_lost_if_its_pv_is_deleted(stage):
    claim, _, run = leftover = b.left_by_a_run("done")
    stage.holds(leftover)
    stage.holds(run, b.retained(claim))
    stage.holds()
    assert ends() == [("pv-done", "lost")]


def test_a_pv_that_goes_under_a_purge_which_then_stops_is_lost(stage, admin):
    def wait(plan, progress, journal):
        staging.write_and_wait(plan, progress, journal).steps[0].wrote = False
        return progress

    stage.holds(staging.quarantined())
    stage.executor = wait
    plan = stage.run(approve_purge(admin))
    type(plan).objects.update(wrote=True)
    stage.holds()
    assert (ends(), QuarantinedVolume.objects.count()) == ([], 0)
    stage.executor = staging.fail
    assert stage.run(plan).state == "failed"
    stage.holds()
    assert ends() == [("pv-old", "lost")]


def test_after_a_backup_is_restored_a_missing_pv_is_neither_a_loss_nor_a_saving(stage, monkeypatch):
    routes.add(None, "chat", "json://chat.invalid/", routes.Conditions())
    stage.holds(staging.quarantined(), b.left_by_a_run("done"), b.stored("later"))
    monkeypatch.setattr(database_copies, "current", lambda: "a-copy")
    stage.unread = [kinds.CLAIM]
    stage.holds(b.stored("later"))
    stage.unread = ()
    stage.read()
    assert ends() == [("pv-done", "unexplained"), ("pv-old", "unexplained")]
    assert AuditEntry.objects.filter(action="volume.gone").count() == 2
    assert not Notification.objects.filter(topic="loss").exists()
    stage.holds()
    assert ("pv-later", "lost") in ends()


@pytest.mark.parametrize(("manager", "how"), [("fleetkeeper", "freed"), ("kubectl-patch", "lost")])
def test_a_watch_shows_a_purge_that_no_stored_plan_made(stage, monkeypatch, manager, how):
    claim = b.claim("old")
    stage.holds(b.retained(claim))

    def by_watch(cluster, _connection):
        mirror = mirror_of(stage.snapshot())
        mirror.departed.append(
            replace(decode_object(b.volume(claim, phase="Released")), policy_managers=(manager,))
        )
        return reading.prepare(cluster, mirror, b.NOW, b.NOW)

    monkeypatch.setattr(reading, "read", by_watch)
    stage.holds()
    assert ends() == [("pv-old", how)]


def test_a_cluster_that_was_built_again_has_lost_and_saved_nothing(stage):
    stage.holds(staging.quarantined(), b.left_by_a_run("done"), b.stored("suspect"), b.stored("stays"))
    clusters.forget_identity(None, stage.cluster)
    stage.holds(b.stored("stays"))
    assert (ends(), QuarantinedVolume.objects.count()) == ([], 0)
    assert Cluster.objects.get().tracked_in == database_copies.current()
    stage.holds()
    assert ends() == [("pv-stays", "lost")]
