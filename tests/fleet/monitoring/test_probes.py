import socket

import pytest
import requests

from fleet import beat
from fleet.monitoring import probes
from tests.lab.processes import free_port
from tests.lab.product import Product
from tests.lab.servers import Postgres


def answers(port):
    with requests.Session() as session:
        session.trust_env = False
        return [session.get(f"http://127.0.0.1:{port}/{path}").status_code for path in ("healthz", "readyz")]


def test_a_loop_that_stops_turning_fails_both(db, monkeypatch):
    monkeypatch.setattr(probes, "loop", probes.Loop())
    monkeypatch.setattr(beat, "send", lambda *_, **__: True)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server, port = probes.serve(listening), listening.getsockname()[1]
        assert answers(port) == [200, 503]
        beat.tick()
        assert answers(port) == [200, 200]
        probes.loop.turned_at -= probes.STUCK_AFTER_SECONDS
        assert answers(port) == [503, 503]
        server.shutdown()


@pytest.mark.slow
def test_an_outage_makes_them_unready_and_never_unhealthy(valkey):
    with Postgres() as own, Product({"DATABASE_URL": own.url(), "BROKER_URL": valkey.url()}) as product:
        product.cli("migrate")
        ports = {name: free_port() for name in ("worker", "beat")}
        children = {name: product.start(name, "--probe-port", port) for name, port in ports.items()}
        for name, needed in (("worker", valkey), ("beat", own)):
            for change, expected in ((needed.start, 200), (needed.stop, 503), (needed.start, 200)):
                change()
                children[name].wait_until(
                    lambda port=ports[name], ready=expected: answers(port) == [200, ready]
                )
