"""A real namespace controller deletes protected PVCs, and people get one message."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fleet import tasks
from fleet.models import AuditEntry, Notification, QuarantinedVolume, TrackedVolume
from fleet.services.admin import clusters
from fleet.services.inventory import deletion_reports
from fleet.services.loop import reconcile
from tests.lab import manifests as m
from tests.lab.objects import phase_of
from tests.lab.receiver import Receiver
from tests.lab.waiting import eventually


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("claims", [12, pytest.param(1000, marks=pytest.mark.slow)])
def test_it_is_one_message_over_several_reads(db, lab, namespace, settings, monkeypatch, claims):
    monkeypatch.setattr(deletion_reports, "QUIET", timedelta(seconds=1))
    policy = {"protect": [{"namespaces": [namespace]}]}
    live = clusters.register_inline(
        None, "live", lab.kubeconfig.read_text(), allow_writes=True, policy=policy
    )
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: lab.create(m.claim(namespace, f"data-{number}")), range(claims - 3)))
    lab.wait_ready(lab.create(m.statefulset(namespace, "db", 2)))
    # It outlasts the announcement, so the deletion is sure to span reads.
    slow = lab.bound_claim(namespace, "slow")
    lab.patch(slow, {"metadata": {"finalizers": ["example.com/slow"]}})
    tracked = TrackedVolume.objects.filter(namespace=namespace)
    kept = QuarantinedVolume.objects.filter(namespace=namespace)

    def read_until(check):
        def turn():
            assert reconcile.reconcile(live.pk)
            tasks.notify()
            return check()

        eventually(turn, 600, interval=0.5)

    eventually(lambda: {phase_of(e) for e in lab.list("PersistentVolumeClaim", namespace)} == {"Bound"}, 600)
    read_until(lambda: tracked.filter(cover="protected").count() == claims)
    culprit = lab.user()
    with Receiver() as chat:
        settings.NOTIFY_URLS = [chat.url]
        culprit.api.request("DELETE", f"/api/v1/namespaces/{namespace}")
        read_until(lambda: chat.messages and kept.count() == claims - 1)
        lab.patch(slow, {"metadata": {"finalizers": None}})
        read_until(lambda: kept.count() == claims)
        read_until(lambda: not Notification.objects.exists())

    [message] = chat.messages["/"]
    assert f"{claims:,} PVs" in message["message"] and "was deleted" in message["message"]
    assert AuditEntry.objects.filter(action__startswith="deletion.").count() == 1
    assert not kept.filter(report=None).exists() and kept.values("report").distinct().count() == 1

    command = message["message"].partition("who did it: ")[2]
    found = subprocess.run(["sh", "-c", command], cwd=lab.folder, capture_output=True, text=True, check=True)
    [request] = map(json.loads, found.stdout.splitlines())
    assert (request["user"], request["objectRef"]["name"]) == (culprit.name, namespace)
