import gzip
import io
import json
import re
import zipfile

import pytest
import yaml

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.pod import Pod
from reconciler.model.workload import Workload
from reconciler.sources.dump import read_dump
from reconciler.sources.errors import BadFile
from tests import builders as b

ITEMS = [b.node(), *b.stored("data"), b.clone_set(), b.pod(claims=["data"], annotations={"note": "café 🚀"})]


def listed(items):
    return {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}}


def typed(item):
    bare = {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
    return {"apiVersion": item["apiVersion"], "kind": f"{item['kind']}List", "items": [bare]}


def as_json(value):
    return json.dumps(value, indent=4, ensure_ascii=False) + "\n"


def as_yaml(value):
    return yaml.safe_dump(json.loads(json.dumps(value)), allow_unicode=True)


def read(*contents, **limits):
    files = (each if isinstance(each, bytes) else each.encode() for each in contents)
    return read_dump(((f"dump-{n}", io.BytesIO(data)) for n, data in enumerate(files, 1)), **limits)


def unread(snapshot):
    return {each.kind: each.reason for each in snapshot.coverage.unread}


def with_logs(text):
    mark = "logs for container app of pod shop/app ===="
    log = f'{as_json(b.pod("only-in-a-log"))}==== END logs for container other ====\n{{"cut'
    return f"{text}==== START {mark}\n{log}==== END {mark}\n"


FORMS = {
    "JSON list": as_json(listed(ITEMS)),
    "YAML list": as_yaml(listed(ITEMS)),
    "JSON array": as_json(ITEMS),
    "JSON lines": "\n".join(map(json.dumps, ITEMS)),
    "JSON documents": "".join(map(as_json, ITEMS)),
    "JSON documents with YAML's separator": "---\n".join(map(as_json, ITEMS)),
    "YAML documents": "# saved\n---\n" + "---\n".join(map(as_yaml, ITEMS)) + "---\n",
    "YAML lists joined by cat": "".join(as_yaml(listed([item])) for item in ITEMS),
    "YAML with aliases": yaml.safe_dump(listed(ITEMS + ITEMS)),
    "YAML with bare times": re.sub(r"'(20\S+Z)'", r"\1", as_yaml(listed(ITEMS))),
    "a list of typed lists": as_json(listed([typed(item) for item in ITEMS])),
    "JSON cluster-info": "".join(with_logs(as_json(typed(item))) for item in ITEMS),
    "YAML cluster-info": "---\n".join(with_logs(as_yaml(typed(item))) for item in ITEMS),
}
SAVES = {
    "plain": str.encode,
    "CRLF and BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip of UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "no last line break": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_snapshot(form, save):
    snapshot = read(SAVES[save](FORMS[form]))
    assert snapshot.by_uid == b.snapshot(ITEMS).by_uid
    assert unread(snapshot) == {}


def test_several_files_are_one_snapshot():
    snapshot = read(
        as_json(ITEMS[0]), as_yaml(listed(ITEMS[1:3])), gzip.compress(as_json(ITEMS[2:]).encode())
    )
    assert snapshot.by_uid == b.snapshot(ITEMS).by_uid
    assert len(snapshot.objects) == len(ITEMS)


def test_pods_and_nodes_must_be_there_and_other_kinds_count_as_empty():
    snapshot = read(as_json(b.claim()), as_json({"apiVersion": "v1", "kind": "PodList", "items": None}))
    assert unread(snapshot) == {"pods": "the file contains no Pod", "nodes": "the file contains no Node"}
    assert snapshot.coverage.from_file
    assert snapshot.gaps([kinds.CLAIM, kinds.CLONE_SET, kinds.CUSTOM]) == []
    assert {kinds.CLONE_SET.key, kinds.CUSTOM.key} <= set(snapshot.coverage.assumed_empty)
    assert kinds.CLAIM.key not in snapshot.coverage.assumed_empty


@pytest.mark.parametrize(
    ("odd", "kind", "reason"),
    [
        (b.pod("bad", volumes=3), kinds.POD, "Pod shop/bad could not be decoded"),
        (b.pod() | {"metadata": {}}, kinds.POD, "a Pod has no name"),
        (b.pod() | {"metadata": "x"}, kinds.POD, "could not be decoded"),
        (b.clone_set("new", version="v2"), kinds.CLONE_SET, "apps.kruise.io/v2, which cannot be read"),
        (b.workload("Deployment", "a", api_version="v1"), kinds.DEPLOYMENT, "unknown type v1 Deployment"),
        (b.pod("b") | {"kind": "pod"}, kinds.POD, "unknown type v1 pod"),
        (b.manifest("a.io/v1", "Thing", "t", labels={"a": []}), kinds.CUSTOM, "Thing shop/t"),
        (typed(b.pod("first")) | {"metadata": {"continue": "abc"}}, kinds.POD, "only the first page"),
    ],
)
def test_what_cannot_be_read_leaves_its_kind_unread(odd, kind, reason):
    snapshot = read(as_json(listed([*ITEMS, odd])))
    assert list(unread(snapshot)) == [kind.key]
    assert reason in snapshot.gaps([kind])[0].reason


def test_any_other_object_is_a_custom_resource_and_secrets_are_dropped():
    thing = b.manifest("a.io/v1", "AllowList", "t", disk={"claimName": "data"})
    secret = b.manifest("v1", "Secret", "s") | {"data": {"key": "aHVudGVyMg=="}}
    [kept] = read(as_json(listed([thing, secret]))).objects
    assert (type(kept), kept.claims) == (CustomResource, (("shop", "data"),))


def test_manifests_that_no_server_has_seen_stay_apart():
    manifests = [b.workload("Deployment", name) | {"metadata": {"name": name}} for name in "ab"]
    workloads = read(as_yaml(listed(manifests))).workloads.values()
    assert [(each.namespace, each.name) for each in workloads] == [("default", "a"), ("default", "b")]


def at_version(manifest, version):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": version}}


@pytest.mark.parametrize("order", [list, reversed])
class TestTheSameObjectTwice:
    def test_the_later_state_wins(self, order):
        copies = [at_version(b.pod(node=None), "99"), at_version(b.pod(), "100")]
        snapshot = read(as_json(b.node()), *map(as_json, order(copies)))
        assert ([pod.status.phase for pod in snapshot.all(Pod)], unread(snapshot)) == (["Running"], {})

    def test_in_two_api_versions_it_is_one(self, order):
        copies = [b.clone_set("x", version=version, uid="1") for version in ("v1alpha1", "v1beta1")]
        snapshot = read(as_json(ITEMS), *map(as_json, order(copies)))
        assert (snapshot.by_uid["1"].api_version, unread(snapshot)) == ("apps.kruise.io/v1beta1", {})
        assert len(snapshot.all(Workload)) == 2

    @pytest.mark.parametrize("other", [at_version(b.pod(uid="another"), "2"), b.pod(claims=["data"])])
    def test_a_contradiction_leaves_the_kind_unread(self, order, other):
        snapshot = read(*map(as_json, order([b.pod(), other])))
        assert "Pod shop/app appears twice" in unread(snapshot)["pods"]


@pytest.mark.parametrize("form", ["JSON list", "YAML list"])
def test_a_list_cut_anywhere_before_its_last_object_ends_is_an_error(form):
    data = FORMS[form].encode()
    for length in range(0, data.rindex(b"List") + 4, 7):
        with pytest.raises(BadFile, match=r"^dump-1 "):
            read(data[:length])


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("dump.json", FORMS["JSON list"])
    return buffer.getvalue()


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ALIAS_TOWER = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(900))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("NAME   READY   STATUS\nweb-0  1/1     Running\n", "not a Kubernetes object.*-o json"),
        (as_yaml(b.pod() | {"kind": "Pod."}), 'misspelt type "v1 Pod."'),
        ('{"name": "a"}', "no `kind`"),
        ('{"apiVersion": "v1", "kind": "Status", "code": 403}', "contains a Status and no objects"),
        ("apiVersion: v1\nkind: Config\n", "contains a Config and no objects"),
        ('{"apiVersion": "v1", "kind": "List", "items": 3}', "not a list"),
        (as_json(listed([None])), "not a Kubernetes object"),
        (as_json(listed(ITEMS) | {"metadata": {"continue": "abc"}}), "one page of a longer list"),
        (FORMS["JSON documents"][:-40], "not whole JSON"),
        (FORMS["YAML documents"].rpartition("  volumes:")[0], "Pod that has no status"),
        (FORMS["JSON cluster-info"][:-60], "middle of a container's log"),
        (gzip.compress(FORMS["JSON list"].encode(), mtime=0)[:-9], "damaged gzip"),
        (FORMS["JSON list"].encode("utf-16")[:-1], "not whole UTF-16"),
        (zipped(), "is an archive"),
        (bytes(range(256)), "not text|not whole"),
        ("kind: Pod\nspec:\n  volumes: [1]\n  volumes: []\n", "a key is repeated at line 4"),
        ("[" * 100_000, "nested too deeply"),
        ("[" * 9 + "]" * 9, "lists nested more than 5"),
        ("a: " + "[" * 300, "nested more than 200"),
        (ALIAS_TOWER, "nested more than 200"),
        (LAUGHS, "aliases repeat more than"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 1000}]", "aliases repeat more than"),
        ("a: &a [*a]", "no finished anchor"),
        (gzip.compress(b" " * 2**25, mtime=0), "unpacks to over 400 times"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_is_named_with_its_fault(content, message):
    with pytest.raises(BadFile, match=f"^dump-2 .*({message})"):
        read(FORMS["JSON list"], content)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([" " * 20_000], "dump-1 is over the limit of 16 KiB"),
        ([gzip.compress(b" " * 20_000)], "dump-1 is over the limit of 16 KiB"),
        ([json.dumps(ITEMS).ljust(9000)] * 2, "dump-2 takes the files over the limit of 16 KiB"),
        (["#" * 5000], "over the limit of 4 KiB for YAML"),
    ],
    ids=["plain", "packed", "together", "YAML"],
)
def test_size_is_limited(contents, message):
    with pytest.raises(BadFile, match=message):
        read(*contents, max_bytes=16 * 1024)
