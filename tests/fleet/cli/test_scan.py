import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests import builders as b
from tests.fleet.cli.running import FLEETKEEPER, FROM_STDIN, dump, run, run_json
from tests.lab import manifests as m
from tests.lab.api import ApiError
from tests.lab.processes import free_port
from tests.lab.tools import tool
from tests.lab.waiting import eventually

CLEAN = [b.node(), b.pod()]
LITTERED = dump(CLEAN, b.stored("scratch"), b.stored("other", namespace="lab", size="1Gi"))
DOCS = Path(__file__).parents[3] / "docs" / "cli.md"


def found(report):
    return [
        (each["rule"], each["object"]["namespace"], each["object"]["name"]) for each in report["findings"]
    ]


def test_json_has_the_findings_and_marks_a_files_remedies():
    report = run_json("scan", *FROM_STDIN, "-n", "shop", stdin=LITTERED)
    assert found(report) == [("orphan-claim", "shop", "scratch")]
    assert report["unread"] == []
    assert "clonesets.apps.kruise.io" in report["assumed_empty"]
    assert {remedy["unverified"] for remedy in report["findings"][0]["remedies"]} == {True}


def test_a_pipe_gets_one_plain_line_a_finding_with_the_largest_first():
    lines = run("scan", *FROM_STDIN, stdin=LITTERED).stdout.splitlines()
    assert lines[0].split() == ["RULE", "OBJECT", "IMPACT", "REMEDIES", "SUMMARY"]
    assert lines[1].split()[:5] == ["orphan-claim", "pvc/shop/scratch", "10", "GiB", "quarantine"]
    assert lines[2].split()[1] == "pvc/lab/other"
    assert "2 findings in 6 objects." in lines


def test_wide_gives_the_evidence():
    [finding] = run_json("scan", *FROM_STDIN, "-n", "lab", stdin=LITTERED)["findings"]
    text = run("scan", *FROM_STDIN, "-n", "lab", "-o", "wide", stdin=LITTERED).stdout
    assert all(line in text for line in finding["evidence"] + finding["remedies"][0]["assumes"])


def test_an_incomplete_read_never_looks_clean():
    text = run("scan", *FROM_STDIN, stdin=dump(b.node(), b.stored())).stdout
    assert "but the read is incomplete" in text
    assert "pods could not be read: the file contains no Pod." in text


