import json
from pathlib import Path

import pytest

from tests import builders as b
from tests.fleet.cli.running import FROM_STDIN, dump, run, run_json
from tests.lab import manifests as m
from tests.lab.api import ApiError

WEB = b.clone_set(replicas=2)
DB = b.stateful_set(replicas=1)
ADVANCED = [b.stateful_set(name, api_version="apps.kruise.io/v1beta1", replicas=0) for name in ("db", "log")]
CLUSTER = dump(
    b.node(),
    [WEB, b.member(WEB, "a"), b.member(WEB, "b", node=None)],
    [DB, b.member(DB, 0), ADVANCED, b.stateful_set("log", namespace="other", replicas=0)],
    [b.workload("Deployment", "twin", namespace=namespace, replicas=0) for namespace in ("a", "b")],
)


def preview(words, stdin=CLUSTER):
    return run("preview", *words.split(), *FROM_STDIN, stdin=stdin)


def test_json_names_the_pods_and_claims_that_go():
    result = run_json("preview", "CloneSet/shop/web", "--replicas=1", *FROM_STDIN, stdin=CLUSTER)
    expected = {
        "removed_pods": ["web-b"],
        "held_pods": [],
        "uncertain_pods": [],
        "deleted_claims": ["data-web-b"],
        "stalls": False,
    }
    assert {key: result[key] for key in expected} == expected


def test_the_table_has_what_goes_and_wide_has_what_stays():
    rows = [line.split() for line in preview("clone/web --replicas 1").stdout.splitlines()]
    assert ["web-b", "removed"] in [row[:2] for row in rows]
    assert ["data-web-b", "10", "GiB", "scale-down", "Delete", "destroyed"] in rows
    assert "web-a" not in [row[0] for row in rows if row]
    wide = preview("clone/web --replicas 1 -o wide").stdout
    assert ["web-a", "kept"] in [line.split()[:2] for line in wide.splitlines()]


@pytest.mark.parametrize(
    ("target", "api_version", "name"),
    [
        ("clonesets.apps.kruise.io/shop/web", "apps.kruise.io/v1alpha1", "web"),
        ("clone/web -n shop", "apps.kruise.io/v1alpha1", "web"),
        ("sts/shop/db", "apps/v1", "db"),
        ("statefulsets.v1.apps/shop/db", "apps/v1", "db"),
        ("asts/shop/db", "apps.kruise.io/v1beta1", "db"),
        ("statefulset.apps.kruise.io/shop/db", "apps.kruise.io/v1beta1", "db"),
        ("StatefulSet/shop/log", "apps.kruise.io/v1beta1", "log"),
        ("deploy/twin -n b", "apps/v1", "twin"),
    ],
)
def test_kinds_are_named_as_in_kubectl(target, api_version, name):
    workload = json.loads(preview(f"{target} --replicas 0 -o json").stdout)["workload"]
    assert (workload["api_version"], workload["name"]) == (api_version, name)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("web --replicas 1", "is not KIND/NAMESPACE/NAME"),
        ("clone//web --replicas 1", "is not KIND/NAMESPACE/NAME"),
        ("pod/shop/web --replicas 1", "not a kind that can be previewed"),
        ("clone/shop/wbe --replicas 1", "The file has no CloneSet shop/wbe. Did you mean shop/web?"),
        ("clone/shop/web -n other --replicas 1", 'but -n says "other"'),
        ("deploy/twin --replicas 1", "in each of a, b"),
        ("clone/shop/web --replicas=-1", "replicas"),
        ("clone/shop/web", "Give --replicas"),
        ("node/node-2", "There is no node node-2. Did you mean node-1?"),
        ("nodes", "Name one node"),
        ("node/node-1 -l a=b", "Name one node"),
        ("node/node-1 --replicas 1", "A node has no replicas"),
        ("nodes -l a=b", "No node matches"),
        ("nodes -l a:b", "has an invalid key or value"),
        ("sts/shop/db --replicas 0 --strategy keep-healthy", "keep-healthy"),
    ],
)
def test_bad_input_exits_2_with_its_cause(words, message):
    result = preview(words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_with_no_pods_nothing_is_predicted():
    result = preview("clone/shop/web --replicas 1", dump(b.node(), WEB))
    assert result.exit_code == 2
    assert "the file contains no Pod" in result.stderr


def test_a_live_preview_reads_only_the_contexts_namespace(lab, namespace, tmp_path):
    lab.wait_ready(lab.create(m.statefulset(namespace, "db", 2)))
    user = lab.user()
    config = json.loads(user.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    (tmp_path / "config").write_text(json.dumps(config))
    result = run_json("preview", "sts/db", "--replicas", 1, "--kubeconfig", tmp_path / "config")
    assert result["removed_pods"] == ["db-1"]
    assert {call.namespace for call in user.calls() if call.resource == "pods"} == {namespace}
    assert user.writes() == []


def test_a_pod_that_goes_later_has_a_row():
    hook = {"preDelete": {"labelsHandler": {"hold": "true"}}}
    db = b.stateful_set(api_version="apps.kruise.io/v1beta1", replicas=4, lifecycle=hook)
    cluster = dump(b.node(), db, [b.member(db, n, labels={"hold": "true"}) for n in range(4)])
    rows = [line.split()[:2] for line in preview("asts/db --replicas 1", cluster).stdout.splitlines()]
    assert ["db-1", "later"] in rows


def test_a_drain_is_previewed_as_the_api_server_then_answers_it(lab, namespace):
    owner = lab.create(m.statefulset(namespace, "db", 1, storage_class="local"))
    lab.wait_ready(owner)
    (pod,) = lab.pods_of(owner)
    budget = lab.create(m.disruption_budget(namespace, "db", maxUnavailable=0))
    lab.wait(budget, lambda seen: seen["status"]["currentHealthy"] == 1)
    user, node = lab.user(), pod["spec"]["nodeName"]
    result = run_json("preview", f"node/{node}", "--kubeconfig", user.kubeconfig)
    assert (result["stranded_pods"], result["blocking_budgets"]) == (
        [f"{namespace}/db-0"],
        [f"{namespace}/db"],
    )
    table = run("preview", "-l", f"{b.HOSTNAME}={node}", "--kubeconfig", user.kubeconfig).stdout
    assert f"{namespace}/db-0  stranded" in table
    assert user.writes() == []

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-0"}}
    with pytest.raises(ApiError, match="disruption budget"):
        lab.request("POST", f"{lab.path_of(pod)}/eviction", eviction)


@pytest.mark.parametrize("state", ["paused", "running"])
def test_keda_manages_what_it_scales_and_its_hpa_is_not_the_place_for_the_change(state):
    cluster = (Path(__file__).parents[2] / "cases" / "plans" / f"keda-{state}.json").read_text()
    warnings = json.loads(preview("sts/db --replicas 0 -o json", cluster).stdout)["warnings"]
    [advice] = [each["text"] for each in warnings if each["topic"] == "manager"]
    assert "ScaledObject shop/db-so" in advice
    assert "keda-hpa" not in advice
