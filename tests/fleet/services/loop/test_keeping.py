"""Protection's writes, on the real API server and with the role that `fleetkeeper rbac --writes` prints."""

import json
import math
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from fleet.models import AuditEntry, Cluster, Finding, Loss, QuarantinedVolume, TrackedVolume
from fleet.services.admin import clusters
from fleet.services.approvals import decisions, freezing
from fleet.services.loop import applying, keeping, reconcile
from fleet.services.plans import proposals, restores
from reconciler.executor import pacing
from reconciler.executor.client import Client
from reconciler.model.decode import decode_object
from reconciler.model.policy import Policy
from reconciler.model.storage import RETENTION_ANNOTATION
from reconciler.sources.permissions import role_rules
from tests.lab import manifests as m
from tests.lab.objects import phase_of
from tests.lab.product import SHORT_WAITS
from tests.lab.proxy import ALWAYS, FaultProxy, before, fail, lose_reply
from tests.lab.waiting import eventually

VOLUMES = "/persistentvolumes/"


class Killed(BaseException):
    pass


@pytest.fixture
def proxy(lab):
    with FaultProxy(lab, lab.user(role_rules(Policy(), writes=True))) as running:
        yield running


@pytest.fixture
def live(db, proxy, namespace, monkeypatch):
    monkeypatch.setattr(reconcile.logger, "exception", lambda message, **_: pytest.fail(message))
    policy = SHORT_WAITS | {"protect": [{"namespaces": [namespace]}]}
    return clusters.register_inline(
        None, "live", proxy.kubeconfig.read_text(), allow_writes=True, policy=policy
    )


def turn(cluster):
    reconcile.request_reconcile(None, cluster)
    assert reconcile.reconcile(cluster.pk)
    cluster.refresh_from_db()


def pv(lab, claim):
    return decode_object(lab.volume_of(claim))


def patches(proxy):
    return [each for each in proxy.requests if each.method != "GET" and not each.dry_run]


def carried_out(plan):
    decisions.approve(None, plan, plan.digest, plan.confirmation)

    def ended():
        applying.run(plan.pk)
        plan.refresh_from_db()
        return plan.finished

    eventually(ended)
    assert plan.state == "succeeded", plan.message


def test_one_audited_write_for_each_pv_and_then_none(lab, live, proxy, namespace):
    claim = lab.bound_claim(namespace, "data", labels={"app": "db"}, annotations={"note": 'has "env" in it'})
    turn(live)
    volume = pv(lab, claim)
    assert (volume.policy, volume.former_policy) == ("Retain", "Delete")
    assert volume.retention.claim_metadata.labels == {"app": "db"}
    assert TrackedVolume.objects.get(uid=volume.uid).cover == "protected"
    entries = AuditEntry.objects.filter(action__startswith="protection.").order_by("id")
    assert [each.action for each in entries] == [
        "protection.approved",
        "protection.writing",
        "protection.call",
    ]

    proxy.requests.clear()
    turn(live)
    assert [each for each in proxy.requests if each.method != "GET" or VOLUMES in each.path] == []
    assert not Finding.objects.filter(rule="retained-volume").exists()


def test_a_plans_note_follows_its_pvc_so_that_a_purge_heeds_a_late_keep_mark(lab, live, namespace):
    claim = lab.bound_claim(namespace, "data")
    turn(live)
    note = json.loads(lab.volume_of(claim)["metadata"]["annotations"][RETENTION_ANNOTATION]) | {"plan": "7"}
    lab.patch(lab.volume_of(claim), {"metadata": {"annotations": {RETENTION_ANNOTATION: json.dumps(note)}}})
    earlier = pv(lab, claim).retention
    clusters.update(None, live, policy={"protect": None})

    lab.patch(claim, {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}})
    turn(live)
    assert replace(pv(lab, claim).retention, claim=earlier.claim) == earlier
    assert Finding.objects.open().filter(rule="retained-volume", namespace=namespace).count() == 1

    lab.delete(claim)
    lab.wait(lab.volume_of(claim), lambda now: phase_of(now) == "Released")
    turn(live)
    with pytest.raises(proposals.Refused, match="marked to be kept"):
        proposals.propose_purge(None, QuarantinedVolume.objects.get(namespace=namespace))


def test_a_restore_never_leaves_retain_and_a_purge_is_no_loss(lab, live, proxy, namespace):
    claim = lab.bound_claim(namespace, "data")
    turn(live)

    def deleted():
        lab.delete(lab.get("PersistentVolumeClaim", namespace, "data"))
        lab.wait(lab.volume_of(claim), lambda now: phase_of(now) == "Released")
        turn(live)
        return QuarantinedVolume.objects.get(namespace=namespace)

    carried_out(restores.propose_restore(None, deleted()))
    assert not [each for each in patches(proxy) if b'"Delete"' in each.body]
    # With no read between the restore and this deletion.
    volume = lab.volume_of(claim)
    carried_out(proposals.propose_purge(None, deleted()))
    lab.wait_gone(volume)
    turn(live)
    assert not Loss.objects.exists()


