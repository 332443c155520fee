import json
import os
import socket
import ssl
import subprocess
import sys
import traceback
from datetime import timedelta

import pytest
import yaml

from reconciler.sources import credentials, kubeconfig
from reconciler.sources.connection import Patience
from reconciler.sources.errors import BadCredentials, ClusterError, Rejected
from reconciler.sources.kubeconfig import context_names, from_file, from_inline, in_cluster
from tests.reconciler.sources.scripted_server import encoded, kubeconfig_of

SECRET = "s3cr3t-do-not-show"
NOWHERE = {"server": "https://127.0.0.1:1"}


def write(path, config):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return path


def require_certificate(server, certificate):
    server.tls.verify_mode = ssl.CERT_REQUIRED
    server.tls.load_verify_locations(certificate)


def inline_pair(certificate, key):
    return {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}


@pytest.mark.parametrize(
    ("section", "field", "value"),
    [
        ("user", "exec", lambda path: {"command": "touch", "args": [f"{path}.ran"]}),
        ("user", "auth-provider", lambda path: {"name": "gcp", "config": {"cmd-path": f"touch {path}.ran"}}),
        ("user", "auth-provider", lambda path: {}),
        ("user", "exec", lambda path: {}),
        ("user", "tokenFile", str),
        ("user", "client-certificate", str),
        ("user", "client-key", str),
        ("cluster", "certificate-authority", str),
    ],
)
@pytest.mark.parametrize("in_use", [True, False])
def test_an_inline_kubeconfig_runs_and_reads_nothing(server, tmp_path, section, field, value, in_use):
    # Opening a named pipe blocks, so a read would hang the test.
    os.mkfifo(pipe := tmp_path / "pipe")
    config = json.loads(server.kubeconfig())
    if not in_use:
        config[f"{section}s"].append({"name": "spare", section: {}})
    config[f"{section}s"][-1][section][field] = value(pipe)
    with pytest.raises(BadCredentials, match=f"`{field}` is refused.* Use .*fleetkeeper cluster add"):
        from_inline(json.dumps(config))
    assert list(tmp_path.glob("*.ran")) == server.requests == []


def test_a_plugin_cannot_hide_behind_a_yaml_merge():
    text = yaml.safe_dump({k: v for k, v in kubeconfig_of(NOWHERE, {}).items() if k != "users"})
    text += "x: &x {exec: {command: id}}\nusers: [{name: main, user: {<<: *x}}]\n"
    with pytest.raises(BadCredentials, match="`exec` is refused"):
        from_inline(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no contexts"),
        (SECRET, "not a kubeconfig"),
        (f"users:\n- user:\n    token: {SECRET}: x\n", "not valid YAML: .* at line 3"),
        (f'token: "{SECRET}', "not valid YAML"),
        (f"token: *{SECRET}", "not valid YAML"),
        (f"a: !!python/object/apply:os.getcwd []\ntoken: {SECRET}", "no contexts"),
        (f"a: {SECRET}\n---\nb: 2\n", "several documents"),
        ("\x00\ud800", "not valid YAML"),
        ("[" * 100_000, "nest"),
        ("#" * 2**21, "over 1 MiB"),
        (kubeconfig_of(NOWHERE, {"token": [SECRET]}), "not a kubeconfig"),
        (kubeconfig_of(NOWHERE, {"token": f"{SECRET}\r\nX-Other: 1"}), "line break"),
        (kubeconfig_of(NOWHERE, {"token": f"{SECRET}é"}), "no token has"),
        (kubeconfig_of(NOWHERE, {"token": "REDACTED"}), "--flatten"),
        (kubeconfig_of(NOWHERE, {"client-key-data": f"{SECRET}!"}), "client-key-data. is not PEM"),
        (kubeconfig_of(NOWHERE, {"client-key-data": "aGVsbG8="}), "not a matching"),
        (kubeconfig_of(NOWHERE, {"username": "a", "password": SECRET}), "Use a token"),
        (kubeconfig_of(NOWHERE, {"as": "a\r\nb"}), "printable"),
        (kubeconfig_of(NOWHERE | {"certificate-authority-data": "DATA+OMITTED"}, {}), "--flatten"),
        (kubeconfig_of(NOWHERE | {"certificate-authority-data": "aGVsbG8="}, {}), "not a PEM"),
        (kubeconfig_of(NOWHERE | {"tls-server-name": "a..b"}, {}), "not a host name"),
        (kubeconfig_of(NOWHERE | {"proxy-url": f"ftp://a:{SECRET}@127.0.0.1:1"}, {}), "proxy-url"),
        (kubeconfig_of({"server": f"https://a:{SECRET}@127.0.0.1:1"}, {}), "must be an address"),
        (kubeconfig_of({"server": "file:///etc/hosts"}, {}), "must be an address"),
        (kubeconfig_of({"server": "https://127.0.0.1:99999"}, {}), "must be an address"),
        (kubeconfig_of({}, {}), "must be an address"),
        (kubeconfig_of({"server": "http://cluster.invalid"}, {"token": SECRET}), "https://"),
        (kubeconfig_of(NOWHERE, {}) | {"current-context": "gone"}, 'no context "gone". It has: main'),
        (kubeconfig_of(NOWHERE, {}) | {"users": None}, 'no user "main"'),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_a_bad_kubeconfig_names_its_fault_and_never_the_secret(text, cause):
    with pytest.raises(BadCredentials, match=cause) as raised:
        from_inline(text if isinstance(text, str) else json.dumps(text))
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}---\n".encode(),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    ],
)
def test_a_kubeconfig_is_read_however_it_was_saved(server, tmp_path, save):
    (path := tmp_path / "config").write_bytes(save(yaml.safe_dump(json.loads(server.kubeconfig()))))
    from_file(path).get("/")
    assert server.tokens_seen == ["token-of-the-test"]


