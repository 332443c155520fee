"""Changes that Git or kubectl make, as the whole product meets them."""

import json

import pytest

from tests.lab import manifests
from tests.lab.objects import is_ready, name_of, uid_of
from tests.lab.waiting import eventually

pytestmark = pytest.mark.real


def test_each_deploy_of_a_set_paused_in_git_rolls_out_by_itself_and_keeps_its_pvcs(api, lab, namespace):
    def deploy(**container):
        strategy = {"paused": True, "type": "InPlaceIfPossible"}
        manifest = manifests.cloneset(namespace, "web", 2, updateStrategy=strategy)
        manifest["spec"]["template"]["spec"]["containers"][0] |= container
        manager = "--field-manager=argocd-controller"
        lab.kubectl("apply", "--server-side", manager, "--filename=-", input=json.dumps(manifest))
        return lab.refresh(manifest)

    def claims():
        return set(map(uid_of, lab.list("PersistentVolumeClaim", namespace)))

    cloneset = lab.wait_ready(deploy())
    kept = claims()
    api.post("standing-approvals/", {"cluster": "lab", "rule": "rollout-risk"})

    in_place, recreate = {"image": "app.invalid/app:2"}, {"env": [{"name": "MODE", "value": "fast"}]}
    for number, change in enumerate([in_place, recreate], 1):
        deploy(**change)
        eventually(lambda: len(api.rows("plans/", state="succeeded")) == number, 120, interval=0.5)  # noqa: B023
        pods = lab.pods_of(cloneset)
        assert [is_ready(p) and change.items() <= p["spec"]["containers"][0].items() for p in pods] == [
            True
        ] * 2
        assert claims() == kept

    now = lab.refresh(cloneset)
    assert now["spec"]["updateStrategy"]["paused"]
    assert now["metadata"]["generation"] == cloneset["metadata"]["generation"] + 2
    assert lab.destroyed_volumes == []


def test_a_running_database_whose_pvc_is_deleted_gets_its_data_back(api, lab, namespace):
    def fix(rule, remedy):
        finding = api.wait_for_finding(rule, "data-db-0", remedy)
        plan = api.approve(api.post("plans/", {"finding": finding["id"], "remedy": remedy}))
        ended = api.wait_for_end(plan)
        assert ended["state"] == "succeeded", ended["message"]

    [pod] = lab.pods_of(lab.wait_ready(lab.create(manifests.statefulset(namespace, "db"))))
    [claim] = lab.list("PersistentVolumeClaim", namespace)
    volume = lab.volume_of(claim)
    lab.kubectl("delete", "pvc", "data-db-0", f"--namespace={namespace}", "--wait=false")
    fix("stuck-claim", "retain-volumes")
    lab.delete(pod)
    lab.wait_gone(claim)
    lab.wait_ready(pod)
    empty = lab.volume_of(lab.refresh(claim))

    fix("data-in-quarantine", "replace")

    lab.wait_ready(pod)
    assert lab.refresh(claim)["spec"]["volumeName"] == name_of(volume)
    eventually(lambda: [row["volume"] for row in api.rows("quarantine/")] == [name_of(empty)], interval=0.5)
    eventually(lambda: not api.rows("findings/", rule="data-in-quarantine"), interval=0.5)
    assert lab.destroyed_volumes == []
