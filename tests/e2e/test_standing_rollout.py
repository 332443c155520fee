"""A CloneSet that is paused in Git, with a standing approval of `rollout-risk`."""

import json

import pytest

from tests.lab import manifests
from tests.lab.objects import is_ready, uid_of
from tests.lab.waiting import eventually

pytestmark = pytest.mark.real


def test_each_deploy_rolls_out_by_itself_and_keeps_its_pvcs(api, lab, namespace):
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
        eventually(lambda: len(api.rows("plans/", state="succeeded")) == number, 120, 0.5)  # noqa: B023
        pods = lab.pods_of(cloneset)
        assert [is_ready(p) and change.items() <= p["spec"]["containers"][0].items() for p in pods] == [
            True
        ] * 2
        assert claims() == kept

    now = lab.refresh(cloneset)
    assert now["spec"]["updateStrategy"]["paused"]
    assert now["metadata"]["generation"] == cloneset["metadata"]["generation"] + 2
    assert lab.destroyed_volumes == []
