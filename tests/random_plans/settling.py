"""Waits until the controllers have done all that they are going to do.

A loss is blamed on a plan because the cluster was at rest before it, so no wait here is a fixed time.
"""

import secrets

from tests.lab import manifests as m
from tests.lab.control_plane import CONTROLLERS, controller_manager
from tests.lab.objects import is_deleted, is_ready, name_of, namespace_of
from tests.lab.waiting import eventually
from tests.random_plans.owners import CUSTOM_KINDS
from tests.random_plans.sites import missing_is_fine

SHARED_NODES = ("shared-1", "shared-2")
# Pod GC would clear the pods of a missing node within a minute, plan or no plan. It runs only for a fence.
STEADY_CONTROLLERS = tuple(name for name in CONTROLLERS if name != "podgc")
_WATCHED = (
    "Pod",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Job",
    "ReplicaSet",
    "ConfigMap",
    *CUSTOM_KINDS,
)


def settle(lab):
    """Until nothing else changes while a change of its own passes through the controllers."""

    def at_rest():
        collect_fenced_pods(lab)
        before = _versions(lab)
        _end_back_offs(lab)
        _send_canary(lab)
        assert not _namespaces_on_the_move(lab)
        assert not before ^ _versions(lab)
        return True

    eventually(at_rest, timeout=300, interval=0)
    lab.settle()


def collect_fenced_pods(lab):
    """Run the real pod GC for as long as a fenced node has terminating pods."""
    fenced = [
        name_of(node)
        for node in lab.list("Node")
        if any(
            taint["key"] == "node.kubernetes.io/out-of-service" for taint in node["spec"].get("taints", [])
        )
    ]

    def awaiting():
        pods = (pod for name in fenced for pod in lab.list("Pod", fieldSelector=f"spec.nodeName={name}"))
        return any(pod["metadata"].get("deletionGracePeriodSeconds") for pod in pods)

    if awaiting():
        with controller_manager(lab, ["podgc"]) as collector:
            collector.wait_until(lambda: not awaiting())


def _versions(lab):
    return {
        (kind, namespace_of(each), name_of(each), each["metadata"]["resourceVersion"])
        for kind in _WATCHED
        for each in lab.list(kind)
        if "default" not in (namespace_of(each), each.get("spec", {}).get("claimRef", {}).get("namespace"))
    }


def _touch(lab, manifest):
    with missing_is_fine():
        lab.patch(manifest, {"metadata": {"annotations": {"lab.invalid/touched": secrets.token_hex(4)}}})


def _end_back_offs(lab):
    """A set that failed to make a pod tries again when it is touched, and otherwise much later."""
    for each in [*lab.list("StatefulSet"), *lab.list("CloneSet")]:
        if each.get("status", {}).get("readyReplicas", 0) < each["spec"]["replicas"]:
            _touch(lab, each)


def _namespaces_on_the_move(lab):
    """A deleted namespace first deletes its pods, and only once they have gone all else."""
    moving = []
    for namespace in filter(is_deleted, lab.list("Namespace")):
        pods = lab.list("Pod", name_of(namespace))
        if not all(map(is_deleted, pods or lab.list("PersistentVolumeClaim", name_of(namespace)))):
            _touch(lab, namespace)
            moving.append(name_of(namespace))
    return moving


def _send_canary(lab):
    """A Job is scheduled, ends and expires, and the PV of its pod is destroyed. Each queue is first come,
    first served, so each controller on the way has by then dealt with all that came earlier."""
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim_spec()}}}
    template = {"spec": m.pod_spec() | {"restartPolicy": "Never", "volumes": [scratch]}}
    spec = {"template": template, "ttlSecondsAfterFinished": 0}
    job = lab.create(m.manifest("batch/v1", "Job", "default", f"canary-{secrets.token_hex(4)}", spec))
    [pod] = eventually(lambda: list(filter(is_ready, lab.pods_of(job))))
    claim = lab.get("PersistentVolumeClaim", "default", f"{name_of(pod)}-scratch")
    lab.finish_pod(pod)
    eventually(lambda: claim["spec"]["volumeName"] in lab.destroyed_volumes)
