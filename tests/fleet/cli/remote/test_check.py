"""`check --cluster`, and the scripts of the GitHub Action and the GitLab template as they are shipped."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from fleet.models import Cluster
from fleet.services.reports import checks
from tests import builders as b
from tests.fleet.cli.checkouts import GitRepository, application, claim, declared

ROOT = Path(__file__).parents[4]
BY_ARGO = {"argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:shop/scratch"}
SETTINGS = declared("v1", "ConfigMap", "settings")


@pytest.fixture
def repository(stage, terminal, tmp_path, monkeypatch):
    stage.holds(b.node(), b.stored(annotations=BY_ARGO))
    return GitRepository(tmp_path, monkeypatch)


def test_files_are_checked_by_the_server_which_is_sent_no_secret(repository, terminal, monkeypatch):
    sent, check = [], checks.check_manifests
    monkeypatch.setattr(checks, "check_manifests", lambda *a, **k: sent.append((a, k)) or check(*a, **k))
    secret = declared("v1", "Secret", "password") | {"stringData": {"a": "hush"}}
    repository.write({"old.yaml": [claim(), secret], "new.yaml": secret})
    report = terminal.json(
        "check", "new.yaml", "--base", "old.yaml", "-n", "shop", "--cluster", "prod", code=1
    )
    assert (report["deleted_claims"], "password" in str(sent), "hush" in str(sent)) == (
        ["shop/scratch"],
        True,
        False,
    )


def test_an_application_is_followed_to_the_registered_cluster_of_its_address(repository, terminal):
    Cluster.objects.update(server="https://prod.example.invalid")
    there, nowhere = (
        application({"path": "app"}, {"server": f"https://{n}.example.invalid"}) for n in ("prod", "x")
    )
    for manifest, code in ((there, 1), (nowhere, 2)):
        repository.commit({"apps/shop.yaml": manifest, "app/data.yaml": claim(), "app/a.yaml": SETTINGS})
        repository.write({"app/data.yaml": None})
        result = terminal("check", "--since", "main", "apps", "--cluster", "prod", code=code)
    assert "no known cluster" in " ".join(result.stdout.split())


class CommentsStandIn(BaseHTTPRequestHandler):
    """Stands in for the comments of GitHub and GitLab, which have the same shape."""

    def answer(self):
        comments, body = self.server.comments, self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.calls.append((self.command, self.path.partition("?")[0], self.headers["Authorization"]))
        if self.command == "POST":
            comments.append({"id": len(comments) + 1} | json.loads(body))
        elif body:
            comments[int(self.path.rpartition("/")[2]) - 1] |= json.loads(body)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(comments).encode())

    do_GET = do_POST = do_PUT = do_PATCH = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with HTTPServer(("127.0.0.1", 0), CommentsStandIn) as server:
        server.comments, server.calls, server.status = [{"id": 1, "body": "Looks good"}], [], 200
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def github_job(address, base, folder):
    (folder / "event.json").write_text(json.dumps({"pull_request": {"number": 7}}))
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    environment = {
        "BASE": base,
        "CLUSTER": "prod",
        "PATHS": "",
        "GITHUB_TOKEN": "t",
        "GITHUB_API_URL": address,
        "GITHUB_REPOSITORY": "a/b",
        "GITHUB_EVENT_PATH": f"{folder}/event.json",
        "GITHUB_STEP_SUMMARY": f"{folder}/summary.md",
    }
    return ["bash", "-eo", "pipefail", "-c", script], environment, ("PATCH", "/repos/a/b/issues/comments/2")


def gitlab_job(address, base, _folder):
    [script] = yaml.safe_load((ROOT / "ci/gitlab.yml").read_text())["data-check"]["script"]
    environment = {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        "FLEETKEEPER_CLUSTER": "prod",
        "GITLAB_TOKEN": "t",
        "GITLAB_CI": "true",
        "CI_API_V4_URL": address,
        "CI_MERGE_REQUEST_PROJECT_ID": "3",
        "CI_MERGE_REQUEST_IID": "7",
    }
    return ["sh", "-ec", script], environment, ("PUT", "/projects/3/merge_requests/7/notes/2")


@pytest.mark.parametrize("job", [github_job, gitlab_job])
def test_a_job_keeps_one_comment_and_runs_again_in_the_same_clone(repository, site, tmp_path, job):
    targets = {"targets": [{"path": "app", "namespace": "shop"}]}
    base = repository.commit({".fleetkeeper.yaml": targets, "app/data.yaml": claim(), "app/a.yaml": SETTINGS})
    command, environment, edit = job(f"http://127.0.0.1:{site.server_port}", base, tmp_path)
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "NO_PROXY": "127.0.0.1",
    }

    def run():
        return subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, check=False
        )

    repository.commit({"app/data.yaml": None})
    assert (run().returncode, "destroys 10 GiB" in site.comments[-1]["body"]) == (1, True)
    repository.commit({"app/data.yaml": claim()})
    assert (run().returncode, len(site.comments), site.calls[-1]) == (0, 2, (*edit, "Bearer t"))
    assert "no data at stake" in site.comments[-1]["body"]
    site.status = 403
    refused = run()
    assert (refused.returncode, "the site answered 403" in refused.stderr) == (0, True)
