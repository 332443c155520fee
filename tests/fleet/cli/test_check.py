"""The command, and its word against what Helm, kubectl and the real controllers then do."""

import copy
import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.fleet.cli.running import dump, run
from tests.lab import crds
from tests.lab import manifests as m
from tests.lab.api import ApiError
from tests.lab.tools import tool
from tests.lab.waiting import eventually
from tests.reconciler.planner.previews.checking import Recorded

CHART = Path(__file__).parents[2] / "cases" / "chart"


@pytest.fixture
def reader(lab):
    return lab.user(yaml.safe_load(run("rbac").stdout)["rules"])


def check(reader, namespace, text, *more):
    result = run(
        "check", "-", *more, "-n", namespace, "--kubeconfig", reader.kubeconfig, "-o", "json", stdin=text
    )
    assert "-secret" not in result.output
    report = json.loads(result.stdout)
    assert result.exit_code == report["exit_code"]
    return report


@pytest.mark.parametrize("output", ["table", "json", "markdown"])
def test_a_folder_against_a_dump(tmp_path, output):
    case = Recorded()
    case.container["env"][0]["value"] = "hush"
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(case.manifest))
    (tmp_path / "empty.yaml").write_text("")
    result = run("check", tmp_path, "--file", "-", "-o", output, stdin=dump(case.items))
    assert result.exit_code == 1
    for text in ("destroys 6 GiB of data in 6 PVCs", "containers[app].env[MODE].value", "paused: true"):
        assert text in result.stdout
    assert "hush" not in result.output


def test_a_linked_folder_is_read_and_a_loop_of_links_ends(tmp_path):
    case = Recorded()
    case.container["image"] = "app:2"
    for name in ("given", "shared"):
        (tmp_path / name).mkdir()
    (tmp_path / "shared" / "web.json").write_text(json.dumps(case.manifest))
    (tmp_path / "given" / "web").symlink_to("../shared")
    (tmp_path / "shared" / "back").symlink_to("../given")
    assert run("check", tmp_path / "given", "--file", "-", stdin=dump(case.items)).exit_code == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [("- --file -", "only one of"), ("nowhere.yaml --file -", "Cannot read"), ("- --file x", "no object")],
)
def test_bad_input_exits_2(words, message):
    result = run("check", *words.split(), stdin="")
    assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)


@pytest.mark.parametrize("way", ["helm", "helm --server-side=false", "kubectl --server-side"])
def test_it_names_the_pvcs_that_the_upgrade_then_deletes(lab, namespace, reader, tmp_path, way):
    program, *flags = way.split()

    def helm(*words, values=()):
        command = [tool("helm"), *words, "shop", CHART, "-n", namespace, *(f"--set={v}" for v in values)]
        return subprocess.check_output([*command, f"--kubeconfig={lab.kubeconfig}"], text=True)

    def deploy(*values):
        if program == "helm":
            helm("upgrade", "--install", *flags, values=values)
        else:
            lab.kubectl("apply", *flags, "-n", namespace, "-f", "-", input=helm("template", values=values))

    def claims():
        return {
            f"{namespace}/{each['metadata']['name']}" for each in lab.list("PersistentVolumeClaim", namespace)
        }

    def settled():
        workloads = [lab.get("StatefulSet", namespace, "db"), lab.get("Deployment", namespace, "web")]
        return all(
            w["status"].get("observedGeneration") == w["metadata"]["generation"]
            and {w["status"].get(k) for k in ("replicas", "readyReplicas", "updatedReplicas")}
            == {w["spec"]["replicas"]}
            for w in workloads
        ) and all(each["status"]["phase"] == "Bound" for each in lab.list("PersistentVolumeClaim", namespace))

    deploy()
    eventually(settled)
    same = check(reader, namespace, helm("template", values=["cpu=500m"]))
    assert (same["exit_code"], same["changes"], same["unchanged"]) == (0, [], 4)

    values, before = ["replicas=null", "password=second-secret", "uploads=false"], claims()
    (tmp_path / "old.yaml").write_text(helm("template"))
    # kubectl does not prune.
    base = ["--base", tmp_path / "old.yaml"] if program == "helm" else []
    report = check(reader, namespace, helm("template", values=values), *base)
    assert (report["exit_code"], len(report["deleted_claims"])) == (1, 4 if base else 3)
    assert claims() == before

    deploy(*values)
    eventually(lambda: settled() and before - claims() >= set(report["deleted_claims"]))
    assert before - claims() == set(report["deleted_claims"])
    assert check(reader, namespace, helm("template", values=values))["changes"] == []
    assert reader.writes() == []
    assert {call.namespace for call in reader.calls() if call.resource == "pods"} == {namespace}