@pytest.mark.parametrize(
    ("stdin", "flags", "code"),
    [
        (LITTERED, [], 0),
        (LITTERED, ["--fail-on-findings"], 1),
        (LITTERED, ["--fail-on-findings", "-n", "elsewhere"], 0),
        (dump(CLEAN), ["--fail-on-findings", "--fail-on-unread"], 0),
        (dump(b.node()), ["--fail-on-unread"], 3),
        (LITTERED[:-9], ["--fail-on-findings"], 2),
    ],
    ids=range(6),
)
def test_exit_codes(stdin, flags, code):
    assert run("scan", *FROM_STDIN, *flags, stdin=stdin).exit_code == code


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-f absent.json", "Cannot read absent.json: No such file"),
        ("-f .", "contains no .json or .yaml file"),
        ("-f -", "Standard input is empty"),
        ("-f - --at yesterday", "is not a time"),
        ("-f - --at 2026-06-01T12:00:00", "no time zone"),
        ("-f - --at 0001-01-01T00:00:00+05:00", "millennium"),
        ("-f - --context a", "not both"),
        ("-f - -n Shop/", "not the name of a namespace"),
        ("-f - --policy absent", "Cannot read absent"),
        ("-f - --policy typo", "unknown field `min_age`"),
        ("--at 2026-06-01T12:00:00Z", "--at goes with --file"),
        ("--context a --all-contexts", "not both"),
        ("", "There is no kubeconfig"),
        ("--all-contexts", "There is no kubeconfig"),
    ],
)
def test_bad_input_exits_2_with_its_cause(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("typo").write_text("min_age: 1")
    result = run("scan", *words.split(), stdin="")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_policy_file_is_applied(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(
        "excluded_namespaces: [shop]\nstorage_prices: {fast: 0.1}"
    )
    assert found(run_json("scan", *FROM_STDIN, "--policy", policy, stdin=LITTERED)) == [
        ("orphan-claim", "lab", "other")
    ]


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "400", "NO_COLOR": ""}
    with subprocess.Popen([FLEETKEEPER, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        chunks = []
        try:
            while chunk := os.read(ours, 65536):
                chunks.append(chunk)
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    return b"".join(chunks).decode()


@pytest.mark.parametrize("output", ["table", "wide", "json"])
def test_text_from_a_cluster_stays_text(output, tmp_path):
    name = "[/bold]:smile:\x1b]0;title\x07\x9b2J\u202e\nend"
    (path := tmp_path / "[red].json").write_text(dump(CLEAN, b.stored(name)))
    words = ["scan", "-f", str(path), "-o", output]
    piped, shown = run(*words).stdout, on_a_terminal(*words)
    for text in (piped, shown):
        assert "[/bold]:smile:\\u001b]0;title\\u0007\\u009b2J\\u202e" in text
        assert not re.search("[\x07\x9b\u202e]|\x1b]", text)
    assert "\x1b" not in piped
    if output == "json":
        assert json.loads(piped)["findings"][0]["object"]["name"] == name
    else:
        assert "\x1b[" in shown


@pytest.mark.parametrize("words", [["scan"], ["preview", "clone/shop/web", "--replicas", "0"]])
def test_a_file_needs_neither_django_nor_a_client_nor_a_home(words, tmp_path):
    owner = b.clone_set()
    done = subprocess.run(
        [sys.executable, "-X", "importtime", FLEETKEEPER, *words, *FROM_STDIN],
        input=dump(b.node(), owner, b.member(owner, "a")),
        env=os.environ | {"FLEETKEEPER_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "msgspec" in loaded
    assert loaded.isdisjoint({"django", "celery", "kubernetes", "urllib3", "yaml", "rich"})
    assert not (tmp_path / "home").exists()


def test_contexts_are_completed(lab):
    environment = {
        "KUBECONFIG": str(lab.kubeconfig),
        "_FLEETKEEPER_COMPLETE": "complete_bash",
        "COMP_WORDS": "fleetkeeper scan --context l",
        "COMP_CWORD": "3",
    }
    done = subprocess.run([FLEETKEEPER], env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout.split() == ["lab"]


@pytest.fixture(scope="module")
def staged(lab):
    """A namespace with an orphan, a claim that a pod uses, and a claim that an idle Deployment names."""
    with lab.scratch_namespace() as namespace:
        for name in ("orphan", "used", "idle"):
            lab.bound_claim(namespace, name)
        lab.create(m.deployment(namespace, "idle", 0, claims=["idle"]))
        lab.wait_ready(lab.create(m.pod(namespace, "app", claims=["used"])))
        yield namespace


@pytest.fixture
def eager(tmp_path):
    (tmp_path / "policy").write_text("min_age_seconds: 0")
    return ["--policy", tmp_path / "policy"]


def test_a_live_scan_works_with_the_printed_role_and_writes_nothing(lab, staged, eager):
    user = lab.user(role_rules(Policy(), writes=False))
    report = run_json("scan", "--kubeconfig", user.kubeconfig, "-n", staged, *eager)
    assert found(report) == [("orphan-claim", staged, "orphan")]
    assert (report["unread"], report["undecided"]) == ([], [])
    assert [remedy["unverified"] for remedy in report["findings"][0]["remedies"]] == [False]
    assert user.writes() == []


def test_credentials_for_one_namespace_can_scan_it(lab, staged, eager):
    user = lab.user([])
    lab.kubectl("create", "role", "reader", "-n", staged, "--verb=list", "--resource=*.*")
    lab.kubectl("create", "rolebinding", "reader", "-n", staged, "--role=reader", f"--user={user.name}")
    eventually(lambda: user.api.open("GET", lab.path("Pod", staged)), ignoring=(ApiError,))
    report = run_json("scan", "--kubeconfig", user.kubeconfig, "-n", staged, *eager)
    assert {each["kind"] for each in report["unread"]} == {
        "persistentvolumes",
        "volumeattachments.storage.k8s.io",
        "nodes",
        "namespaces",
    }
    assert found(report) == [("orphan-claim", staged, "orphan")]
    assert report["findings"][0]["remedies"] == []


def test_all_contexts_goes_on_past_a_dead_one(lab, staged, eager, tmp_path):
    config = json.loads(lab.kubeconfig.read_text())
    config["clusters"].append({"name": "dead", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}})
    config["contexts"].insert(0, {"name": "dead", "context": {"cluster": "dead"}})
    (path := tmp_path / "config").write_text(json.dumps(config))
    result = run("scan", "--kubeconfig", path, "--all-contexts", "-n", staged, *eager, "-o", "json")
    report = json.loads(result.stdout)
    assert result.exit_code == 2
    assert [(each["context"], each["object"]["name"]) for each in report["findings"]] == [("lab", "orphan")]
    assert [(each["context"], bool(each["error"])) for each in report["contexts"]] == [
        ("dead", True),
        ("lab", False),
    ]


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_the_documented_dump_gives_the_findings_of_a_live_scan(lab, staged, eager, tmp_path, form):
    command = re.search(r"```sh\n(kubectl get .*?)```", DOCS.read_text(), re.DOTALL)[1]
    environment = {
        "KUBECONFIG": str(lab.kubeconfig),
        "PATH": f"{tool('kubectl').parent}:{os.environ['PATH']}",
    }
    command = command.replace("-o json", f"-o {form}")
    subprocess.run(["sh", "-ec", command], cwd=tmp_path, env=os.environ | environment, check=True)
    report = run_json("scan", "-f", tmp_path / "dump.json", "-n", staged, *eager)
    assert (found(report), report["unread"]) == ([("orphan-claim", staged, "orphan")], [])
    assert not re.search(r'^ +"?kind"?: "?(Secret|ConfigMap)\b', (tmp_path / "dump.json").read_text(), re.M)


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_cluster_info_dump_is_read_from_a_stream_or_a_directory(lab, staged, eager, tmp_path, form):
    words = ["cluster-info", "dump", "--namespaces", staged, "-o", form]
    (tmp_path / "stream").write_text(lab.kubectl(*words))
    assert "==== START logs" in (tmp_path / "stream").read_text()
    lab.kubectl(*words, "--output-directory", tmp_path / "directory")
    (tmp_path / "claims").write_text(lab.kubectl("get", "pvc,pv", "-n", staged, "-o", form))
    for name in ("stream", "directory"):
        report = run_json("scan", "-f", tmp_path / name, "-f", tmp_path / "claims", "-n", staged, *eager)
        assert (found(report), report["unread"]) == ([("orphan-claim", staged, "orphan")], [])
