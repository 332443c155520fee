"""Runs a release on the lab, kills it in mid-flight, and keeps what it stored for test_releases.py.

python -m tests.formats.record VERSION PATH/TO/ITS/bin/fleetkeeper
"""

import contextlib
import json
import re
import sqlite3
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.formats.stored import DATABASES, KEY, PASSWORD, RELEASES, in_django
from tests.lab import manifests
from tests.lab.control_plane import start_lab
from tests.lab.objects import phase_of
from tests.lab.product import Product, add_cluster
from tests.lab.proxy import FaultProxy, after
from tests.lab.servers import Postgres
from tests.lab.tools import tool
from tests.lab.waiting import eventually

KINDS = ("PersistentVolumeClaim", "ControllerRevision", "Pod", "StatefulSet")
ORPHANS = ("quarantined", "retained", "deleted", "proposed", "rejected", "snoozed", "dismissed")
# The PVCs of the second namespace, each with the tier that decides which scope protects it, if any.
TIERS = dict.fromkeys(("protected", "released", "restored", "purged", "removed"), "gold")
TIERS |= {"expired": "scratch", "spare": "scratch", "lost": "none", "tidied": "none"}
LISTS = ("clusters/", "workloads/", "findings/?status=all", "plans/", "quarantine/", "standing-approvals/")
LISTS += ("losses/", "standing-purges/")
REPORTS = ("savings/?since=2020-01-01&until=2999-01-01", "clusters/lab/protection/")
SET_PASSWORD = f"""
from fleet.models import User
user = User.objects.get(username="ada")
user.set_password({PASSWORD!r})
user.save()
"""


def record(folder, program, database_url):
    namespace = f"{folder.name}-{folder.parent.name}".replace(".", "-")
    env = {"FLEETKEEPER_CREDENTIAL_KEYS": KEY, "DATABASE_URL": database_url, "PYTHONDONTWRITEBYTECODE": "1"}
    with start_lab() as lab, FaultProxy(lab) as proxy, Product(env, program) as product:
        _stage(lab, namespace)
        product.cli("migrate")
        product.wait_until_serving(product.start("web", "--port", product.port))
        background = [product.start("beat"), product.start("worker")]
        product.add_user("ada")
        api = product.client("ada")
        add_cluster(api, "lab", proxy.kubeconfig, storage_prices={"network": 0.1})
        tokens = {"ada": api.token} | _add_people(product, namespace)
        former_ids = _end_volumes(api, lab, f"{namespace}-kept")
        _work(api, lab, proxy, namespace, background)

        folder.mkdir(parents=True, exist_ok=True)
        said = {
            "namespace": namespace,
            "tokens": tokens,
            "quarantine_ids": former_ids,
            "kubeconfig": proxy.kubeconfig.read_text(),
            "commands": {name: product.cli(*name.split()).stdout for name in ("user list", "audit verify")},
            "replies": _replies(api),
        }
        product.stop()
        (folder / "said.json").write_text(json.dumps(said, indent=1) + "\n")
        (folder / "cluster.jsonl").write_text("".join(f"{json.dumps(o)}\n" for o in _objects(lab, namespace)))
        (folder / "database.sql").write_text(_dump(product, database_url))


def _stage(lab, namespace):
    lab.add_namespace(namespace)
    for name in ORPHANS:
        lab.bound_claim(namespace, name, labels={"app": name})
    # Only a PVC whose data is shown to be finished with may be deleted outright.
    run = lab.finish_pod(lab.wait_ready(lab.create(manifests.pod(namespace, "run"))))["metadata"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "run", "uid": run["uid"], "controller": True}
    lab.patch(
        lab.get("PersistentVolumeClaim", namespace, "deleted"), {"metadata": {"ownerReferences": [owner]}}
    )
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete", "whenDeleted": "Retain"}}
    lab.wait_ready(lab.create(manifests.statefulset(namespace, "db", 2, **policy)))


def _add_people(product, namespace):
    product.cli("user", "add", "vera", "--role", "viewer", "--cluster", "lab", "--namespace", namespace)
    product.add_user("gone")
    tokens = {
        "vera": product.cli("token", "add", "vera", "--read-only").stdout.strip(),
        "gone": product.client("gone").token,
    }
    product.cli("user", "deactivate", "gone")
    in_django(product, SET_PASSWORD)
    return tokens


