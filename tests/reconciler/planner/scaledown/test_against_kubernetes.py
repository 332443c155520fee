"""Seeded scale-downs, predicted and then carried out by the real kube-controller-manager.

No stand-in takes part: the test binds the pods and writes their states itself.
Set SCALEDOWN_SEED for other cases.
"""

import os
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from reconciler.model.policy import Policy
from reconciler.planner.previews.scale_down import preview
from reconciler.sources.extent import Extent
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.live import read_snapshot
from tests.lab import manifests
from tests.lab.objects import is_deleted, is_ready, labels_of, name_of, uid_of
from tests.lab.waiting import eventually

SEED = int(os.environ.get("SCALEDOWN_SEED", "1"))
SHAPES = {"steady": 16, "paused": 8, "stuck": 6, "bare": 4, "ordered": 16, "parallel": 6}
NODES = ("node-1", "node-2", "node-3")
HOUR = 3600


class Case:
    def __init__(self, namespace, shape, number):
        self.shape, self.name = shape, f"{shape}{number}"
        self.random = random.Random(f"{SEED}/{self.name}")
        self.size = self.random.randint(4, 8)
        self.target = self.random.randrange(self.size)
        self.manifest = self._manifest(namespace)

    def _manifest(self, namespace):
        choice = self.random.choice
        pod = {"terminationGracePeriodSeconds": 0, "schedulerName": "the-test"}
        fields = {"pod": pod, "minReadySeconds": choice([0, 0, HOUR])}
        if self.shape == "bare":
            return manifests.workload("apps/v1", "ReplicaSet", namespace, self.name, self.size, **fields)
        if self.shape in ("ordered", "parallel"):
            return manifests.statefulset(
                namespace,
                self.name,
                self.size,
                storage_class="manual",
                podManagementPolicy="Parallel" if self.shape == "parallel" else "OrderedReady",
                ordinals={"start": choice([0, 0, 3, 8])},
                persistentVolumeClaimRetentionPolicy={
                    "whenScaled": choice(["Retain", "Delete"]),
                    "whenDeleted": choice(["Retain", "Delete"]),
                },
                **fields,
            )
        rolling = {"maxSurge": choice([0, 1, 2, "25%", "50%"]), "maxUnavailable": choice([1, 2, "30%"])}
        fields |= {"strategy": {"rollingUpdate": rolling}, "progressDeadlineSeconds": 2 * HOUR}
        return manifests.deployment(namespace, self.name, self.size, **fields)

    def final_state(self):
        """Readiness times share buckets, and now and then the very second."""
        choice = self.random.choice
        odds = {"ordered": 0.2, "stuck": 0}.get(self.shape, 0.3)
        health = (
            choice(["Pending", "Unknown", "not-ready", "starting"]) if self.random.random() < odds else ""
        )
        hours = 0.1 if health == "starting" else choice([3, 6, 6, 7, 8, 12, 13, 30, 200])
        return {
            "phase": health if health in ("Pending", "Unknown") else "Running",
            "ready": health in ("", "starting"),
            "hours": hours,
            "restarts": choice([0, 0, 1, 2, 7]),
            "cost": choice([None] * 6 + ["-5", "10"]),
        }


def write_state(lab, pod, start, phase="Running", ready=True, hours=500, restarts=0, cost=None):
    since = (start - timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")
    container = {"name": "app", "image": "app", "imageID": "", "ready": ready, "restartCount": restarts}
    status = {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}],
        "containerStatuses": [container],
    }
    lab.patch(pod, {"status": status}, "status")
    if cost:
        lab.patch(pod, {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}})


