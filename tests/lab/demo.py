"""The dashboard on a real local control plane with staged incidents: `python -m tests.lab.demo`."""

import argparse
import contextlib
import signal
import sys

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.lab import incidents
from tests.lab.control_plane import start_lab
from tests.lab.product import add_cluster, start_product
from tests.lab.tools import fetch, tool
from tests.lab.waiting import eventually


@contextlib.contextmanager
def start_demo(say=lambda _: None, port=None):
    """Yields the lab, and the product with that lab registered as the cluster `demo`."""
    say("Starting etcd, the API server, the controller manager and the scheduler…")
    with start_lab() as lab:
        say("Staging incidents…")
        incidents.stage_all(lab)
        say("Starting Fleetkeeper…")
        with start_product(port=port) as product:
            user = lab.user(role_rules(Policy(), writes=True))
            add_cluster(product.admin, "demo", user.kubeconfig, **incidents.POLICY)
            say("Putting a PV into quarantine…")
            _quarantine(product.admin, incidents.TO_QUARANTINE)
            say("Scaling down a protected set and an unprotected one, with kubectl…")
            _save_one_and_lose_one(lab, product.admin)
            yield lab, product


def _quarantine(admin, claim_name):
    finding = admin.wait_for_finding("orphan-claim", claim_name, "quarantine")
    plan = admin.post("plans/", {"finding": finding["id"], "remedy": "quarantine"})
    # The gate refuses until the finding has been seen for `confirm_seconds`.
    eventually(lambda: admin.approve(plan), interval=1)
    ended = admin.wait_for_end(plan)
    assert ended["state"] == "succeeded", ended
    eventually(lambda: admin.rows("quarantine/"), interval=0.5)


def _save_one_and_lose_one(lab, admin):
    eventually(
        lambda: not admin.get("clusters/demo/protection/")["covers"]["pending"]["volumes"], interval=0.5
    )
    for namespace, name in incidents.SHRUNK.items():
        lab.kubectl("-n", namespace, "scale", f"cloneset/{name}", "--replicas=2")
    eventually(
        lambda: admin.rows("losses/") and admin.rows("quarantine/", namespace="payments"), interval=0.5
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="the dashboard's port; by default, any free one")
    port = parser.parse_args().port
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit())
    sys.stdout.reconfigure(line_buffering=True)
    fetch()
    with start_demo(print, port) as (lab, product):
        print(f"\nSign in (the link works once):\n  {product.add_user('demo')}\n")
        print(f"Look at the cluster:\n  {tool('kubectl')} --kubeconfig {lab.kubeconfig} get pods -A\n")
        print("The kubelets, the volume provisioner and Kruise are stand-ins.")
        print("Ctrl-C stops everything and removes its data.")
        signal.pause()


if __name__ == "__main__":
    main()
