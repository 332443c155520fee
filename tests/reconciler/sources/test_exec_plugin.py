import json
import os
import ssl

import pytest

from reconciler.sources import exec_plugin
from reconciler.sources.errors import BadCredentials, Rejected
from reconciler.sources.kubeconfig import from_file

# Counts its runs in `runs`, and gives the count as the token.
COUNTING = (
    """echo >> runs; echo '{"status": {"token": "run-'$(grep -c '' runs)'", "expirationTimestamp": "%s"}}'"""
)
FAR, PAST = "2999-01-01T00:00:00Z", "2001-01-01T00:00:00Z"


@pytest.fixture
def with_plugin(server, tmp_path):
    def write(script, **fields):
        (tmp_path / "plugin").write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        (tmp_path / "plugin").chmod(0o755)
        plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "./plugin", "env": None}
        (tmp_path / "config").write_text(server.kubeconfig({"exec": plugin | fields}))
        return tmp_path / "config"

    return write


def test_a_token_is_kept_between_connections_until_it_expires(server, with_plugin):
    path = with_plugin(COUNTING % FAR)
    from_file(path).get("/")
    from_file(path).get("/")
    assert server.tokens_seen == ["run-1", "run-1"]


def test_an_expired_token_is_renewed(server, with_plugin):
    connection = from_file(with_plugin(COUNTING % PAST))
    connection.get("/")
    connection.get("/")
    assert server.tokens_seen == ["run-1", "run-2"]


def test_a_refused_token_is_renewed_once(server, with_plugin):
    server.answer = lambda request: request.reply(401, {})
    with pytest.raises(Rejected, match="HTTP 401"):
        from_file(with_plugin(COUNTING % FAR)).get("/")
    assert server.tokens_seen == ["run-1", "run-2"]


def test_it_gets_its_arguments_environment_and_cluster(server, with_plugin, tmp_path):
    script = """printf %s "$KUBERNETES_EXEC_INFO" > info; echo '{"status": {"token": "'"$1 $ZONE"'"}}'"""
    fields = {"args": ["$HOME;"], "env": [{"name": "ZONE", "value": "eu"}], "provideClusterInfo": True}
    from_file(with_plugin(script, **fields)).get("/")
    assert server.tokens_seen == ["$HOME; eu"]
    assert json.loads((tmp_path / "info").read_text()) == {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": server.cluster},
    }


def test_it_can_give_a_certificate(server, with_plugin, client_pair, tmp_path):
    certificate, key = client_pair
    server.tls.verify_mode = ssl.CERT_REQUIRED
    server.tls.load_verify_locations(certificate)
    status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    (tmp_path / "reply").write_text(json.dumps({"status": status}))
    assert from_file(with_plugin("cat reply")).get("/") == b"{}"


def test_one_that_hangs_is_stopped_with_its_children(server, with_plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT_SECONDS", 1)
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(BadCredentials, match="gave no answer in 1 s"):
        from_file(with_plugin("sleep 900 > held & wait")).get("/")
    # The pipe ends only when the child that holds it has gone.
    os.set_blocking(held, True)
    with os.fdopen(held) as pipe:
        assert pipe.read() == ""
    assert server.requests == []


@pytest.mark.parametrize(
    ("script", "fields", "message"),
    [
        ("echo 'Session expired: run login' >&2; exit 3", {}, "exit code 3: Session expired: run login$"),
        ('echo "bad $KEY" >&2; exit 1', {"env": [{"name": "KEY", "value": "hunter2-hunter2"}]}, ": bad …$"),
        ('echo "bad $1" >&2; exit 1', {"args": ["--client-secret=hunter2-hunter2"]}, ": bad …$"),
        (f"echo 'got {'hunter2' * 9}' >&2; exit 1", {}, ": got …$"),
        ("echo hunter2", {}, "printed no ExecCredential"),
        ("", {"command": "./absent", "installHint": "Install it."}, "No such file or directory. Install it."),
    ],
)
def test_a_failure_is_explained_with_no_secret_and_no_anonymous_call(
    server, with_plugin, script, fields, message
):
    with pytest.raises(BadCredentials, match=message) as raised:
        from_file(with_plugin(script, **fields)).get("/")
    assert "hunter2" not in str(raised.value)
    assert server.requests == []
