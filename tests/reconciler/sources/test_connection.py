import gzip
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from reconciler.executor.client import Client
from reconciler.executor.progress import StepProgress
from reconciler.sources import connection as module
from reconciler.sources.connection import Patience
from reconciler.sources.errors import BadCertificate, ClusterError, Rejected, TimedOut, Unreachable
from reconciler.sources.kubeconfig import from_file, from_inline
from tests.lab import manifests as m
from tests.lab.processes import free_port
from tests.lab.proxy import fail, lose_reply
from tests.reconciler.sources.scripted_server import ScriptedServer, encoded

NO_PAUSES = Patience(connect=60, reply=60, pauses=(0, 0, 0))
IMPATIENT = replace(NO_PAUSES, reply=0.5)


def connect(server, patience=NO_PAUSES, **cluster):
    connection = from_inline(server.kubeconfig(**cluster))
    connection.patience = patience
    return connection


def status(message):
    return {"kind": "Status", "message": message}


def test_reads_share_one_socket_and_send_the_token(server):
    ports = []
    server.answer = lambda request: (ports.append(request.client_address[1]), request.reply(200, b"ok"))
    with connect(server) as connection:
        assert [connection.get("/a", watch=True, skipped=None), connection.get("/b c?")] == [b"ok", b"ok"]
    assert [path for _, path, _ in server.requests] == ["/a?watch=true", "/b%20c%3F"]
    assert server.tokens_seen == ["token-of-the-test"] * 2
    assert ports[0] == ports[1]
    assert connection.bytes_read == 4


def test_a_name_cannot_lead_to_another_path(server):
    with pytest.raises(ClusterError, match="not the path of an object"):
        connect(server).send("DELETE", "/api/v1/namespaces/shop/pods/..", {}, dry_run=False)
    assert server.requests == []


def test_two_clusters_never_see_each_others_token(server, tmp_path):
    with ScriptedServer(tmp_path / "other") as other, ThreadPoolExecutor(4) as pool:
        both = [from_inline(s.kubeconfig({"token": token})) for s, token in ((server, "a"), (other, "b"))]
        list(pool.map(lambda connection: connection.get("/"), both * 4))
    assert (server.tokens_seen, other.tokens_seen) == (["a"] * 4, ["b"] * 4)


def test_a_path_in_the_servers_address_is_kept(server):
    connect(server).get("/api")
    from_inline(server.kubeconfig(server=f"{server.url}/k8s/clusters/c-1/")).get("/api")
    assert [path for _, path, _ in server.requests] == ["/api", "/k8s/clusters/c-1/api"]


@pytest.mark.parametrize(("code", "attempts"), [(429, 4), (500, 4), (503, 4), (403, 1), (404, 1), (401, 1)])
def test_only_passing_failures_are_retried(server, code, attempts):
    server.answer = lambda request: request.reply(code, status("no"))
    with pytest.raises(Rejected) as raised:
        connect(server).get("/")
    assert (raised.value.status, len(server.requests)) == (code, attempts)


@pytest.mark.parametrize(("header", "waits"), [("3", [3, 3, 3]), ("3600", []), ("soon", [0, 0, 0])])
def test_retry_after_is_honoured_or_the_read_gives_up(server, monkeypatch, header, waits):
    slept = []
    monkeypatch.setattr(module, "time", type("Clock", (), {"sleep": slept.append}))
    server.answer = lambda request: request.reply(429, status("later"), Retry_After=header)
    with pytest.raises(Rejected):
        connect(server).get("/")
    assert slept == waits


@pytest.mark.parametrize(
    "opening",
    [
        b"HTTP/1.1 200 OK\r\nX-Slow: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n" + b" " * 20_000_000,
        b"HTTP/1.1 500 Oops\r\nContent-Length: 9999999\r\n\r\n",
    ],
    ids=["headers", "body", "after a burst", "an error's body"],
)
def test_a_reply_that_drips_for_ever_times_out_once(server, opening):
    def drip(request):
        request.wfile.write(opening)
        while not server.closing.wait(0.05):
            request.wfile.write(b"x")

    server.answer = drip
    with pytest.raises(TimedOut):
        connect(server, IMPATIENT).get("/")
    assert len(server.requests) <= 1