def _end_volumes(api, lab, namespace):
    """Protects PVs, and has them end in each way that there is. Returns their ids in quarantine, by PVC."""
    lab.add_namespace(namespace, labels={"team": "storage"})
    claims = {name: lab.bound_claim(namespace, name, labels={"tier": tier}) for name, tier in TIERS.items()}
    # A PVC that a pod names is no leftover.
    user = lab.wait_ready(lab.create(manifests.pod(namespace, "user", claims=["lost"])))
    gold = {"namespaces": [namespace], "selector": "tier=gold"}
    scratch = {"namespaces": [namespace], "selector": "tier=scratch", "quarantine_seconds": 0}
    api.patch("clusters/lab/", {"policy": {"protect": [gold, scratch]}})
    eventually(lambda: api.get("clusters/lab/protection/")["covers"]["protected"]["volumes"] == 7)
    api.wait_for_finding("orphan-claim", "tidied")
    going = ("released", "restored", "purged", "removed", "expired")
    for each in (*(claims[name] for name in (*going, "lost", "tidied")), user):
        lab.delete(each)
    eventually(lambda: len(api.rows("quarantine/")) == len(going))
    ids = {row["claim_name"]: row["id"] for row in api.rows("quarantine/")}

    api.post("standing-purges/", {"cluster": "lab", "scope": scratch, "confirm": "lab"})
    for name, action in (("restored", "restore"), ("purged", "purge")):
        plan = api.post(f"quarantine/{ids[name]}/{action}/")
        assert api.wait_for_end(api.approve(plan, confirm=plan["confirmation"]))["state"] == "succeeded"
    lab.delete(lab.volume_of(claims["removed"]))
    eventually(lambda: [row["claim_name"] for row in api.rows("quarantine/")] == ["released"])
    eventually(lambda: {"lost", "removed"} <= {row["claim_name"] for row in api.rows("losses/")})
    eventually(lambda: len(api.rows("plans/", state="succeeded")) == 3)
    return ids


def _work(api, lab, proxy, namespace, background):
    found = {name: api.wait_for_finding("orphan-claim", name, "quarantine")["id"] for name in ORPHANS}
    api.wait_for_finding("orphan-claim", "deleted", "delete")

    def propose(name, remedy="quarantine"):
        return api.post("plans/", {"finding": found[name], "remedy": remedy})

    assert api.wait_for_end(api.approve(propose("quarantined")))["state"] == "succeeded"
    eventually(lambda: api.rows("quarantine/", namespace=namespace))
    propose("proposed")
    api.post(f"plans/{propose('rejected')['id']}/reject/", {"reason": "Still wanted"})
    until = (datetime.now(UTC) + timedelta(days=30)).isoformat()
    api.post(f"findings/{found['snoozed']}/snooze/", {"reason": "After the audit", "until": until})
    api.post(f"findings/{found['dismissed']}/dismiss/", {"reason": "Zoë's, and so kept"})
    api.post("standing-approvals/", {"cluster": "lab", "rule": "stuck-pod", "namespace": namespace})

    # Three plans each send a write, and the worker dies before it hears of any.
    retained = lab.get("PersistentVolumeClaim", namespace, "retained")["spec"]["volumeName"]
    written, killed = threading.Semaphore(0), threading.Event()
    for method, path in (("PATCH", retained), ("DELETE", "claims/deleted"), ("PATCH", "statefulsets/db")):
        proxy.on(method, path, after(lambda: (written.release(), killed.wait())))
    [workload] = api.rows("workloads/")
    scale = api.post("plans/", {"workload": workload["id"], "replicas": 1})
    for plan in (propose("retained"), propose("deleted", "delete"), scale):
        api.approve(plan, confirm=plan["confirmation"])
    assert all(written.acquire(timeout=120) for _ in range(3))
    for child in background:
        child.stop()
    killed.set()
    eventually(lambda: sum(phase_of(volume) == "Released" for volume in lab.list("PersistentVolume")) == 4)


def _replies(api):
    replies = {path: api.get(path)["results"] for path in LISTS}
    paths = [f"plans/{plan['id']}/" for plan in replies.pop("plans/")]
    paths += [f"quarantine/{row['id']}/" for row in replies["quarantine/"]]
    paths += [f"workloads/{row['id']}/preview/?replicas=0" for row in replies["workloads/"]]
    return replies | {path: api.get(path) for path in (*paths, *REPORTS)}


def _objects(lab, namespace):
    ours = (namespace, f"{namespace}-kept")
    namespaces = [lab.get("Namespace", "", name) for name in ("kube-system", *ours)]
    inside = (each for kind in KINDS for name in ours for each in lab.list(kind, name))
    for each in (*namespaces, *lab.list("PersistentVolume"), *inside):
        del each["metadata"]["resourceVersion"]
        yield each


def _dump(product, database_url):
    if database_url:
        command = [tool("postgres").with_name("pg_dump"), "--inserts", "--no-owner", database_url]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        # Comments, and commands for psql.
        lines = [line for line in lines if line and not line.startswith(("--", "\\"))]
    else:
        with contextlib.closing(sqlite3.connect(product.home / "fleetkeeper.sqlite3")) as database:
            # A search table's rows are a view of another's. Its index is in tables of its own.
            lines = [line for line in database.iterdump() if not re.match(r'INSERT INTO "\w+_search" ', line)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    version, program = sys.argv[1:]
    with Postgres() as postgres:
        for name, url in zip(DATABASES, ("", postgres.create_database()), strict=True):
            record(RELEASES / version / name, Path(program), url)
