"""A stand-in for the kubelets of Ready nodes: it starts pods, finishes their deletion and renews Leases."""

import time
from datetime import UTC, datetime, timedelta

from tests.lab import manifests
from tests.lab.objects import is_deleted, is_finished, is_ready, name_of, phase_of, timestamp
from tests.lab.standins.mirror import losing_races

RENEW_SECONDS = 10


def renew_lease(api, node, seconds_ago=0):
    renewed = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": name_of(node), "leaseDurationSeconds": 40, "renewTime": renewed}
    lease = manifests.manifest("coordination.k8s.io/v1", "Lease", "kube-node-lease", name_of(node), spec)
    # The server creates a missing Lease on update.
    known = api.refresh(lease)
    with losing_races():
        api.request("PUT", api.path_of(lease), (known or lease) | {"spec": spec})


class KubeletStandIn:
    def __init__(self, api, mirror):
        self.api = api
        self.mirror = mirror
        self._next_renewal = 0

    def run(self):
        nodes = {
            name_of(node): node
            for node in self.mirror.all("Node")
            if is_ready(node) and self.mirror.may_touch("kubelet", node)
        }
        for pod in self.mirror.all("Pod"):
            if pod["spec"].get("nodeName") in nodes and self.mirror.may_touch("kubelet", pod):
                with losing_races():
                    self._sync(pod)
        if time.monotonic() >= self._next_renewal:
            self._next_renewal = time.monotonic() + RENEW_SECONDS
            for node in nodes.values():
                renew_lease(self.api, node)

    def _sync(self, pod):
        if is_deleted(pod):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self.api.delete(pod, grace=0)
        elif not is_finished(pod) and not _is_reported(pod):
            version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            self.api.patch(pod, {"metadata": version, "status": _running(pod)}, "status")


def _works(container):
    return "broken" not in container["image"]


def _is_reported(pod):
    containers = pod["spec"]["containers"]
    reported = [each["image"] for each in pod["status"].get("containerStatuses", [])]
    return (
        phase_of(pod) == "Running"
        and reported == [each["image"] for each in containers]
        and is_ready(pod) == all(map(_works, containers))
    )


def _running(pod):
    now = timestamp()
    containers = pod["spec"]["containers"]
    ready = str(all(map(_works, containers)))
    conditions = {"PodScheduled": "True", "Initialized": "True", "ContainersReady": ready, "Ready": ready}
    crashing = {"waiting": {"reason": "CrashLoopBackOff"}}
    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime", now),
        "conditions": [
            {"type": kind, "status": status, "lastTransitionTime": now} for kind, status in conditions.items()
        ],
        "containerStatuses": [
            {
                "name": each["name"],
                "image": each["image"],
                "imageID": each["image"],
                "ready": _works(each),
                "restartCount": 0 if _works(each) else 5,
                "state": {"running": {"startedAt": now}} if _works(each) else crashing,
            }
            for each in containers
        ],
    }
