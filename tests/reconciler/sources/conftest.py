import pytest

from tests.lab.credentials import write_certificate
from tests.reconciler.sources.scripted_server import ScriptedServer


@pytest.fixture
def server(tmp_path):
    with ScriptedServer(tmp_path / "server") as running:
        yield running


@pytest.fixture
def client_pair(tmp_path):
    """The paths of a client certificate and its key."""
    (tmp_path / "client").mkdir()
    return write_certificate(tmp_path / "client")