def test_a_removed_namespace_takes_its_pvcs_unless_the_live_one_is_marked(lab, namespace, reader, tmp_path):
    lab.bound_claim(namespace, "ledger")
    manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
    (tmp_path / "old.json").write_text(json.dumps(manifest))
    report = check(reader, namespace, dump(), "--base", tmp_path / "old.json")
    assert (report["exit_code"], report["deleted_claims"]) == (1, [f"{namespace}/ledger"])
    lab.patch(manifest, {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    assert check(reader, namespace, dump(), "--base", tmp_path / "old.json")["exit_code"] == 0


def test_a_kind_that_may_not_be_read_never_passes(lab, namespace):
    web = m.cloneset(namespace, "web", 0)
    lab.create(web)
    web["spec"]["replicas"] = 1
    for resources in (["pods"], ["clonesets"]):
        user = lab.user([{"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}])
        report = check(user, namespace, json.dumps(web))
        assert (report["exit_code"], "403" in report["changes"][0]["doubts"][0]) == (2, True)


def test_the_printed_role_finds_what_an_unreadable_resource_owns_in_any_namespace(
    lab, namespace, reader, tmp_path
):
    lab.define(crds.definition("tenants.example.com/v1", "Tenant", "tenants"))
    lab.resources["Tenant"] = ("tenants.example.com/v1", "tenants", True)
    tenant = m.manifest("tenants.example.com/v1", "Tenant", namespace, "retail", {})
    lab.bound_claim(namespace, "ledger", owner=lab.create(tenant))
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    definition["metadata"] = {"name": "tenants.tenants.example.com"}
    (tmp_path / "old.json").write_text(json.dumps(definition))
    report = check(reader, "default", dump(), "--base", tmp_path / "old.json")
    assert report["deleted_claims"] == [f"{namespace}/ledger"]
    blind = lab.user([{"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["list"]}])
    assert check(blind, "default", dump(), "--base", tmp_path / "old.json")["verdict"] == "unknown"
    lab.delete(definition)


PROBE = {"httpGet": {"port": 80}}
POD = {
    "serviceAccountName": "app",
    "nodeSelector": {"a": "1", "b": "2"},
    "tolerations": [{"key": "a", "operator": "Exists"}],
    "securityContext": {"runAsUser": 0},
    "volumes": [{"name": "s", "secret": {"secretName": "s"}}, {"name": "h", "hostPath": {"path": "/h"}}],
    "containers": [
        {
            "name": "app",
            "image": m.IMAGE,
            "args": ["a"],
            "env": [
                {"name": "A", "value": "1"},
                {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            ],
            "ports": [{"containerPort": 53}],
            "resources": {"requests": {"cpu": "0.5", "memory": "1Gi"}},
            "livenessProbe": PROBE,
            "readinessProbe": {"grpc": {"port": 1}, "periodSeconds": 5},
            "volumeMounts": [{"name": "s", "mountPath": "/s"}],
        }
    ],
}
DROP = object()
# A path from the pod spec, and its new value. The API server says which of them change anything.
EDITS = [
    *((name, DROP) for name in ("serviceAccountName", "nodeSelector", "nodeSelector b", "tolerations")),
    *(
        (f"containers 0 {name}", DROP)
        for name in ("args", "env", "env 0", "ports", "resources", "livenessProbe")
    ),
    ("containers 0 readinessProbe periodSeconds", DROP),
    ("securityContext runAsUser", DROP),
    ("volumes 1", DROP),
    ("affinity", {}),
    ("affinity", None),
    ("hostNetwork", False),
    ("enableServiceLinks", True),
    ("automountServiceAccountToken", False),
    ("imagePullSecrets", []),
    ("dnsPolicy", "ClusterFirst"),
    ("terminationGracePeriodSeconds", 30),
    ("terminationGracePeriodSeconds", 0),
    ("volumes 0 secret defaultMode", 420),
    ("volumes 0 secret optional", False),
    ("volumes 1 hostPath type", ""),
    ("containers 0 imagePullPolicy", "IfNotPresent"),
    ("containers 0 securityContext", {}),
    ("containers 0 env", POD["containers"][0]["env"][::-1]),
    ("containers 0 env 1 value", ""),
    ("containers 0 ports 0 protocol", "TCP"),
    ("containers 0 volumeMounts 0 readOnly", False),
    ("containers 0 livenessProbe initialDelaySeconds", 0),
    ("containers 0 livenessProbe httpGet path", "/"),
    ("containers 0 resources limits", {}),
    ("containers 0 resources requests cpu", "500m"),
    ("containers 0 resources requests memory", "1024Mi"),
    ("containers 0 resources requests memory", "1073741824"),
]


def edited(manifest, path, value):
    manifest = copy.deepcopy(manifest)
    *parents, last = (int(step) if step.isdigit() else step for step in f"spec template spec {path}".split())
    place = manifest
    for step in parents:
        place = place[step]
    if value is DROP:
        del place[last]
    else:
        place[last] = value
    return manifest


@pytest.mark.parametrize("flags", [[], ["--server-side"]])
def test_it_finds_a_change_where_the_api_server_stores_one(lab, namespace, reader, flags):
    def apply(manifests, *more):
        reply = lab.kubectl("apply", *flags, *more, "-f", "-", "-o", "json", input=dump(manifests))
        return json.loads(reply)["items"]

    sets = [m.statefulset(namespace, f"set-{n}", 0, pod=POD) for n in range(len(EDITS))]
    # What others add must stay, and be no change.
    theirs = {"metadata": {"annotations": {"restartedAt": "now"}}}
    live = [lab.patch(each, {"spec": {"template": theirs}}) for each in apply(sets)]
    assert check(reader, namespace, dump(sets))["changes"] == []

    new = [edited(each, *edit) for each, edit in zip(sets, EDITS, strict=True)]
    said = {change["name"] for change in check(reader, namespace, dump(new))["changes"]}
    stored = apply(new, "--dry-run=server")
    verdicts = [
        (a["spec"] != z["spec"], a["metadata"]["name"] in said) for a, z in zip(live, stored, strict=True)
    ]
    assert [edit for edit, (truth, word) in zip(EDITS, verdicts, strict=True) if truth != word] == []
    assert 10 < len(said) < len(EDITS) - 10


def test_a_larger_pvc_is_a_doubt_where_the_api_server_refuses_it(lab, namespace, reader):
    claim, larger = lab.bound_claim(namespace, "ledger"), m.claim(namespace, "ledger", size="2Gi")
    [change] = check(reader, namespace, json.dumps(larger))["changes"]
    assert "StorageClass network allows no expansion" in change["doubts"][0]
    with pytest.raises(ApiError, match="support resize"):
        lab.patch(claim, {"spec": larger["spec"]})
