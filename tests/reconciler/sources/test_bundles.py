"""Folders and archives as troubleshoot.sh and must-gather lay them out."""

import io
import json
import tarfile

import pytest
import yaml

from reconciler.sources.dump import read_dump
from reconciler.sources.errors import BadFile
from tests import builders as b
from tests.fleet.cli.running import run, run_json

CLAIMS, VOLUMES = zip(b.stored("used"), b.stored("orphan"), b.stored("named"), strict=True)
POD = b.pod(claims=["used"])
THING = b.manifest("example.com/v1", "Thing", "named")


def typed(kind, *items, api_version="v1"):
    return {"apiVersion": api_version, "items": list(items) or None, "kind": f"{kind}List", "metadata": {}}


def untyped(*items):
    return [
        {key: value for key, value in item.items() if key not in ("apiVersion", "kind")} for item in items
    ]


SUPPORT_BUNDLE = {
    "version.yaml": {"apiVersion": "troubleshoot.sh/v1beta2", "kind": "SupportBundle", "spec": {}},
    "analysis.json": [{"name": "node.check", "involvedObject": {"kind": "Pod", "apiVersion": "v1"}}],
    "cluster-info/cluster_version.json": {"info": {"major": "1"}, "string": "v1.34.3"},
    "cluster-resources/resources.json": [{"groupVersion": "v1", "resources": [{"kind": "Pod"}]}],
    "cluster-resources/auth-cani-list/shop.json": [{"verbs": ["*"]}],
    "cluster-resources/nodes.json": typed("Node", b.node()),
    "cluster-resources/pvs.json": typed("PersistentVolume", *VOLUMES),
    "cluster-resources/pvcs/shop.json": typed("PersistentVolumeClaim", *CLAIMS),
    "cluster-resources/pods/shop.json": typed("Pod", POD),
    "cluster-resources/pods/default.json": typed("Pod"),
    "cluster-resources/pods/logs/shop/app/app.log": "started",
    "cluster-resources/custom-resources/things.example.com/shop.json": [THING],
}
OLD_SUPPORT_BUNDLE = SUPPORT_BUNDLE | {
    "cluster-resources/nodes.json": untyped(b.node()),
    "cluster-resources/pods/shop.json": {"metadata": {}, "items": untyped(POD)},
    "cluster-resources/pods/default.json": "null",
    "cluster-resources/pods-errors.json": {},
    "cluster-resources/services/shop.json": untyped(b.manifest("v1", "Service", "web")),
}
MUST_GATHER = {
    "timestamp": "2026-06-01",
    "image/etcd_info/member_list.json": {"header": {}, "members": []},
    "image/monitoring/alertmanager/status.json": "",
    "image/network_logs/flows.json": "{cut",
    "image/cluster-scoped-resources/core/nodes/node-1.yaml": b.node(),
    **{f"image/cluster-scoped-resources/core/persistentvolumes/{n}.yaml": v for n, v in enumerate(VOLUMES)},
    "image/namespaces/shop/core/persistentvolumeclaims.yaml": typed("PersistentVolumeClaim", *CLAIMS),
    "image/namespaces/shop/core/pods.yaml": typed("Pod", POD),
    "image/namespaces/shop/core/secrets.yaml": typed("Secret", b.manifest("v1", "Secret", "key")),
    "image/namespaces/shop/pods/app/app.yaml": POD,
    "image/namespaces/shop/apps/statefulsets.yaml": typed("StatefulSet", api_version="apps/v1"),
    "image/namespaces/shop/example.com/things/named.yaml": THING,
}


def text_of(name, content):
    if isinstance(content, str):
        return content
    return json.dumps(content) if name.endswith(".json") else "---\n" + yaml.safe_dump(content)


def as_folder(files, where):
    for name, content in files.items():
        (where / name).parent.mkdir(parents=True, exist_ok=True)
        (where / name).write_text(text_of(name, content))
    return where


def as_archive(files, where, mode="w:gz"):
    with tarfile.open(where / "bundle.tar.gz", mode) as archive:
        archive.add(as_folder(files, where / "bundle"), "./bundle")
    return where / "bundle.tar.gz"


def scanned(path):
    report = run_json("scan", "-f", path, "--at", b.ago(0))
    offers = {f["object"]["name"]: [remedy["name"] for remedy in f["remedies"]] for f in report["findings"]}
    skipped = {each["file"].rpartition("/")[2] for each in report["skipped"]}
    return offers, [each["kind"] for each in report["unread"]], skipped


NOT_OBJECTS = {"version.yaml", "analysis.json", "cluster_version.json", "resources.json", "shop.json"}