@pytest.mark.parametrize("halt", ["freeze", "read-only", "scope removed"])
def test_it_stops_between_the_dry_run_and_the_write(lab, live, proxy, namespace, monkeypatch, halt):
    claim, note = lab.bound_claim(namespace, "data"), keeping.write_notes

    def halted_first(*arguments):
        if halt == "freeze":
            freezing.freeze(None, "an incident")
        else:
            change = {"allow_writes": False} if halt == "read-only" else {"policy": {"protect": None}}
            clusters.update(None, Cluster.objects.get(), **change)
        return note(*arguments)

    monkeypatch.setattr(keeping, "write_notes", halted_first)
    turn(live)
    turn(live)
    assert [each.dry_run for each in proxy.requests if each.method == "PATCH"] == [True]
    assert pv(lab, claim).policy == "Delete"


def test_a_policy_that_changed_a_moment_earlier_is_the_one_saved(lab, live, proxy, namespace):
    claim = lab.bound_claim(namespace, "data")
    retain = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}
    race = proxy.on("PATCH", VOLUMES, before(lambda: lab.patch(lab.volume_of(claim), retain)))
    turn(live)
    assert race.hits and pv(lab, claim).retention.former_policy == "Retain"


@pytest.mark.parametrize("fault", ["reply lost", "worker killed"])
def test_a_write_that_was_not_seen_to_land_is_not_made_again(lab, live, proxy, namespace, monkeypatch, fault):
    claim, save = lab.bound_claim(namespace, "data"), keeping._Turn.save

    def die_after_writing(turn, wave):
        if wave[0][1].action == "call":
            raise Killed
        save(turn, wave)

    if fault == "reply lost":
        proxy.on("PATCH", VOLUMES, lose_reply())
        turn(live)
        assert live.protection_error
    else:
        monkeypatch.setattr(keeping._Turn, "save", die_after_writing)
        with pytest.raises(Killed):
            turn(live)
        Cluster.objects.update(lease_until=None)
    turn(live)
    assert (len(patches(proxy)), pv(lab, claim).former_policy, live.protection_error) == (1, "Delete", "")
    assert AuditEntry.objects.filter(action="protection.writing").count() == 1


def test_a_pv_that_is_refused_is_reported_once_and_stops_no_other(lab, live, proxy, namespace):
    refused, other = (lab.bound_claim(namespace, name) for name in ("refused", "other"))
    proxy.on("PATCH", refused["spec"]["volumeName"], fail(403), times=ALWAYS, dry_runs=True)
    turn(live)
    turn(live)
    assert [pv(lab, each).policy for each in (refused, other)] == ["Delete", "Retain"]
    assert TrackedVolume.objects.get(claim_name="refused", namespace=namespace).cover == "pending"
    assert live.protection_error and AuditEntry.objects.filter(action="protection.failed").count() == 1


def test_it_waits_as_long_as_a_busy_server_asks_and_then_sends_less(lab, live, proxy, namespace, monkeypatch):
    claims, events = [lab.bound_claim(namespace, name) for name in "abcd"], []
    write_each = Client.write_each

    def counting(client, writes):
        events.append(("wave", len(writes)))
        return write_each(client, writes)

    def sleep(seconds):
        events.append(("pause", math.ceil(seconds / 9) * 9))

    monkeypatch.setattr(Client, "write_each", counting)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
    proxy.on("PATCH", VOLUMES, fail(429, retry_after=9), times=4, dry_runs=True)
    turn(live)
    assert events[:4] == [("pause", 0), ("wave", 4), ("pause", 9), ("wave", 2)]
    assert ({pv(lab, each).policy for each in claims}, live.protection_error) == ({"Retain"}, "")


def test_a_backlog_is_worked_off_in_turns_and_a_deleted_pvc_goes_first(lab, live, namespace, monkeypatch):
    claims = [lab.bound_claim(namespace, name) for name in ("going", "b", "c")]
    lab.wait_ready(lab.create(m.pod(namespace, "user", claims=["going"])))
    lab.delete(claims[0])
    monkeypatch.setattr(keeping, "TURN_SECONDS", 0)
    monkeypatch.setattr(pacing, "FIRST_WAVE", 1)
    clusters.update(None, live, policy={"interval_seconds": 3600})

    turn(live)
    assert [pv(lab, each).policy for each in claims] == ["Retain", "Delete", "Delete"]
    assert [reconcile.reconcile(live.pk, only_if_due=True) for _ in range(3)] == [True, True, False]
    assert {pv(lab, each).policy for each in claims} == {"Retain"}
