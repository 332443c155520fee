"""A PV that lacks a proof waits for a person, and says why. On the real control plane."""

import json
import time
from datetime import timedelta

from django.utils import timezone

from fleet.models import Plan, SeenInterest, Watch
from fleet.services.admin import clusters
from fleet.services.approvals import authority, freezing, standing
from fleet.services.core import connections
from fleet.services.inventory import departures
from fleet.services.loop import keeping, reconcile
from fleet.services.plans import proposals
from reconciler.model.history import Gap
from reconciler.model.storage import RETENTION_ANNOTATION
from reconciler.sources.connection import Connection
from tests.lab import manifests as m
from tests.lab.proxy import ALWAYS, FaultProxy, fail, gone
from tests.lab.waiting import eventually


def deleted(world, name="data"):
    claim = world.lab.bound_claim(world.namespace, name)
    world.read()
    world.delete(claim)
    return claim


def waits_for_a_person(world, claim):
    """Return the message of the purge that Fleetkeeper proposes in place of approving one."""
    for _ in range(2):
        world.read(by_list=True)
        world.work()
    assert claim["spec"]["volumeName"] not in world.destroyed()
    return Plan.objects.get(action="purge", state="proposed", name=claim["spec"]["volumeName"]).message


def test_an_orphan_that_a_standing_approval_quarantined_is_purged_only_by_a_person(world):
    given = standing.save(world.admin, world.cluster, "orphan-claim", world.namespace)
    claim = world.lab.bound_claim(world.namespace, "suspect")
    world.read()
    world.work()
    world.released(claim)
    authority.remove(world.admin, given)
    assert "no person has seen it" in waits_for_a_person(world, claim)
    assert [each.code for each in world.note(claim).interest] == ["quarantined-unattended"]

    world.carry_out(proposals.propose_purge(world.admin, world.row(claim)))
    world.work()
    assert claim["spec"]["volumeName"] in world.destroyed()


def test_a_deletion_that_cannot_be_replayed_leaves_the_pv_to_a_person(world):
    claim = deleted(world)
    with FaultProxy(world.lab, world.lab.user()) as proxy:
        proxy.on("GET", "watch=", gone(), times=ALWAYS)
        through_it = connections.inline_credentials(proxy.kubeconfig.read_text())
        clusters.replace_credentials(None, world.cluster, through_it)
        assert "did not see PVC data as it was deleted" in waits_for_a_person(world, claim)
    assert world.note(claim).last_state == "missed"


def test_interest_seen_in_a_freeze_counts_later_and_outlives_the_database(world):
    claim = deleted(world)
    freezing.freeze(None)
    workload = world.lab.create(m.deployment(world.namespace, "app", 0, claims=["data"]))
    world.read(by_list=True)
    assert world.note(claim).interest == ()
    world.lab.delete(workload)
    world.lab.wait_gone(workload)
    freezing.unfreeze(None)
    world.read(by_list=True)
    SeenInterest.objects.all().delete()
    assert "Deployment app would mount a PVC named data" in waits_for_a_person(world, claim)


def test_interest_that_is_noted_between_the_last_check_and_the_write_stops_it(world, monkeypatch):
    claim, send = deleted(world), Connection.send
    world.read(by_list=True)
    world.read(by_list=True)
    plan = Plan.objects.get(unattended=True)

    def noted_first(self, *arguments, dry_run):
        if not dry_run:
            volume = world.lab.volume_of(claim)
            note = json.loads(volume["metadata"]["annotations"][RETENTION_ANNOTATION])
            note["interest"] = [{"code": "name-reused", "at": note["retainedAt"], "text": "It came back."}]
            world.lab.patch(volume, {"metadata": {"annotations": {RETENTION_ANNOTATION: json.dumps(note)}}})
        return send(self, *arguments, dry_run=dry_run)

    monkeypatch.setattr(Connection, "send", noted_first)
    world.work()
    plan.refresh_from_db()
    assert (plan.state, plan.message) == ("stale", "It came back. The PV stays in quarantine.")
    assert not world.destroyed()


