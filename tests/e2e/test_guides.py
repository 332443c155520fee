"""Runs every command of docs/guide-*.md in bash, against the real product and control plane."""

import json
import re
from pathlib import Path

import pytest

from tests.e2e import own_product
from tests.lab import manifests
from tests.lab.control_plane import start_lab
from tests.lab.laptop import Laptop
from tests.lab.objects import name_of
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.restoring import Application, shop

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"
# The guides print totals, which include what was freed in clusters that have since been removed.
product = own_product.product


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def run(product, api, lab, namespace, tmp_path):
    """Runs a block with the lab's names in place of the guide's, and returns what it printed."""
    laptop = Laptop(
        product, lab.kubeconfig, tmp_path, FLEETKEEPER_SERVER=api.url, FLEETKEEPER_TOKEN=api.token
    )

    def run(block, status=0):
        return laptop.run(re.sub(r"\bprod\b", "lab", re.sub(r"\bshop\b", namespace, block)), status)

    return run


def test_connect_a_fleet(product, lab, namespace, tmp_path):
    def as_here(text):
        return re.sub(r"\bshop\b", namespace, text).replace("https://fleetkeeper.example.com", product.url)

    log_in, first, rest, undo = map(as_here, blocks("guide-fleet.md"))
    [shown] = map(as_here, blocks("guide-fleet.md", "text"))
    api, volume = product.admin, lab.volume_of(lab.bound_claim(namespace, "uploads", size="10Gi"))
    with start_lab() as staging:
        (tmp_path / "staging").write_text(staging.kubeconfig.read_text().replace('"lab"', '"staging"'))
        laptop = Laptop(product, f"{lab.kubeconfig}:{tmp_path / 'staging'}", tmp_path)
        laptop.run(log_in, stdin=api.token)

        assert shown in laptop.run(first)
        assert lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"

        listed = laptop.run(rest)
        assert re.search(r"prod +ok +allowed +renewing +env=production", listed)
        assert re.search(r"staging +ok +off +renewing", listed)

        laptop.run(undo)
        assert "fleetkeeper" not in staging.kubectl(
            "get", "clusterroles,clusterrolebindings", "--output=name"
        )
    laptop.run("fleetkeeper disconnect prod --yes")
    assert api.rows("clusters/") == []


def test_protect_and_restore(run, api, lab, namespace, tmp_path):
    protect, lose, look, restore, add_scope, restore_by_server = blocks("guide-protect.md")
    application = Application(lab, namespace, shop(namespace))
    application.apply()
    application.earlier = application.volumes()
    # `run` puts the lab's name for the namespace in the file's name too.
    (tmp_path / f"{namespace}.yaml").write_text("\n---\n".join(map(json.dumps, application.manifests)))

    def lose_it():
        run(lose)
        eventually(lambda: len(application.mounted() - {*application.earlier.values()}) == 9)

    run(protect)
    lose_it()
    assert "9 PVs (9 GiB)" in run(look)
    assert "Restored." in run(restore)
    assert application.is_whole()

    assert "Protected 9 PVs" in run(add_scope)
    lose_it()
    eventually(
        lambda: len(api.rows("quarantine/", namespace=namespace, swapped_out="false")) == 9, interval=0.5
    )
    said = run(restore_by_server)
    assert "Restores 9 PVCs" in said and "succeeded" in said
    assert application.is_whole()


def test_check_a_pull_request(run, lab, namespace, tmp_path):
    render, check, comment = blocks("guide-pull-request.md")
    [shown] = blocks("guide-pull-request.md", "text")
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")

    def write(**fields):
        web = manifests.cloneset(namespace, "web", 2, size="10Gi", **fields)
        (tmp_path / "chart/templates/web.yaml").write_text(json.dumps(web))
        return web

    def anonymous(text):
        return re.sub(r"web-\w+", "POD", " ".join(text.replace(namespace, "shop").split()))

    lab.wait_ready(lab.create(write()))
    run("git init -b main; git add chart; git -c user.name=a -c user.email=a@example.com commit -m web")
    write(image="web:2")

    run(render)
    assert anonymous(run(check, status=1)).startswith(anonymous(shown))
    write(image="web:2", updateStrategy={"type": "InPlaceIfPossible"})
    run(comment)
    assert f"{namespace}/web" in (tmp_path / "comment.md").read_text()


def test_recover_from_a_dead_node(run, api, lab, namespace):
    database = manifests.statefulset(namespace, "db", storage_class="local")
    node, _, [volume] = setups.replicas_on_dead_node(lab, namespace, database)
    look, propose, approve = (each.replace("node-7", name_of(node)) for each in blocks("guide-dead-node.md"))

    assert "db-0" in run(look)
    api.wait_for_finding("dead-node", name_of(node), "fence")
    assert "no Ready pod" in run(propose)
    assert "succeeded" in run(approve)

    assert states.running_elsewhere(lab, namespace, node) == 1
    assert states.in_quarantine(lab, volume)


def test_clean_up_storage(run, api, lab, namespace):
    scan, keep, fix, preview_purge, purge, savings = blocks("guide-clean-up.md")
    volume = lab.volume_of(lab.bound_claim(namespace, "scratch", size="5Gi"))
    archive = lab.bound_claim(namespace, "archive")

    # Nothing can be made an hour old on a real API server.
    assert "with 2 not judged" in run(scan)
    run(keep)
    assert lab.refresh(archive)["metadata"]["annotations"]["fleetkeeper.io/keep"] == "true"
    api.wait_for_finding("orphan-claim", "scratch", "quarantine")
    assert "succeeded" in run(fix)
    assert states.in_quarantine(lab, volume)

    eventually(lambda: api.rows("quarantine/", namespace=namespace), interval=0.5)
    assert "lost for good" in run(preview_purge)
    run(purge.replace("--confirm scratch", "--confirm archive"), status=2)
    assert states.in_quarantine(lab, volume)
    assert "succeeded" in run(purge)
    assert name_of(volume) in lab.destroyed_volumes
    eventually(lambda: re.search(r"Freed by plans +5 GiB", run(savings)), interval=0.5)
