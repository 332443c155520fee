"""The reverse tunnel of docs/connecting.md, with the real OpenSSH. `make test-firewall` runs it, as root.

    the site: the lab on its loopback, a laptop, ssh ──veth──▶ the server: sshd, Fleetkeeper

Both are network namespaces of this run. pytest moves into the first, so no other test runs with this one.
Nothing at the site listens on the link, so connections go one way only, as through a firewall.
"""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.conftest import Deployment
from tests.lab.control_plane import start_lab
from tests.lab.laptop import Laptop
from tests.lab.processes import Child
from tests.lab.waiting import eventually

CLONE_NEWNET = 0x40000000
SITE, SERVER = "192.0.2.1", "192.0.2.2"
RECIPE = (Path(__file__).parents[2] / "docs/connecting.md").read_text().partition("## Behind a firewall")[2]


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


@pytest.fixture(scope="module")
def lab(own_servers):
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "Making a network namespace takes root."
    run("ip", "link", "set", "lo", "up")
    with start_lab() as running:
        yield running


@pytest.fixture
def on_server(lab, tmp_path):
    """The words that run a command in the server's network."""
    with Child(
        ["unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"], tmp_path / "net.log"
    ) as holder:
        holder.wait_until(lambda: "made" in holder.output())
        enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        run("ip", "link", "add", "site", "type", "veth", "peer", "name", "server", "netns", holder.pid)
        for prefix, link, address in (([], "site", SITE), (enter, "server", SERVER)):
            run(*prefix, "ip", "address", "add", f"{address}/30", "dev", link)
            run(*prefix, "ip", "link", "set", link, "up")
        run(*enter, "ip", "link", "set", "lo", "up")
        yield enter


@pytest.fixture
def product(on_server):
    class Remote(Deployment):
        def start(self, *arguments):
            listening = ("--host", SERVER) if arguments[0] == "web" else ()
            command = [*on_server, self.program, *arguments, *listening]
            child = Child(command, self.folder / f"{arguments[0]}.log", env=self.env, cwd=self.folder)
            self.children.append(self._stack.enter_context(child))
            return child

    with Remote() as running:
        running.url = running.env["FLEETKEEPER_URL"] = f"http://{SERVER}:{running.port}"
        running.start_all()
        yield running


@pytest.fixture
def ssh_options(on_server, tmp_path):
    """Starts sshd with the recipe's settings, and gives the options with which ssh logs in to it."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert sshd, "This test needs sshd, from Debian's openssh-server or conda-forge's openssh."
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    (tmp_path / "known").write_text(f"[{SERVER}]:2222 {(tmp_path / 'host.pub').read_text()}")
    [restrictions] = re.findall(r"```text\n(.*?)```", RECIPE, re.DOTALL)
    settings = (
        f"ListenAddress {SERVER}:2222\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
    )
    settings += "PidFile none\nStrictModes no\nAuthenticationMethods publickey\n"
    (tmp_path / "sshd_config").write_text(settings + restrictions.replace("tunnel", "nobody"))
    # As root, sshd would want an account and a directory of its own on this machine.
    as_nobody = ["unshare", "--user", "--map-user=nobody", "--map-group=nogroup"]
    with Child(
        [*on_server, *as_nobody, sshd, "-De", "-f", tmp_path / "sshd_config"], tmp_path / "sshd.log"
    ) as child:
        child.wait_until(lambda: "listening" in child.output())
        known = f"-o UserKnownHostsFile={tmp_path}/known -o IdentitiesOnly=yes -o IdentityAgent=none"
        yield f"-F none -v -p 2222 -i {tmp_path}/user {known}"


def test_a_cluster_that_takes_no_connection_is_read_and_protected_through_a_tunnel(
    product, ssh_options, lab, namespace, tmp_path
):
    tunnel, connect = (
        block.replace("api.site.internal:6443", f"127.0.0.1:{lab.port}")
        .replace("tunnel@fleetkeeper.example.com", f"{ssh_options} nobody@{SERVER}")
        .replace("shop", namespace)
        for block in re.findall(r"```sh\n(.*?)```", RECIPE, re.DOTALL)
    )
    api, volume = product.admin, lab.volume_of(lab.bound_claim(namespace, "uploads"))
    laptop = Laptop(product, lab.kubeconfig, tmp_path, FLEETKEEPER_PLAIN_HTTP="1").log_in(api)

    def open_tunnel(log):
        child = Child(["bash", "-c", tunnel], tmp_path / log, env=laptop.env)
        child.wait_until(lambda: "remote forward success" in child.output())
        return child

    def health():
        api.post("clusters/site/reconcile/")
        return api.get("clusters/site/")["health"]

    laptop.run("fleetkeeper connect site --yes", status=1)
    assert "Cannot connect" in api.get("clusters/site/")["error"]

    with open_tunnel("first.log"):
        assert "Protected 1 PV" in laptop.run(connect)
    assert lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert api.get("clusters/site/")["credentials_renew"]
    eventually(lambda: health() == "failing", interval=1)

    with open_tunnel("second.log"):
        eventually(lambda: health() == "ok", interval=1)
        # A later run, for a new token, keeps the proxy without being given it.
        laptop.run("fleetkeeper connect site --token-lifetime 1d --yes")
