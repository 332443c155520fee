import http.server
import json
import stat
import subprocess
import sys
import threading

import pytest

from fleet.cli.remote import logins
from fleet.services.admin.accounts import tokens
from tests.fleet.cli.running import run


@pytest.fixture
def token(terminal, approver, monkeypatch):
    """A token that is in neither the environment nor a file."""
    monkeypatch.delenv("FLEETKEEPER_SERVER")
    monkeypatch.delenv("FLEETKEEPER_TOKEN")
    return tokens.create(None, approver)[1]


@pytest.fixture
def redirector(terminal):
    """Another server on loopback, which records each request's Authorization and redirects to ours."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers["Authorization"])
            self.send_response(302)
            self.send_header("Location", terminal.url + self.path)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_login_is_saved_for_its_owner_alone_until_logout(terminal, token, cluster):
    assert "fleetkeeper login URL" in terminal("findings", code=2).stderr

    said = terminal("login", f"{terminal.url}/findings/?q=x", piped=f"\ufeff{token}\r\n").output
    assert "as april: approver of the fleet" in said and token not in said
    assert stat.S_IMODE(logins.file().stat().st_mode) == 0o600
    assert terminal.json("clusters")["results"][0]["name"] == "prod"

    logins.file().chmod(0o644)
    assert "chmod 600" in terminal("clusters", code=2).stderr
    logins.file().chmod(0o600)
    terminal("logout")
    assert token not in logins.file().read_text()
    terminal("clusters", code=2)


def test_a_token_that_the_server_refuses_is_not_saved(terminal, token):
    assert "unknown, expired or revoked" in terminal("login", terminal.url, piped="wrong", code=2).stderr
    assert "not a token" in terminal("login", terminal.url, piped="", code=2).stderr
    assert not logins.file().exists()


def test_a_token_goes_only_to_its_own_server(terminal, token, redirector, monkeypatch):
    terminal("login", terminal.url, piped=token)

    monkeypatch.setenv("http_proxy", redirector.url)
    monkeypatch.setenv("no_proxy", "")
    terminal("clusters")
    monkeypatch.setenv("FLEETKEEPER_SERVER", redirector.url)
    assert "No token is saved" in terminal("clusters", code=2).stderr
    monkeypatch.delenv("FLEETKEEPER_SERVER")
    monkeypatch.setenv("FLEETKEEPER_TOKEN", "of-some-other-server")
    assert "Set both" in terminal("clusters", code=2).stderr

    assert redirector.seen == []


def test_a_redirect_is_not_followed(terminal, redirector, monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_SERVER", redirector.url)
    assert "HTTP 302" in terminal("clusters", code=2).stderr


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("http://fleet.invalid", "could be read on the way"),
        ("https://kim:secret@fleet.invalid", "no password"),
        ("ftp://fleet.invalid", "must look like"),
        ("https://fleet.invalid:port", "must look like"),
        ("", "must look like"),
    ],
)
def test_a_bad_address_is_refused_before_any_request(address, cause):
    result = run("login", address, stdin="token")
    assert (result.exit_code, cause in result.stderr, "secret" in result.stderr) == (2, True, False)


def test_an_address_has_one_spelling():
    spellings = ("Fleet.invalid", " https://fleet.invalid:443/ ", "https://fleet.invalid/api/v1/")
    assert set(map(logins.checked_address, spellings)) == {"https://fleet.invalid"}


def test_help_shows_three_families_and_loads_nothing_heavy():
    script = """
import json, sys
from fleet.cli.main import app
app(["--help"], standalone_mode=False)
print(json.dumps(list(sys.modules)), file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    titles = (
        "With a kubeconfig alone",
        " scan ",
        "With a server to call",
        " findings ",
        "On the server itself",
        " migrate ",
    )
    places = [done.stdout.index(title) for title in titles]
    assert places == sorted(places)
    heavy = {
        "django",
        "requests",
        "urllib3",
        "kubernetes",
        "yaml",
        "celery",
        "rich",
        "reconciler.planner.scan",
    }
    assert not heavy & set(json.loads(done.stderr))
