"""Changes made with kubectl, against the product's own processes."""

import json

import pytest

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.lab import manifests as m
from tests.lab.objects import name_of, phase_of
from tests.lab.product import add_cluster, start_product
from tests.lab.waiting import eventually

pytestmark = pytest.mark.real

# The sets' sizes, and then the PVs that the five changes cost.
SETS = {"scaled": 3, "updated": 2, "removed": 1}
COST = {"scaled": 2, "updated": 2, "removed": 1, "loose": 1, "tenant": 1}


def stage(lab, home):
    """Gives each PV's PVC."""
    lab.add_namespace(doomed := f"{home}-doomed")
    sets = [m.cloneset(home, name, size, updateStrategy={"type": "ReCreate"}) for name, size in SETS.items()]
    for each in [lab.create(each) for each in (*sets, m.statefulset(doomed, "tenant"))]:
        lab.wait_ready(each)
    lab.bound_claim(home, "data-loose-0")
    claims = (each for name in (home, doomed) for each in lab.list("PersistentVolumeClaim", name))
    return {each["spec"]["volumeName"]: each for each in claims}


def change(lab, home, claims):
    """Gives the PVs whose PVC went."""
    template = {"spec": {"template": {"metadata": {"annotations": {"checksum": "2"}}}}}
    lab.kubectl("-n", home, "scale", "cloneset/scaled", "--replicas=1")
    lab.kubectl("-n", home, "patch", "cloneset/updated", "--type=merge", "-p", json.dumps(template))
    lab.kubectl("-n", home, "delete", "cloneset/removed", "pvc/data-loose-0")
    lab.kubectl("delete", "namespace", f"{home}-doomed")

    def went():
        gone = {volume for volume, claim in claims.items() if lab.refresh(claim) is None}
        assert sorted(name_of(claims[each]).split("-")[1] for each in gone) == sorted(
            name for name, number in COST.items() for _ in range(number)
        )
        return gone

    return eventually(went)


def listed(admin, path, home, expected):
    def rows():
        found = admin.rows(path, namespace=f"{home}*")
        assert sorted(row["volume"] for row in found) == sorted(expected)
        return found

    return eventually(rows, interval=0.5)


@pytest.mark.parametrize(
    "running", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["stopped", "running"]
)
def test_no_protected_pv_is_lost_and_without_protection_each_loss_is_recorded(lab, namespace, running):
    safe, bare = namespace, f"bare-{namespace}"
    lab.add_namespace(bare)
    claims = {home: stage(lab, home) for home in (safe, bare)}
    with start_product() as product:
        admin, user = product.admin, lab.user(role_rules(Policy(), writes=True))
        add_cluster(admin, "lab", user.kubeconfig)
        eventually(lambda: admin.get("clusters/lab/")["last_read_at"])
        unsaved = product.cli("cluster", "protect", "lab", f"{safe}*", check=False)
        assert "scope matches 8 PVs with 8 GiB" in unsaved.stdout and "Nothing was saved" in unsaved.stderr
        product.cli("cluster", "protect", "lab", f"{safe}*", "--yes")
        eventually(lambda: admin.get("clusters/lab/protection/")["covers"]["protected"]["volumes"] == 8)
        if not running:
            product.stop()

        saved, lost = (change(lab, home, claims[home]) for home in (safe, bare))
        for name in saved:
            lab.wait(lab.volume_of(claims[safe][name]), lambda now: phase_of(now) == "Released")
        eventually(lambda: lost <= set(lab.destroyed_volumes))
        if not running:
            product.up()

        losses, kept = listed(admin, "losses/", bare, lost), listed(admin, "quarantine/", safe, saved)
        for row in (*losses, *kept):
            words = {"scaled": "from 3 to 1", "updated": "template", "removed": "removed was deleted"}
            words |= {"loose": "no change that explains it", "tenant": "doomed was deleted"}
            assert words[row["claim_name"].split("-")[1]] in row["cause"], row
        lab.add_namespace(f"{safe}-doomed")
        for plan in [admin.approve(admin.post(f"quarantine/{row['id']}/restore/", {})) for row in kept]:
            assert admin.wait_for_end(plan)["state"] == "succeeded"
        for name in saved:
            claim = lab.refresh(claims[safe][name])
            assert (phase_of(claim), claim["spec"]["volumeName"]) == ("Bound", name)
            assert lab.volume_of(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
        assert set(lab.destroyed_volumes) == lost
        assert len(admin.rows("losses/")) == len(admin.rows("audit/", action="volume.lost")) == len(lost)
    lab.kubectl("delete", "namespace", bare, f"{safe}-doomed", "--wait=false")