def test_a_client_certificate_is_presented_and_no_file_outlives_a_kill(server, client_pair, tmp_path):
    require_certificate(server, client_pair[0])
    (scratch := tmp_path / "scratch").mkdir()
    script = (
        "import os, sys; from reconciler.sources.kubeconfig import from_inline;"
        "connection = from_inline(sys.stdin.read()); connection.get('/'); os.kill(os.getpid(), 9)"
    )
    text = server.kubeconfig(inline_pair(*client_pair))
    environment = os.environ | {"TMPDIR": str(scratch)}
    killed = subprocess.run([sys.executable, "-c", script], input=text, text=True, env=environment)
    assert (killed.returncode, len(server.requests), list(scratch.iterdir())) == (-9, 1, [])

    with pytest.raises(ClusterError):
        from_inline(server.kubeconfig()).get("/")


def test_a_list_merges_as_kubectl_does_and_paths_start_at_their_own_file(
    server, client_pair, tmp_path, monkeypatch
):
    require_certificate(server, client_pair[0])
    cluster = {"server": server.url, "certificate-authority": "tls.crt"}
    user = {"client-certificate": "tls.crt", "client-key": "tls.key", "tokenFile": "token"}
    (tmp_path / "client" / "token").write_text("from-the-file\n")
    whole = kubeconfig_of(cluster, user)
    files = [
        tmp_path / "missing",
        write(tmp_path / "empty", None),
        write(tmp_path / "server" / "a", whole | {"users": []}),
        write(tmp_path / "client" / "b", kubeconfig_of(NOWHERE, user)),
        write(tmp_path / "c", kubeconfig_of(NOWHERE, {}, name="later")),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)) + os.pathsep)
    from_file().get("/")
    assert server.tokens_seen == ["from-the-file"]
    assert context_names() == ["main", "later"]
    assert from_file(context="later").server == NOWHERE["server"]


def test_missing_files_are_named(tmp_path):
    with pytest.raises(BadCredentials, match=f"no kubeconfig at {tmp_path}/none"):
        from_file(tmp_path / "none")
    with pytest.raises(BadCredentials, match=f"{tmp_path}/ca.crt: No such file"):
        from_file(write(tmp_path / "a", kubeconfig_of(NOWHERE | {"certificate-authority": "ca.crt"}, {})))


def test_impersonation_is_honoured(lab):
    config = json.loads(lab.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": "nobody", "as-groups": ["a", "b"]}
    with pytest.raises(Rejected, match='User "nobody" cannot list'):
        from_inline(json.dumps(config)).get("/api/v1/pods")


def test_a_proxy_that_the_kubeconfig_names_is_asked_for_a_tunnel(server):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://me:{SECRET}@127.0.0.1:{proxy.getsockname()[1]}"
        connection = from_inline(server.kubeconfig(**{"proxy-url": url}))
        connection.patience = Patience(connect=0.3, pauses=())
        with pytest.raises(ClusterError) as raised:
            connection.get("/")
        with proxy.accept()[0] as accepted:
            asked = accepted.recv(4096).decode()
    assert asked.startswith(f"CONNECT 127.0.0.1:{server.server_port} ")
    assert "proxy-authorization: basic " in asked.lower()
    assert "token-of-the-test" not in asked
    assert SECRET not in str(raised.value)


@pytest.fixture
def token(server, tmp_path, monkeypatch):
    """The token file of a pod whose API server is `server`."""
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    (tmp_path / "ca.crt").write_bytes(server.certificate.read_bytes())
    (tmp_path / "token").write_text("first")
    return tmp_path / "token"


def test_a_rotated_service_account_token_is_picked_up_in_time(server, token, monkeypatch):
    monkeypatch.setattr(credentials, "TOKEN_FILE_LIFE", timedelta(0))
    connection = in_cluster()
    connection.get("/")
    token.write_text("second")
    connection.get("/")
    assert server.tokens_seen == ["first", "second"]


def test_a_refused_service_account_token_is_read_again(server, token):
    connection = in_cluster()
    connection.get("/")
    token.write_text("second")
    server.answer = lambda request: request.reply(200 if server.tokens_seen[-1] == "second" else 401, {})
    connection.get("/")
    assert server.tokens_seen[-1] == "second"


def test_outside_a_pod_there_is_no_service_account():
    with pytest.raises(BadCredentials, match="not a pod"):
        in_cluster()
