"""What each release stored opens, whole, in this one. A release adds its folder with record.py.

The recorded objects go straight into etcd, as plans name them by UID and an API server would give new ones.
"""

import base64
import contextlib
import json
import sqlite3

import psycopg
import pytest
import urllib3

from tests.formats.stored import KEY, PASSWORD, RELEASES, in_django
from tests.lab.control_plane import start_lab
from tests.lab.objects import is_deleted, phase_of
from tests.lab.product import Product, Rest
from tests.lab.waiting import eventually

# Worked out when asked, from the time or in today's words. All else in a reply was stored.
NOT_STORED = {"health", "problems", "obstacles", "description", "commands", "irreversible"}

# The only change to the recording: its deadlines move on, as if the upgrade had followed at once.
OPEN = """
import json, sys
from django.db.models import F
from django.utils import timezone
from fleet.models import ApiToken, Cluster, Finding, Plan, User
from fleet.services.core import credentials

cluster = Cluster.objects.get()
late = timezone.now() - cluster.last_read_at
deadlines = {ApiToken: "expires_at", Plan: "expires_at", Cluster: "last_read_at", Finding: "snoozed_until"}
for model, field in deadlines.items():
    model.objects.update(**{field: F(field) + late})
Plan.objects.update(lease_until=None)
Cluster.objects.update(lease_until=None)
signs_in = User.objects.get(username="ada").check_password(sys.argv[1])
print(json.dumps([credentials.decrypt(cluster.encrypted_kubeconfig), signs_in]))
"""
MOVED = {"expires_at", "last_read_at", "last_seen", "snoozed_until", "seconds_seen"}
# For each id that a PV had in quarantine, whether its page says that the PV has left.
PAGES = """
import json, sys
from django.test import Client
from fleet.models import User
client = Client(headers={"host": sys.argv[2].partition("//")[2]})
client.force_login(User.objects.get(username="ada"))
pages = {name: client.get(f"/quarantine/{pk}/") for name, pk in json.loads(sys.argv[1]).items()}
assert all(page.status_code == 200 and name in page.text for name, page in pages.items()), pages
print(json.dumps({name: "has left quarantine" in page.text for name, page in pages.items()}))
"""
RECONNECT = """
import sys
from fleet.services.admin import clusters
from fleet.services.core import connections
clusters.replace_credentials(None, clusters.named("lab"), connections.inline_credentials(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def own_lab(own_servers):
    """Not the shared one, as it takes on each recording's identity."""
    with start_lab() as lab:
        yield lab


@pytest.mark.parametrize("folder", sorted(RELEASES.glob("*/*")), ids=lambda f: f"{f.parent.name}-{f.name}")
def test_everything_is_there_and_the_plans_in_mid_flight_go_on(folder, own_lab, request):
    lab, said = own_lab, json.loads((folder / "said.json").read_text())
    url = request.getfixturevalue("postgres").create_database() if folder.name == "postgres" else ""
    with Product({"FLEETKEEPER_CREDENTIAL_KEYS": KEY, "DATABASE_URL": url}) as product:
        load_database(product, url, (folder / "database.sql").read_text())
        product.cli("migrate")
        web = product.start("web", "--port", product.port)
        for command, output in said["commands"].items():
            assert product.cli(*command.split()).stdout == output
        assert json.loads(in_django(product, OPEN, PASSWORD)) == [said["kubeconfig"], True]
        product.wait_until_serving(web)
        api, viewer, gone = (Rest(product.url, said["tokens"][name]) for name in ("ada", "vera", "gone"))
        assert (
            viewer.rows("quarantine/") and viewer.send("POST", "clusters/lab/reconcile/").status_code == 403
        )
        assert gone.send("GET", "clusters/").status_code == 401
        for path, then in said["replies"].items():
            now = api.rows(path) if isinstance(then, list) else api.get(path)
            if "/preview/" in path:
                # It is worked out anew from the stored snapshot, so in today's words.
                then["summary"] = then["summary"].replace(" claims ", " PVCs ")
            assert list(differences(then, now, path)) == []
        assert [row["object"]["name"] for row in api.rows("findings/", q="snoozed", status="all")] == [
            "snoozed"
        ]

        # This PVC is the target of no entry: only the stored proposal of a scale-down names it.
        history = api.rows("audit/", object=f"{said['namespace']}/data-db-1", sort="at")
        assert [row["action"] for row in history[:2]] == ["plan.proposed", "plan.approved"]

        if ids := said.get("quarantine_ids"):
            pages = json.loads(in_django(product, PAGES, json.dumps(ids), product.url))
            assert pages == {name: name != "released" for name in ids}

        load_cluster(lab, (folder / "cluster.jsonl").read_text())
        in_django(product, RECONNECT, lab.kubeconfig.read_text())
        product.start("beat")
        product.start("worker")
        go_on(api, lab, said["namespace"])
        if "losses/" in said["replies"]:
            protection_goes_on(api, lab, said)
        product.cli("audit", "verify")
        assert "Traceback" not in product.output()


