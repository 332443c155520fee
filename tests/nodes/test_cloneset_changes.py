"""A rollout and a scale-down of a CloneSet whose pods each hold bytes of their own."""

from tests.lab import manifests, scenes
from tests.lab.objects import is_deleted, is_ready, name_of, uid_of
from tests.lab.waiting import eventually
from tests.nodes.steps import apply, content_of, in_quarantine, propose

# The pod is Ready until /healthy is removed.
BREAKABLE = {
    "name": "app",
    "image": manifests.IMAGE,
    "command": ["sh", "-c", "touch /healthy; exec httpd -f -h /"],
    "readinessProbe": {"httpGet": {"path": "/healthy", "port": 80}, "periodSeconds": 1, "timeoutSeconds": 10},
}


def write_own_names(lab, pods):
    for pod in pods:
        lab.write(pod, name_of(pod))


def test_a_rollout_that_keeps_pvcs_gives_each_new_pod_the_old_ones_bytes(api, lab, namespace):
    paused = {"type": "ReCreate", "paused": True, "maxUnavailable": 1}
    cloneset = manifests.cloneset(namespace, "cache", 3, storage_class="local", updateStrategy=paused)
    cloneset = lab.wait_ready(lab.create(cloneset))
    write_own_names(lab, old := lab.pods_of(cloneset))
    scenes.change_template(lab, cloneset)

    apply(api, propose(api, "rollout-risk", "cache", "keep-claims"))

    new = lab.pods_of(cloneset)
    assert not set(map(uid_of, new)) & set(map(uid_of, old))
    assert {lab.exec(pod, "sh", "-c", "echo $IMAGE") for pod in new} == {"app.invalid/app:2\n"}
    assert [lab.read(pod) for pod in new] == list(map(name_of, old))


def test_keep_healthy_spares_the_pods_that_the_partition_would_have_cost(api, lab, namespace):
    strategy = {"type": "ReCreate", "partition": 2, "maxUnavailable": 2}
    cloneset = manifests.cloneset(
        namespace, "web", 2, storage_class="local", pod={"containers": [BREAKABLE]}, updateStrategy=strategy
    )
    cloneset = lab.wait_ready(lab.create(cloneset))
    old = lab.pods_of(cloneset)
    scenes.change_template(lab, cloneset)
    lab.wait_ready(lab.patch(cloneset, {"spec": {"replicas": 4}}))
    new = [pod for pod in lab.pods_of(cloneset) if uid_of(pod) not in map(uid_of, old)]
    write_own_names(lab, old + new)
    volumes = [lab.volume_in(pod) for pod in old]
    for pod in old:
        lab.exec(pod, "rm", "/healthy")
        lab.wait(pod, lambda now: not is_ready(now))
    [row] = eventually(
        lambda: [w for w in api.rows("workloads/") if (w["replicas"], w["ready_replicas"]) == (4, 2)]
    )
    assert set(api.get(f"workloads/{row['id']}/preview/", replicas=2)["removed_pods"]) != set(
        map(name_of, old)
    )

    apply(api, api.post("plans/", {"workload": row["id"], "replicas": 2, "strategy": "keep-healthy"}))

    left = [pod for pod in lab.pods_of(cloneset) if not is_deleted(pod)]
    assert list(map(uid_of, left)) == list(map(uid_of, new))
    assert [lab.read(pod) for pod in left] == list(map(name_of, new))
    for pod, volume in zip(old, volumes, strict=True):
        in_quarantine(api, volume)
        assert content_of(lab, volume) == name_of(pod)
