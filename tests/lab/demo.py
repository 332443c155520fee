"""The dashboard on two real local control planes with staged incidents: `python -m tests.lab.demo`."""

import argparse
import contextlib
import shlex
import signal
import sys

import yaml

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.lab import incidents
from tests.lab.control_plane import start_lab
from tests.lab.product import add_cluster, start_product
from tests.lab.tools import fetch, tool
from tests.lab.waiting import eventually

GUIDES = """\
Then the commands of the guides in docs/ work as follows:
  guide-dead-node.md  as written
  guide-clean-up.md   with `-n analytics` for `-n shop`, and the PVC `legal-hold` for `archive`
  guide-protect.md    after `kubectl config use-context staging`, and with `--cluster staging`
In staging, someone has deleted the namespace billing. Restore it on the Quarantine page, or with:
  fleetkeeper restore -n billing --cluster staging"""


@contextlib.contextmanager
def start_demo(say=lambda _: None, port=None):
    """Yields the labs by name, and the product with each registered as the cluster of that name."""
    say("Starting two control planes: etcd, the API server, the controller manager and the scheduler…")
    with start_lab() as prod, start_lab() as staging:
        say("Staging incidents…")
        incidents.stage_all(prod)
        incidents.stage_applications(staging)
        say("Starting Fleetkeeper…")
        with start_product(port=port) as product:
            labs = {"prod": prod, "staging": staging}
            for name, lab in labs.items():
                user = lab.user(role_rules(Policy(), writes=True))
                add_cluster(product.admin, name, user.kubeconfig, **incidents.POLICY)
                product.admin.patch(f"clusters/{name}/", {"labels": {"env": name}})
            say("Putting a PV into quarantine…")
            _quarantine(product.admin, incidents.TO_QUARANTINE)
            say("Scaling down a protected set and an unprotected one, with kubectl…")
            _save_one_and_lose_one(prod, product.admin)
            say("Deleting a protected application's namespace, with kubectl…")
            _delete_an_application(staging, product.admin)
            yield labs, product


def shell_setup(labs, product):
    """Returns the lines that make a shell ready for the guides' commands, in a folder with their files."""
    folder = product.folder / "guides"
    folder.mkdir()
    for name, lab in labs.items():
        (folder / name).write_text(lab.kubeconfig.read_text().replace('"lab"', f'"{name}"'))
    (folder / "shop.yaml").write_text(yaml.safe_dump_all(incidents.application("shop")))
    programs = f"{product.program.parent}:{tool('kubectl').parent}"
    return [
        f"cd {shlex.quote(str(folder))}",
        f'export PATH={shlex.quote(programs)}:"$PATH" KUBECONFIG="$PWD/prod:$PWD/staging"',
        f"export FLEETKEEPER_SERVER={product.url} FLEETKEEPER_TOKEN={product.admin.token}",
    ]


def _wait_until_protected(admin, cluster):
    def settled():
        covers = admin.get(f"clusters/{cluster}/protection/")["covers"]
        return covers["protected"]["volumes"] and not covers["pending"]["volumes"]

    eventually(settled, interval=0.5)


def _delete_an_application(lab, admin):
    _wait_until_protected(admin, "staging")
    lab.kubectl("delete", "namespace", incidents.DELETED, "--wait=false")
    eventually(lambda: len(admin.rows("quarantine/", cluster="staging")) == 4, interval=0.5)


def _quarantine(admin, claim_name):
    finding = admin.wait_for_finding("orphan-claim", claim_name, "quarantine")
    plan = admin.post("plans/", {"finding": finding["id"], "remedy": "quarantine"})
    # The gate refuses until the finding has been seen for `confirm_seconds`.
    eventually(lambda: admin.approve(plan), interval=1)
    ended = admin.wait_for_end(plan)
    assert ended["state"] == "succeeded", ended
    eventually(lambda: admin.rows("quarantine/"), interval=0.5)


def _save_one_and_lose_one(lab, admin):
    _wait_until_protected(admin, "prod")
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
    with start_demo(print, port) as (labs, product):
        print(f"\nSign in (the link works once):\n  {product.add_user('demo')}\n")
        print(
            "To use the command line, paste this into another terminal:",
            *shell_setup(labs, product),
            sep="\n  ",
        )
        print(f"\n{GUIDES}\n")
        print("The kubelets, the volume provisioner and Kruise are stand-ins.")
        print("Ctrl-C stops everything and removes its data.")
        signal.pause()


if __name__ == "__main__":
    main()
