"""A real Valkey behind TLS. Settings are read once a process, so each case starts one."""

import subprocess
import sys

import pytest

from tests.lab.credentials import write_certificate
from tests.lab.processes import Child, free_port
from tests.lab.product import Product
from tests.lab.servers import Valkey
from tests.lab.tools import tool

# Beat sends, and a worker reads: between them, every connection that is made to the broker.
CONNECT = """
from fleet.celery import app, send
print(send("prune"))
try:
    app.connection_for_read().ensure_connection(max_retries=0).default_channel.client.ping()
    print("connected")
except Exception as error:
    print(error)
"""


class TlsValkey(Valkey):
    def _prepare(self):
        self.tls_port = free_port()
        self.certificate, self._key = write_certificate(self.folder)

    def _launch(self):
        command = [tool("valkey-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        tls = ["--tls-port", self.tls_port, "--tls-auth-clients", "no"]
        files = ["--tls-cert-file", self.certificate, "--tls-key-file", self._key]
        return Child([*command, *tls, *files], self.folder / "log", cwd=self.folder)


@pytest.fixture(scope="module")
def valkey(own_servers):
    with TlsValkey() as server:
        yield server


@pytest.mark.parametrize(
    ("host", "query", "trusted", "outcome"),
    [
        ("127.0.0.1", "", False, "certificate verify failed"),
        ("127.0.0.1", "", True, "connected"),
        ("127.0.0.1", "?ssl_ca_certs={}", False, "connected"),
        ("localhost", "?ssl_ca_certs={}", False, "Hostname mismatch"),
        ("localhost", "?ssl_cert_reqs=none", False, "connected"),
    ],
)
def test_the_certificate_and_its_name_are_checked_unless_the_url_says_not(
    valkey, host, query, trusted, outcome
):
    env = {"BROKER_URL": f"rediss://{host}:{valkey.tls_port}/0{query.format(valkey.certificate)}"}
    with Product(env | ({"SSL_CERT_FILE": str(valkey.certificate)} if trusted else {})) as product:
        done = subprocess.run(
            [sys.executable, "-c", CONNECT], env=product.env, capture_output=True, text=True, check=True
        )
    sent, read = done.stdout.splitlines()
    assert sent == str(outcome == "connected")
    assert outcome in read
