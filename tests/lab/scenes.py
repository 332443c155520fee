"""Situations that take several steps to stage, shared by the tests and the demo."""

from tests.lab import manifests
from tests.lab.objects import condition_of, is_deleted, is_ready, labels_of, name_of
from tests.lab.standins.cloneset_spec import REVISION
from tests.lab.waiting import eventually


def change_template(lab, workload, *, image="app.invalid/app:2", **container):
    """A new image alone can be rolled out in place. Anything more, such as `env`, cannot."""
    containers = [workload["spec"]["template"]["spec"]["containers"][0] | {"image": image} | container]
    changed = lab.patch(workload, {"spec": {"template": {"spec": {"containers": containers}}}})
    return lab.wait(
        changed, lambda now: now["status"]["observedGeneration"] >= changed["metadata"]["generation"]
    )


def evict(lab, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    lab.request("POST", f"{lab.path_of(pod)}/eviction", eviction)


def blocked_cloneset(lab, namespace, name="web", replicas=2, *, node=None, **fields):
    """A CloneSet kept one short by a pod that is Terminating on a dead node. Returns the set and that pod."""
    node = name_of(lab.add_node(node))
    others = [
        each for each in lab.list("Node") if name_of(each) != node and not each["spec"].get("unschedulable")
    ]
    for each in others:
        lab.patch(each, {"spec": {"unschedulable": True}})
    lab.settle()
    cloneset = lab.wait_ready(lab.create(manifests.cloneset(namespace, name, 1, **fields)))
    [pod] = lab.pods_of(cloneset)
    lab.patch(lab.get("Node", "", node), {"spec": {"unschedulable": True}})
    for each in others:
        lab.patch(each, {"spec": {"unschedulable": None}})
    lab.settle()
    lab.wait_ready(lab.patch(cloneset, {"spec": {"replicas": replicas}}))
    lab.patch(lab.kill_node(node), {"spec": {"unschedulable": None}})
    lab.delete(pod)
    # Kruise keeps the conditions of earlier failures, such as a write that met a conflict.
    blocked = lab.wait(cloneset, lambda now: "exists" in condition_of(now, "FailedScale").get("message", ""))
    return blocked, lab.refresh(pod)


def half_unschedulable_cloneset(lab, namespace, name="web", *, partition=10, running=(5, 5), **fields):
    """Twenty pods, ten on each revision, in a node pool with room for only the `running` (old, new)."""
    pool = {"pool": f"{namespace}-{name}"}
    sizes = [sum(running) // 2, sum(running) - sum(running) // 2]
    nodes = [
        lab.add_node(
            f"{namespace}-{name}-{index}",
            pods=size,
            labels=pool,
            taints=[_reserved(pool)],
            unschedulable=True,
        )
        for index, size in enumerate(sizes, 1)
    ]
    placement = {"nodeSelector": pool, "tolerations": [_reserved(pool)]}

    def rolling(**limits):
        return limits if lab.resources["CloneSet"][0].endswith("v1alpha1") else {"rollingUpdate": limits}

    # No pod runs yet, and Kruise would otherwise stop updating at the fourth.
    strategy = rolling(partition=partition, maxUnavailable="100%")
    cloneset = lab.create(
        manifests.cloneset(namespace, name, 20, pod=placement, updateStrategy=strategy, **fields)
    )
    lab.wait(cloneset, lambda now: now.get("status", {}).get("replicas") == 20)
    change_template(lab, cloneset)
    cloneset = lab.wait(
        cloneset, lambda now: (now["status"]["replicas"], now["status"]["updatedReplicas"]) == (20, 10)
    )
    lab.patch(cloneset, {"spec": {"updateStrategy": rolling(maxUnavailable="20%")}})

    pods = [pod for pod in lab.pods_of(cloneset) if not is_deleted(pod)]
    new = [pod for pod in pods if labels_of(pod)[REVISION] == cloneset["status"]["updateRevision"]]
    old = [pod for pod in pods if pod not in new]
    for index, pod in enumerate(old[: running[0]] + new[: running[1]], 1):
        lab.bind(pod, name_of(nodes[index % 2]))
    eventually(lambda: sum(map(is_ready, lab.pods_of(cloneset))) == sum(running))
    lab.settle()
    for node in nodes:
        lab.patch(node, {"spec": {"unschedulable": None}})
    lab.settle()
    return lab.refresh(cloneset)


def _reserved(pool):
    return {"key": "pool", "value": pool["pool"], "effect": "NoSchedule"}