class Stage:
    def __init__(self, lab, namespace, pool):
        self.lab, self.namespace, self.pool = lab, namespace, pool
        self.start = datetime.now(UTC)
        self.cases = [Case(namespace, shape, n) for shape, count in SHAPES.items() for n in range(count)]

    def each(self, work):
        pods = self.live("Pod")
        return list(self.pool.map(lambda case: work(case, pods[case.name]), self.cases))

    def live(self, kind):
        by_case = defaultdict(list)
        for item in self.lab.list(kind, self.namespace):
            if not is_deleted(item):
                by_case[labels_of(item)["app"]].append(item)
        return by_case

    def settle(self):
        """Until every controller has seen its spec and pods, and nothing has changed for a while."""

        def state():
            kinds = ("Deployment", "ReplicaSet", "StatefulSet", "Pod", "PersistentVolumeClaim")
            items = [item for kind in kinds for item in self.lab.list(kind, self.namespace)]
            for item in (each for each in items if "replicas" in each["spec"]):
                assert item["status"].get("observedGeneration") == item["metadata"]["generation"]
                if item["kind"] == "ReplicaSet":
                    assert item["status"]["replicas"] == item["spec"]["replicas"]
            return [item["metadata"]["resourceVersion"] for item in items]

        def quiet():
            before = state()
            time.sleep(1)
            return state() == before

        eventually(quiet, interval=0.5)

    def start_pods(self, case, pods):
        for pod in pods:
            if not is_ready(pod):
                self.lab.bind(pod, case.random.choice(NODES))
                write_state(self.lab, pod, self.start)
        return len(pods) == case.size

    def begin_rollout(self, case, _):
        if case.shape in ("paused", "stuck"):
            containers = manifests.pod_spec(image="app.invalid/app:2")["containers"]
            self.lab.patch(case.manifest, {"spec": {"template": {"spec": {"containers": containers}}}})

    def pause(self, case, _):
        if case.shape == "paused":
            self.lab.patch(case.manifest, {"spec": {"paused": True}})

    def vary_pods(self, case, pods):
        for pod in pods:
            if "nodeName" not in pod["spec"]:
                if case.shape == "stuck" or case.random.random() < 0.3:
                    continue
                self.lab.bind(pod, case.random.choice(NODES))
            write_state(self.lab, pod, self.start, **case.final_state())

    def build(self):
        for case in self.cases:
            case.manifest = self.lab.create(case.manifest)
        eventually(lambda: all(self.each(self.start_pods)), interval=0.3)
        for step in (self.begin_rollout, self.pause, self.vary_pods):
            self.each(step)
            self.settle()

    def misses(self, before):
        pods, claims = self.live("Pod"), self.live("PersistentVolumeClaim")
        for case in self.cases:
            predicted, unsure = case.preview, set(case.preview.uncertain_pods)
            removed = set(map(name_of, before["Pod"][case.name])) - set(map(name_of, pods[case.name]))
            deleted = set(map(name_of, before["Claim"][case.name])) - set(map(name_of, claims[case.name]))
            if removed - unsure != set(predicted.removed_pods) - unsure:
                yield case.name, "pods", sorted(removed), predicted
            if not predicted.recreated_pods and len(removed) != len(predicted.removed_pods):
                yield case.name, "count", sorted(removed), predicted
            if deleted != set(predicted.deleted_claims):
                yield case.name, "claims", sorted(deleted), predicted
            if case.manifest["kind"] == "StatefulSet" and predicted.stalls != (
                len(pods[case.name]) > case.target
            ):
                yield case.name, "stall", sorted(removed), predicted


def test_predictions_match_the_real_controllers(lab, namespace):
    lab.keep_off(lab.get("Namespace", "", namespace))
    with ThreadPoolExecutor(4) as pool, from_file(lab.kubeconfig, None) as connection:
        stage = Stage(lab, namespace, pool)
        stage.build()
        snapshot = read_snapshot(connection, Policy(), Extent(namespace))
    before = {"Pod": stage.live("Pod"), "Claim": stage.live("PersistentVolumeClaim")}

    for case in stage.cases:
        workload = snapshot.workloads[uid_of(case.manifest)]
        case.preview = preview(snapshot, workload, case.target, "controller", datetime.now(UTC))
        lab.patch(case.manifest, {"spec": {"replicas": case.target}})

    def as_predicted():
        stage.settle()
        misses = list(stage.misses(before))
        assert not misses, "\n".join(map(str, misses))
        return True

    eventually(as_predicted, timeout=60)
    previews = [case.preview for case in stage.cases]
    assert sum(case.shape != "bare" for case in stage.cases) >= 50
    # A prediction could not miss if it called everything a toss-up.
    assert sum(not each.uncertain_pods for each in previews) >= 0.7 * len(previews)
    assert any(each.stalls for each in previews)
    assert any(each.deleted_claims for each in previews)
