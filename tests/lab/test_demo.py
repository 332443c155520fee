import json
import os
import re
import signal
import socket
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from reconciler.planner.scan import RULES
from tests.lab import incidents
from tests.lab.demo import shell_setup, start_demo
from tests.lab.laptop import Laptop
from tests.lab.processes import Child
from tests.lab.tools import CHECKOUT
from tests.lab.waiting import eventually

pytestmark = pytest.mark.timeout(900)

OFFERS = {
    "orphan-claim": {"quarantine", "delete"},
    "dead-node": {"fence"},
    "stuck-deletion": set(),
    "unreclaimed-volume": set(),
    "stuck-pod": {"detach-claims", "fence"},
    "stuck-claim": {"delete-finished-pods"},
    "lost-volume": {"release"},
    "released-volume": {"quarantine"},
    "retained-volume": {"restore-policy"},
    "deleted-volume": {"retain-volumes"},
    "deleted-namespace": {"retain-volumes"},
    "data-in-quarantine": {"replace"},
    "stalled-scale-down": {"keep-healthy"},
    "leaked-podgroup": {"delete"},
    "lifted-pause": set(),
    "missing-podgroup": set(),
    "rollout-risk": {"keep-claims"},
}


@pytest.fixture(scope="module")
def demo(own_servers):
    with start_demo() as running:
        yield running


def test_the_demo_shows_every_rule_with_its_remedies(demo):
    _, product = demo
    assert set(OFFERS) == set(RULES), "Stage the new rule in tests/lab/incidents.py."

    def offers_everything():
        offers = {}
        for finding in product.admin.rows("findings/"):
            offers.setdefault(finding["rule"], set()).update(each["name"] for each in finding["remedies"])
        assert offers == OFFERS
        return True

    eventually(offers_everything, interval=0.5)


def test_the_demo_has_a_volume_in_quarantine(demo):
    _, product = demo
    [volume] = product.admin.rows("quarantine/", namespace="analytics")
    assert incidents.TO_QUARANTINE in json.dumps(volume)


def test_the_demo_has_a_saved_pv_and_a_lost_one(demo):
    _, product = demo
    [saved] = product.admin.rows("quarantine/", namespace="payments")
    [lost] = product.admin.rows("losses/")
    assert "CloneSet ledger was scaled from 3 to 2." in saved["cause"]
    assert "CloneSet outbox was scaled from 3 to 2." in lost["cause"]


def test_the_demo_has_a_scale_down_that_would_stall(demo):
    _, product = demo
    [catalog] = [each for each in product.admin.rows("workloads/") if each["name"] == "catalog"]
    preview = product.admin.get(f"workloads/{catalog['id']}/preview/", replicas=10, strategy="controller")
    assert preview["stalls"]


def test_the_printed_setup_reaches_both_clusters_and_the_deleted_application(demo, tmp_path):
    labs, product = demo
    deleted = product.admin.rows("quarantine/", cluster="staging")
    assert {each["cause"] for each in deleted} == {"Namespace billing was deleted."}
    assert product.admin.get("protection/", cluster="staging")["rescued"]["bytes"] == 650 * 2**30

    commands = [
        "kubectl get node node-7 --output=name",
        "kubectl config use-context staging",
        "kubectl apply --dry-run=server -f shop.yaml",
        "fleetkeeper quarantine -n billing --cluster staging",
    ]
    printed = Laptop(product, "none", tmp_path).run("\n".join([*shell_setup(labs, product), *commands]))
    assert all(name in printed for name in ("node/node-7", "statefulset.apps/db configured", "data-db-2"))


@pytest.mark.slow
def test_the_command_prints_a_working_link_and_ctrl_c_removes_everything(tmp_path, page):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    command = [sys.executable, "-m", "tests.lab.demo"]
    with Child(command, tmp_path / "log", cwd=CHECKOUT, env=os.environ | {"TMPDIR": str(scratch)}) as child:
        link = child.wait_until(lambda: re.search(r"http://\S+(?=\n)", child.output()), timeout=600)[0]
        page.goto(link)
        expect(page.get_by_role("main")).to_contain_text("checkout")
        page.goto("about:blank")
        assert child.stop(signal.SIGINT) == 0
    assert list(scratch.iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(link).port))
