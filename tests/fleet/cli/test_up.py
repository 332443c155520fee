import contextlib
import os
import re
import signal
import socket
import stat
import subprocess

import pytest
import requests

from tests.lab.product import Product
from tests.lab.waiting import eventually


def processes(up):
    """The command of each live process in the group that `up` leads, by its id."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pgid=,pid=,stat=,args="], text=True)
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(pid): args for group, pid, state, args in rows if int(group) == up.pid and state[0] != "Z"}


def scheduler(up):
    return next((pid for pid, command in processes(up).items() if command.endswith(" beat")), None)


def start(product):
    up = product.start("up", "--port", product.port)
    up.wait_until(lambda: "Ctrl-C" in up.output())
    return up


def test_from_a_fresh_home_to_a_cluster_that_was_read_and_back_to_nothing(lab):
    user = lab.user()
    with Product({"KUBECONFIG": str(user.kubeconfig)}) as product:
        del product.env["FLEETKEEPER_URL"]
        up = start(product)
        with requests.Session() as browser:
            browser.trust_env = False
            first_page = browser.get(re.search(r"http://\S+", up.output())[0])
            assert "Sign out" in first_page.text
            for path in re.findall(r'(?:src|href)="(/static/[^"#]+)"', first_page.text):
                assert browser.get(product.url + path).ok, path

        assert product.add_user("kim", "viewer").startswith(f"{product.url}/")
        api = product.client("kim")
        (cluster,) = eventually(lambda: [row for row in api.rows("clusters/") if row["last_read_at"]])
        assert (cluster["allow_writes"], user.writes()) == (False, [])
        assert "already running" in product.cli("up", "--port", 0, check=False).stderr
        assert [
            path.name for path in product.home.iterdir() if stat.S_IMODE(path.stat().st_mode) & 0o77
        ] == []

        os.killpg(up.pid, signal.SIGINT)
        assert up.process.wait(120) == 0
        assert processes(up) == {}
        assert len(up.output().splitlines()) == 6, up.output()


def test_a_port_that_is_taken_is_named_before_anything_is_set_up(own_servers):
    with Product() as product, socket.create_server(("127.0.0.1", product.port)):
        done = product.cli("up", "--port", product.port, check=False)
        assert (done.returncode, (product.home / "fleetkeeper.sqlite3").exists()) == (1, False)
        assert done.stderr.startswith(f"Error: Port {product.port} is in use")


@pytest.mark.slow
def test_a_child_that_dies_comes_back_and_one_that_keeps_dying_stops_everything(own_servers):
    with Product() as product:
        up, killed = start(product), []
        for _ in range(3):
            killed.append(eventually(lambda: (pid := scheduler(up)) not in killed and pid))
            os.kill(killed[-1], signal.SIGKILL)
        assert up.process.wait(120) == 1
        assert up.output().count("Starting it again") == 2
        eventually(lambda: processes(up) == {})


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_supervisor_and_the_port_is_free_at_once(own_servers, how):
    with Product() as product:
        up = start(product)
        assert len(processes(up)) >= 5
        with contextlib.closing(socket.create_connection(("127.0.0.1", product.port))):
            up.process.send_signal(how)
            eventually(lambda: processes(up) == {})
        assert "key=" in start(product).output()