@pytest.mark.parametrize("save", [as_folder, as_archive])
@pytest.mark.parametrize(
    ("files", "skipped"),
    [
        (SUPPORT_BUNDLE, NOT_OBJECTS),
        (OLD_SUPPORT_BUNDLE, NOT_OBJECTS),
        (MUST_GATHER, {"member_list.json", "status.json", "flows.json"}),
    ],
    ids=["support bundle", "old support bundle", "must-gather"],
)
def test_a_bundle_is_read_as_it_is(tmp_path, save, files, skipped):
    assert scanned(save(files, tmp_path)) == ({"orphan": ["quarantine"], "named": []}, [], skipped)


@pytest.mark.parametrize(
    ("name", "content", "unread"),
    [
        ("cluster-resources/pods-errors.json", {"shop": "forbidden"}, ["pods"]),
        ("cluster-resources/pods-errors.json", {"empty": "forbidden"}, []),
        ("cluster-resources/nodes-errors.json", ["forbidden"], ["nodes"]),
        ("cluster-resources/roles-errors.json", {"shop": "forbidden"}, []),
        (
            "cluster-resources/custom-resources/custom-resources-errors.json",
            {"crdList": "no"},
            ["custom resources"],
        ),
        ("cluster-resources/cronjobs/shop.json", '{"items": [{"metad', ["cronjobs.batch"]),
        ("namespaces/shop/apps.kruise.io/clonesets.yaml", "a: ***HIDDEN***", ["clonesets.apps.kruise.io"]),
        ("deployments.json", "", ["deployments.apps"]),
    ],
)
def test_what_may_have_held_a_user_leaves_its_kind_unread(tmp_path, name, content, unread):
    _, kinds, skipped = scanned(as_folder(SUPPORT_BUNDLE | {name: content}, tmp_path))
    assert kinds == unread
    assert name.rpartition("/")[2] in skipped


@pytest.mark.parametrize(
    "content", [json.dumps(typed("Pod", POD))[:-60], json.dumps(POD) + "\n3", json.dumps(untyped(POD))]
)
def test_a_damaged_dump_of_no_known_kind_is_still_an_error(tmp_path, content):
    result = run("scan", "-f", as_folder(SUPPORT_BUNDLE | {"mine.json": content}, tmp_path))
    assert (result.exit_code, "mine.json" in result.stderr) == (2, True)


def test_the_report_names_what_it_skipped_and_a_folder_of_nothing_else_is_an_error(tmp_path):
    assert (
        "flows.json, which is neither JSON nor"
        in run("scan", "-f", as_folder(MUST_GATHER, tmp_path / "a")).stdout
    )
    result = run("scan", "-f", as_folder({"package.json": {"name": "x"}}, tmp_path / "b"))
    assert (result.exit_code, "None of the files has" in result.stderr) == (2, True)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_archive_that_is_cut_short_is_an_error(tmp_path, mode):
    data = as_archive(SUPPORT_BUNDLE, tmp_path, mode).read_bytes().rstrip(b"\0")
    for length in range(512, len(data), 512):
        with pytest.raises(BadFile, match=r"^bundle .*damaged"):
            read_dump([("bundle", io.BytesIO(data[:length]))])


def test_an_archive_is_limited_by_what_it_unpacks_to(tmp_path):
    data = as_archive(SUPPORT_BUNDLE | {"huge.log": " " * 2**20}, tmp_path).read_bytes()
    with pytest.raises(BadFile, match="unpacks to well over"):
        read_dump([("bundle", io.BytesIO(data))], max_bytes=2**16)


def test_a_dump_with_no_pvc_does_not_say_that_one_is_missing(tmp_path):
    db = b.stateful_set()
    folder = as_folder({"dump.json": [b.node(), db, b.member(db, 0, node=None)[0]]}, tmp_path)
    [finding] = run_json("scan", "-f", folder, "--at", b.ago(0))["findings"]
    assert "the file contains no PVC" in finding["summary"]
    assert "does not exist" not in json.dumps(finding)


def test_the_report_counts_what_is_too_young(tmp_path):
    folder = as_folder({"dump.json": [b.node(), b.pod(), *b.stored(age=5)]}, tmp_path)
    words = ("scan", "-f", folder, "--at", b.ago(0))
    assert (run_json(*words)["too_young"], run_json(*words, "-n", "other")["too_young"]) == (1, 0)
    assert "Too new to report yet: 1 object" in run(*words).stdout


def test_a_dump_with_no_podgroup_does_not_say_that_one_is_missing(tmp_path):
    waiting = b.pod(node=None, annotations={"scheduling.k8s.io/group-name": "train"})
    [finding] = run_json("scan", "-f", as_folder({"dump.json": [b.node(), waiting]}, tmp_path))["findings"]
    assert finding["summary"].endswith("train is not in the file, which contains no PodGroup.")