def test_a_quarantine_that_overlaps_a_gap_in_the_history_needs_a_person(world):
    claim = deleted(world)
    world.read(by_list=True)
    assert world.note(claim).last_state == "seen"
    with FaultProxy(world.lab, world.lab.user()) as proxy:
        proxy.on("GET", "watch=", gone(), times=ALWAYS)
        through_it = connections.inline_credentials(proxy.kubeconfig.read_text())
        clusters.replace_credentials(None, world.cluster, through_it)
        world.read(by_list=True)
        proxy.clear()
        SeenInterest.objects.all().delete()
        assert "another PVC named data may have come and gone" in waits_for_a_person(world, claim)


def test_a_gap_that_the_watch_found_counts_against_earlier_quarantines_alone(world):
    earlier = deleted(world, "earlier")
    world.read(by_list=True)
    departures.store_gap(world.cluster, Gap(timezone.now(), timezone.now()))
    later = deleted(world, "later")
    assert "may have come and gone" in waits_for_a_person(world, earlier)
    assert later["spec"]["volumeName"] in world.destroyed()


def test_nothing_is_approved_while_the_history_cannot_be_brought_up_to_the_read(world):
    claim = deleted(world)
    world.read(by_list=True)
    with FaultProxy(world.lab, world.lab.user()) as proxy:
        proxy.on("GET", "watch=", fail(503), times=ALWAYS)
        through_it = connections.inline_credentials(proxy.kubeconfig.read_text())
        clusters.replace_credentials(None, world.cluster, through_it)
        assert reconcile.reconcile(world.cluster.pk)
        assert not Plan.objects.filter(unattended=True)
        proxy.clear()
        world.read(by_list=True)
        world.work()
    assert claim["spec"]["volumeName"] in world.destroyed()


def test_a_position_from_before_etcd_was_restored_proves_nothing(world):
    claim = deleted(world)
    world.read(by_list=True)
    watch = Watch.objects.get()
    watch.positions["persistentvolumeclaims"]["version"] = str(10**12)
    watch.save()
    assert "may have come and gone" in waits_for_a_person(world, claim)


def test_a_failed_replay_beside_a_working_watch_only_delays_the_purge(world, monkeypatch):
    claim = deleted(world)
    Watch.objects.update(lease_until=timezone.now() + timedelta(hours=1), working_since=timezone.now())
    with monkeypatch.context() as patch:
        patch.setattr(keeping, "claims_deleted_since", lambda *_: None)
        world.read(by_list=True)
    assert (world.note(claim).last_state, world.note(claim).interest) == ("", ())
    for _ in range(2):
        world.read(by_list=True)
    assert Plan.objects.filter(unattended=True).count() == 1


def test_a_watch_that_ends_in_silence_proves_nothing(world):
    claim = deleted(world)
    world.read(by_list=True)
    world.lab.delete(world.lab.create(m.claim(world.namespace, "data", storage_class="none")))
    eventually(lambda: not world.lab.get("PersistentVolumeClaim", world.namespace, "data"))
    with FaultProxy(world.lab, world.lab.user()) as proxy:
        through_it = connections.inline_credentials(proxy.kubeconfig.read_text())
        clusters.replace_credentials(None, world.cluster, through_it)

        def say_nothing(exchange):
            time.sleep(0.6)
            exchange.reply(200, [], b"")

        proxy.on("GET", "watch=", say_nothing, times=ALWAYS)
        assert reconcile.reconcile(world.cluster.pk)
        world.cluster.refresh_from_db()
        assert not Plan.objects.filter(unattended=True)
        assert "standing purges wait" in world.cluster.protection_error
        proxy.clear()
        waits_for_a_person(world, claim)
    assert [each.code for each in world.note(claim).interest] == ["name-reused"]
