"""The lab's own instruments: a broken one would let other tests pass for the wrong reason."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import redis
import urllib3

from tests.lab import manifests
from tests.lab.api import Api, ApiError
from tests.lab.browser import open_page
from tests.lab.objects import condition_of, hands_off, is_deleted, name_of, phase_of, uid_of
from tests.lab.processes import free_port
from tests.lab.proxy import after, before, cut_body, fail, lose_reply
from tests.lab.tools import CHECKOUT
from tests.lab.users import READ_ONLY
from tests.lab.waiting import eventually


def test_no_kubeconfig_is_within_reach():
    assert not Path(os.environ["KUBECONFIG"]).exists()
    assert not (Path.home() / ".kube" / "config").exists()


def test_a_child_dies_with_a_killed_parent(own_servers, tmp_path):
    port = free_port()
    script = (
        "import pathlib, sys; from tests.lab.processes import Child\n"
        f"server = [sys.executable, '-m', 'http.server', '-b', '127.0.0.1', '-d', '{tmp_path}', {port}]\n"
        f"child = Child(server, pathlib.Path('{tmp_path}/log')); input()"
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-c", script], cwd=CHECKOUT, stdin=subprocess.PIPE) as parent:
        eventually(listening)
        parent.kill()
    eventually(lambda: not listening())


def test_the_provisioner_destroys_only_what_is_not_retained(lab, namespace):
    kept, lost = (lab.bound_claim(namespace, name) for name in ("kept", "lost"))
    volume = lab.patch(lab.volume_of(kept), {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.delete(kept)
    lab.wait(volume, lambda now: phase_of(now) == "Released")
    lab.delete(lost)
    assert eventually(lambda: lab.destroyed_volumes) == [lost["spec"]["volumeName"]]


def test_a_pod_follows_its_local_volume_and_waits_while_that_node_is_dead(lab, namespace):
    lab.bound_claim(namespace, "data", node="node-2")
    lab.kill_node("node-2")
    pod = lab.create(manifests.pod(namespace, "db", claims=["data"]))
    lab.wait(pod, lambda now: condition_of(now, "PodScheduled").get("reason") == "Unschedulable")
    lab.revive_node("node-2")
    assert lab.wait_ready(pod)["spec"]["nodeName"] == "node-2"


def test_a_taint_evicts_the_pods_that_are_already_on_its_node(lab, namespace):
    taint = {"key": "example.com/broken", "effect": "NoExecute"}
    evicted = lab.wait_ready(lab.create(manifests.pod(namespace, "web", node="node-1")))
    tolerant = lab.wait_ready(lab.create(manifests.pod(namespace, "db", node="node-1", tolerations=[taint])))
    lab.patch(lab.get("Node", "", "node-1"), {"spec": {"taints": [taint]}})
    lab.wait_gone(evicted)
    assert not is_deleted(lab.refresh(tolerant))


def test_stand_ins_keep_off_when_told(lab, namespace):
    pod = lab.create(manifests.pod(namespace, "idle", node="node-1", annotations=hands_off("kubelet")))
    lab.settle()
    assert phase_of(lab.refresh(pod)) == "Pending"
    lab.wait_ready(lab.hand_back(pod))


def test_a_scratch_namespace_leaves_nothing_behind(lab):
    volumes = lab.list("PersistentVolume")
    with lab.scratch_namespace() as namespace:
        lab.wait_ready(lab.create(manifests.statefulset(namespace, "db", storage_class="local")))
        lab.create(manifests.pod(namespace, "held", finalizers=["example.com/hold"]))
        lab.add_node()
        lab.kill_node("node-1")
    assert lab.list("Pod", namespace) == []
    assert lab.list("PersistentVolume") == volumes
    assert {name_of(node): node["spec"] for node in lab.list("Node")} == {f"node-{n}": {} for n in (1, 2, 3)}


def test_the_audit_log_tells_writes_from_dry_runs(lab, namespace):
    user, claim = lab.user(), lab.bound_claim(namespace, "data")
    user.api.request("DELETE", lab.path_of(claim), {"dryRun": ["All"]})
    user.api.create(manifests.pod(namespace, "web"), dryRun="All")
    assert user.writes() == []

    user.api.request("DELETE", lab.path_of(claim), {"gracePeriodSeconds": 0}, dryRun="All")
    lab.wait_gone(claim)
    user.set_rules(READ_ONLY)
    with pytest.raises(ApiError):
        user.api.create(manifests.pod(namespace, "web"))
    assert [(call.verb, call.status) for call in user.writes()] == [("delete", 200), ("create", 403)]


def test_the_proxy_injects_faults_and_stages_races(lab, namespace, proxy):
    client = Api(proxy.server_port, lab.authority, proxy.user.token)
    proxy.on("GET", "/nodes", fail(429, retry_after=1))
    proxy.on("GET", "/nodes", cut_body())
    with pytest.raises(ApiError, match="429"):
        client.list("Node")
    with pytest.raises(urllib3.exceptions.ProtocolError):
        client.list("Node")
    assert len(client.list("Node")) == 3

    proxy.on("POST", "/pods", lose_reply())
    with pytest.raises(urllib3.exceptions.ProtocolError):
        client.create(manifests.pod(namespace, "a"))
    proxy.on("GET", "/pods", before(lambda: lab.create(manifests.pod(namespace, "b"))))
    proxy.on("GET", "/pods", after(lambda: lab.create(manifests.pod(namespace, "c"))))
    seen = ["".join(map(name_of, client.list("Pod", namespace))) for _ in range(3)]
    assert seen == ["ab", "ab", "abc"]


def test_postgres_keeps_its_data_through_a_restart(postgres):
    url = postgres.create_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7")
    postgres.restart()
    with psycopg.connect(url) as connection:
        assert connection.execute("TABLE kept").fetchall() == [(7,)]


def test_valkey_loses_its_messages_in_a_restart(valkey):
    redis.Redis.from_url(valkey.url()).lpush("queue", "message")
    valkey.restart()
    assert redis.Redis.from_url(valkey.url()).llen("queue") == 0


def test_a_console_error_fails_the_test(browser):
    with pytest.raises(AssertionError, match="oops"), open_page(browser) as page:
        page.evaluate("console.error('oops')")


def test_a_pvc_that_a_reserved_pv_waits_for_is_not_provisioned(lab, namespace):
    names = [f"data-{index}" for index in range(5)]
    for name in names:
        held = {"namespace": namespace, "name": name}
        volume = lab.create(manifests.volume(f"{namespace}-{name}", storage_class="network", claimRef=held))
        lab.wait(volume, lambda now: phase_of(now) == "Available")
    bound = [lab.bound_claim(namespace, name)["spec"]["volumeName"] for name in names]
    lab.settle()

    assert bound == [f"{namespace}-{name}" for name in names]
    assert lab.stand_ins.provisioner.provisioned.isdisjoint(
        map(uid_of, lab.list("PersistentVolumeClaim", namespace))
    )