def test_a_server_that_never_shakes_hands_times_out(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connection = from_inline(server.kubeconfig(server=f"https://127.0.0.1:{silent.getsockname()[1]}"))
        connection.patience = Patience(connect=0.2)
        with pytest.raises(TimedOut, match="timed out"):
            connection.get("/")


def test_a_closed_port_is_named(server):
    connection = from_inline(server.kubeconfig(server=f"https://127.0.0.1:{free_port()}"))
    connection.patience = NO_PAUSES
    with pytest.raises(Unreachable, match=r"Cannot connect to https://127.0.0.1:\d+: Connection refused"):
        connection.get("/")


@pytest.mark.parametrize("code", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(server, tmp_path, code):
    with ScriptedServer(tmp_path / "other") as other:
        server.answer = lambda request: request.reply(code, b"", Location=f"{other.url}/taken")
        with pytest.raises(Rejected, match="redirects are not followed"):
            connect(server).get("/")
        assert connect(server).send("DELETE", "/x", {}, dry_run=False)[0] == code
        assert other.requests == []
    assert len(server.requests) == 2


def test_an_error_quotes_neither_the_token_nor_a_strangers_page(server):
    server.answer = lambda request: request.reply(403, status(request.headers["Authorization"]))
    with pytest.raises(Rejected, match=r"^HTTP 403: Bearer …$"):
        connect(server).get("/")
    server.answer = lambda request: request.reply(403, b"<h1>private wiki</h1>")
    with pytest.raises(Rejected, match=r"^HTTP 403: the reply is not from a Kubernetes API server$"):
        connect(server).get("/")


def test_the_refusal_of_a_write_keeps_the_token_out_of_the_audit_log(server):
    server.answer = lambda request: request.reply(403, status(request.headers["Authorization"]))
    entries = []
    with pytest.raises(Rejected, match=r"^HTTP 403: Bearer …$"):
        Client(connect(server), StepProgress(), entries.append).create(m.pod("shop", "app"))
    assert [entry.call.answer for entry in entries] == ["HTTP 403: Bearer …"]


def test_an_untrusted_certificate_gets_no_request(server, client_pair):
    with pytest.raises(BadCertificate, match="is not trusted"):
        connect(server, **{"certificate-authority-data": encoded(client_pair[0])}).get("/")
    with pytest.raises(BadCertificate, match="mismatch"):
        connect(server, **{"tls-server-name": "other.invalid"}).get("/")
    assert server.requests == []


def test_verification_can_be_turned_off_by_the_kubeconfig(server, recwarn):
    cluster = {"certificate-authority-data": "", "insecure-skip-tls-verify": True}
    assert connect(server, **cluster).get("/") == b"{}"


def test_a_reply_past_the_limit_is_refused_even_when_packed(server, monkeypatch):
    monkeypatch.setattr(module, "MAX_REPLY_BYTES", 2 * 1024**2)
    server.answer = lambda request: request.reply(200, gzip.compress(b" " * 10**7), Content_Encoding="gzip")
    with pytest.raises(ClusterError, match="over 2 MiB"):
        connect(server).get("/")


def chunked(*chunks):
    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in chunks:
            request.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        request.close_connection = True

    return answer


def test_a_stream_gives_whole_lines(server):
    server.answer = chunked(b"one\ntw", b"o", b"\n\nthree\n", b"")
    assert list(connect(server).stream("/")) == [b"", b"one", b"two", b"three"]


@pytest.mark.parametrize("chunks", [(b"one\ntw", b""), (b"one\n",)])
def test_a_stream_that_is_cut_short_says_so(server, chunks):
    server.answer = chunked(*chunks)
    lines = connect(server).stream("/")
    assert (next(lines), next(lines)) == (b"", b"one")
    with pytest.raises(Unreachable, match="cut short"):
        next(lines)


def test_a_dry_run_delete_leaves_the_object_where_a_query_alone_would_not(lab, namespace):
    pod = lab.create(m.pod(namespace, "a", nodeSelector={"pool": "none"}))
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    code, _ = from_file(lab.kubeconfig).send("DELETE", lab.path_of(pod), options, dry_run=True)
    assert code == 200
    assert "deletionTimestamp" not in lab.refresh(pod)["metadata"]
    assert "dryRun" not in options

    lab.request("DELETE", lab.path_of(pod), options, dryRun="All")
    assert lab.refresh(pod) is None


def test_every_other_dry_run_changes_nothing_and_the_same_write_then_does(lab, namespace):
    pod = lab.create(m.pod(namespace, "a", nodeSelector={"pool": "none"}))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
    eviction["deleteOptions"] = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    writes = [
        ("PATCH", lab.path_of(pod), {"metadata": {"labels": {"seen": "yes"}}}),
        ("POST", lab.path("PersistentVolumeClaim", namespace), m.claim(namespace, "c")),
        ("POST", f"{lab.path_of(pod)}/eviction", eviction),
    ]
    connection = from_file(lab.kubeconfig)
    assert [connection.send(*write, dry_run=True)[0] for write in writes] == [200, 201, 201]
    assert lab.refresh(pod)["metadata"].keys().isdisjoint({"labels", "deletionTimestamp"})
    assert lab.list("PersistentVolumeClaim", namespace) == []

    replies = [connection.send(*write, dry_run=False)[1] for write in writes]
    assert json.loads(replies[0])["metadata"]["labels"] == {"seen": "yes"}
    assert len(lab.list("PersistentVolumeClaim", namespace)) == 1
    assert lab.refresh(pod) is None


def test_a_write_is_never_repeated(lab, namespace, proxy):
    path = lab.path_of(lab.create(m.pod(namespace, "a")))
    proxy.on("DELETE", "/pods/a", fail(503, retry_after=0))
    proxy.on("DELETE", "/pods/a", lose_reply())
    connection = from_file(proxy.kubeconfig)
    assert connection.send("DELETE", path, {}, dry_run=False)[0] == 503
    with pytest.raises(Unreachable):
        connection.send("DELETE", path, {}, dry_run=False)
    assert len(proxy.requests) == 2


def test_a_request_leaves_the_kubernetes_package_whole_for_other_importers(server):
    program = (
        "import sys\n"
        "from reconciler.sources.kubeconfig import from_inline\n"
        "from_inline(sys.stdin.read()).get('/apis')\n"
        "import kubernetes\n"
        "print(kubernetes.config.load_kube_config.__name__, kubernetes.watch.Watch.__name__)\n"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], input=server.kubeconfig(), text=True)
    assert loaded.split() == ["load_kube_config", "Watch"]