def go_on(api, lab, namespace):
    def volume(claim):
        ours = (
            each
            for each in lab.list("PersistentVolume")
            if each["spec"]["claimRef"]["namespace"] == namespace
        )
        return next((each for each in ours if each["spec"]["claimRef"]["name"] == claim), None)

    unfinished = api.rows("plans/", state="applying")
    assert sorted(plan["object"]["name"] for plan in unfinished) == ["db", "deleted", "retained"]
    [proposed] = api.rows("plans/", state="proposed")
    for plan in (*unfinished, api.approve(proposed)):
        ended = api.wait_for_end(plan)
        assert ended["state"] == "succeeded", ended["message"]
    eventually(lambda: volume("deleted") is None)
    kept = ["data-db-1", "proposed", "quarantined", "retained"]
    eventually(
        lambda: sorted(row["claim_name"] for row in api.rows("quarantine/", namespace=namespace)) == kept
    )

    [row] = api.rows("quarantine/", namespace=namespace, q="quarantined")
    assert api.wait_for_end(api.approve(api.post(f"quarantine/{row['id']}/restore/")))["state"] == "succeeded"
    claim = lab.get("PersistentVolumeClaim", namespace, "quarantined")
    assert (phase_of(claim), is_deleted(claim), claim["metadata"]["labels"]["app"]) == (
        "Bound",
        False,
        "quarantined",
    )
    assert lab.volume_of(claim)["metadata"]["name"] == row["volume"]
    assert lab.volume_of(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"


def protection_goes_on(api, lab, said):
    """The upgrade itself ends no PV, and one that was protected before it is still kept, with its owner."""
    namespace = f"{said['namespace']}-kept"
    lab.delete(lab.get("PersistentVolumeClaim", namespace, "protected"))
    [row] = eventually(lambda: api.rows("quarantine/", namespace=namespace, q="protected"))
    assert (row["owner"], row["cause"]) == (
        "storage",
        "The PVC was deleted, and no change that explains it was seen.",
    )
    assert api.get(f"quarantine/{said['quarantine_ids']['released']}/")["claim_name"] == "released"
    assert [loss["id"] for loss in api.rows("losses/")] == [loss["id"] for loss in said["replies"]["losses/"]]

    # A standing purge and a standing approval had the same id, and each still answers to it.
    [purge], [approval] = (said["replies"][path] for path in ("standing-purges/", "standing-approvals/"))
    assert purge["id"] == approval["id"]
    assert api.get(f"standing-purges/{purge['id']}/")["scope"] == purge["scope"]
    new = api.post("standing-approvals/", {"cluster": "lab", "rule": "leaked-podgroup"})
    assert new["id"] > approval["id"]
    assert api.send("DELETE", f"standing-purges/{purge['id']}/").status_code == 204
    assert [each["id"] for each in api.rows("standing-approvals/")] == [approval["id"], new["id"]]


def differences(then, now, at):
    """What was said then and is not said now. A later release may say more."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - NOT_STORED - MOVED:
            yield from differences(then[key], now.get(key, "(missing)"), f"{at}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{at}[{index}]")
    elif then != now:
        yield f"{at}: {then!r} became {now!r}"


def load_database(product, url, sql):
    if url:
        with psycopg.connect(url) as database:
            database.execute(sql)
    else:
        product.home.mkdir(mode=0o700)
        with contextlib.closing(sqlite3.connect(product.home / "fleetkeeper.sqlite3")) as database:
            database.executescript(sql)


def load_cluster(lab, lines):
    """In one transaction, so that no controller sees a part of it."""
    objects, puts = [json.loads(line) for line in lines.splitlines()], []
    for each in objects:
        meta = each["metadata"]
        key = "/".join(
            filter(None, ("/registry", lab.resources[each["kind"]][1], meta.get("namespace"), meta["name"]))
        )
        put = {"key": key, "value": json.dumps(each)}
        puts.append(
            {"requestPut": {name: base64.b64encode(text.encode()).decode() for name, text in put.items()}}
        )
    reply = urllib3.request("POST", f"{lab.etcd}/v3/kv/txn", json={"success": puts})
    assert reply.status == 200, reply.data
