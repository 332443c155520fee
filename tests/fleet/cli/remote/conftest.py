"""The commands run in this process and call the real API over HTTP."""

import io
import json
import time
import uuid

import pytest
from typer.testing import CliRunner

from fleet.cli.main import app
from fleet.cli.remote import deciding, protection, reads
from fleet.models import Cluster, Plan
from fleet.services.admin.accounts import tokens
from fleet.services.loop import applying, reconcile


class Terminal:
    def __init__(self, url, monkeypatch):
        self.url = url
        self._monkeypatch = monkeypatch

    def act_as(self, user, **options):
        self._monkeypatch.setenv("FLEETKEEPER_SERVER", self.url)
        self._monkeypatch.setenv("FLEETKEEPER_TOKEN", tokens.create(None, user, **options)[1])

    def __call__(self, *words, code=0, piped=None, typed=None):
        """`typed` comes from a terminal, and `piped` from a pipe."""
        with self._monkeypatch.context() as patch:
            if typed is not None:
                patch.setattr("typer.testing.make_input_stream", lambda *_: _Keyboard(typed.encode()))
            result = CliRunner().invoke(app, list(map(str, words)), input=piped, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *words, **options):
        return json.loads(self(*words, "-o", "json", **options).stdout)


class _Keyboard(io.BytesIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(live_server, admin, monkeypatch, tmp_path):
    """Runs a command as an admin of the fleet."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    opened = Terminal(live_server.url, monkeypatch)
    opened.act_as(admin)
    return opened


@pytest.fixture
def worker(stage, monkeypatch):
    """Gives each approved plan a turn whenever a command waits. `stage` stands in for the cluster."""

    def work(_seconds):
        for plan in Plan.objects.active():
            stage.run(plan)

    monkeypatch.setattr(deciding, "sleep", work)


@pytest.fixture
def real_worker(terminal, monkeypatch):
    """Does the reads and plans that are due whenever a command waits, on the clusters that are registered."""

    def work(_seconds):
        for pk in Cluster.objects.values_list("pk", flat=True):
            reconcile.reconcile(pk, only_if_due=True)
        for plan in Plan.objects.active():
            applying.run(plan.pk)
            time.sleep(0.1)

    for module in (deciding, protection, reads):
        monkeypatch.setattr(module, "sleep", work)


@pytest.fixture
def name():
    """The lab is shared, so each test's objects have a name of their own."""
    return f"c{uuid.uuid4().hex[:8]}"


@pytest.fixture
def connect(terminal, proxy, lab, name):
    """The person's kubeconfig leads through the fault proxy."""

    def run(*words, command="connect", **options):
        return terminal(command, name, "--kubeconfig", proxy.kubeconfig, *words, **options)

    return run
