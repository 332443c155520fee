"""Stages a random CloneSet for each seed, lowers its replicas, and notes which pods and PVCs Kruise took.

No scheduler or kubelet touches these pods. The recorder places them and writes their status itself, so
that each can be ready, starting, crashing or unschedulable for as long as it takes.
"""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.lab import manifests, scenes
from tests.lab.objects import hands_off, labels_of, name_of, timestamp
from tests.recorders.observing import VERSIONS, dump, living, strategies, wait_for_rest

FAMILIES = (
    "plain",
    "canary",
    "paused",
    "stalled-rollout",
    "surge",
    "hook",
    "min-ready",
    "spread",
    "on-delete",
)
HOOK = "example.com/drain"
STATE = "lifecycle.apps.kruise.io/state"
CONDEMNED = "apps.kruise.io/specified-delete"
COST = "controller.kubernetes.io/pod-deletion-cost"
EXCLUDE_LABEL = "apps.kruise.io/cloneset-scaling-exclude-preparing-delete"
ZONE = "topology.kubernetes.io/zone"


def record(lab, seeds):
    for number, node in enumerate(lab.list("Node")):
        lab.patch(node, {"metadata": {"labels": {ZONE: f"zone-{number % 2}"}}})
    cases = [ScaleDown(lab, seed) for seed in seeds]
    for stage in (ScaleDown.create, ScaleDown.mix_revisions, ScaleDown.run_pods, ScaleDown.set_strategy):
        for case in cases:
            stage(case)
        wait_for_rest(lab)
    for case in cases:
        case.scale_down()
    wait_for_rest(lab)
    # A rollout labels each pod that it recreates, and a scale-down labels none.
    labelled = {
        (call.namespace, call.name)
        for call in lab.kruise.user.writes()
        if (call.verb, call.resource, call.status) == ("patch", "pods", 200)
        and CONDEMNED in json.dumps(call.body)
    }
    recordings = [case.observe(labelled) for case in cases]
    for case in cases:
        lab.delete(case.cloneset)
    return recordings


class ScaleDown:
    def __init__(self, lab, seed):
        self.lab, self.seed, self.random = lab, seed, random.Random(seed)
        self.namespace = f"case-{seed}"
        self.version, self.family = VERSIONS[seed % 2], FAMILIES[seed // 2 % len(FAMILIES)]
        if self.family == "on-delete":
            self.version = "v1beta1"  # Kruise refuses OnDelete in v1alpha1
        self.replicas = self.random.randint(4, 10)
        self.old = self.replicas if self.family == "plain" else self.random.randint(1, self.replicas - 1)

    def create(self):
        self.lab.add_namespace(self.namespace, annotations=hands_off("kubelet", "provisioner"))
        pod = {"schedulerName": "nobody", "terminationGracePeriodSeconds": 0}
        if self.family == "spread":
            rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
            pod["topologySpreadConstraints"] = [rule | {"labelSelector": {"matchLabels": {"app": "web"}}}]
        reuse = self.random.choice([None, None, True, False])
        fields = strategies(self.version, reuse=reuse, partition=self.old, maxUnavailable="100%")
        self.cloneset = self.lab.create(
            manifests.cloneset(self.namespace, "web", self.replicas, version=self.version, pod=pod, **fields)
        )

    def mix_revisions(self):
        if self.family != "plain":
            scenes.change_template(self.lab, self.cloneset)

    def run_pods(self):
        nodes = [name_of(node) for node in self.lab.list("Node")]
        for pod in self.lab.pods_of(self.cloneset):
            health = self.random.choice(
                ["ready"] * 6 + ["unschedulable", "unschedulable", "starting", "crashing"]
            )
            if health != "unschedulable":
                self.lab.bind(pod, self.random.choice(nodes))
            self.lab.patch(pod, {"status": _status(health, self.random)}, "status")
            if self.random.random() < 0.2:
                self.lab.patch(pod, {"metadata": {"annotations": {COST: str(self.random.randint(-9, 9))}}})
            if self.family == "hook" and self.random.random() < 0.6:
                self.lab.patch(pod, {"metadata": {"labels": {HOOK: "true"}}})

    def set_strategy(self):
        choice = self.random.choice
        rolling = {"partition": self.old, "maxUnavailable": choice([1, 3, "20%", "50%"])}
        change = {"spec": {}}
        match self.family:
            case "plain":
                rolling["partition"] = 0
            case "canary":
                rolling["partition"] = choice([self.old, f"{100 * self.old // self.replicas}%"])
            case "paused":
                rolling |= {"paused": True, "partition": choice([0, 1, "50%"])}
            case "stalled-rollout":
                rolling |= {"partition": 0, "maxUnavailable": 1}
            case "surge":
                rolling |= {"partition": choice([0, 1]), "maxSurge": choice([1, "25%"]), "maxUnavailable": 1}
            case "min-ready":
                change["spec"]["minReadySeconds"] = 3600
            case "on-delete":
                rolling["policy"] = "OnDelete"
            case "hook":
                change["spec"]["lifecycle"] = {"preDelete": {"labelsHandler": {HOOK: "true"}}}
                if (excludes := choice([True, False])) and self.version == "v1alpha1":
                    change["metadata"] = {"labels": {EXCLUDE_LABEL: "true"}}
                elif excludes:
                    change["spec"]["scaleStrategy"] = {"excludePreparingDelete": True}
        change["spec"] |= strategies(self.version, **rolling)
        if self.family == "on-delete":
            change["spec"]["updateStrategy"]["rollingUpdate"] = None
        self.lab.patch(self.cloneset, change)

    def scale_down(self):
        self.pods = living(self.lab, "Pod", self.namespace)
        self.claims = living(self.lab, "PersistentVolumeClaim", self.namespace)
        others = [*self.pods.values(), *self.claims.values(), *self.lab.list("Node")]
        self.at, self.snapshot = timestamp(), dump(self.lab.refresh(self.cloneset), *others)
        self.target = self.random.randrange(self.replicas)
        self.lab.patch(self.cloneset, {"spec": {"replicas": self.target}})

    def observe(self, labelled):
        pods = living(self.lab, "Pod", self.namespace)
        claims = living(self.lab, "PersistentVolumeClaim", self.namespace)
        recreated = {
            name
            for name, pod in self.pods.items()
            if (self.namespace, name) in labelled and CONDEMNED not in labels_of(pod)
        }
        held = {name for name, pod in pods.items() if labels_of(pod).get(STATE) == "PreparingDelete"}
        observed = {
            "removed_pods": self.pods.keys() - pods.keys() - recreated,
            "held_pods": (self.pods.keys() & held) - recreated,
            "deleted_claims": self.claims.keys() - claims.keys() - {f"data-{name}" for name in recreated},
            "then_recreated_by_rollout": recreated,
        }
        return {
            "name": f"{self.family}-{self.version}-{self.seed}",
            "at": self.at,
            "workload": f"cloneset/{self.namespace}/web",
            "replicas": self.target,
            "observed": {key: sorted(names) for key, names in observed.items()},
            "snapshot": self.snapshot,
        }


def _status(health, chance):
    # The ages stay clear of an hour, so that no pod passes its minReadySeconds during the recording.
    age = timedelta(seconds=chance.choice([chance.randint(10, 600), chance.randint(4000, 400_000)]))
    since = {"lastTransitionTime": (datetime.now(UTC) - age).strftime("%Y-%m-%dT%H:%M:%SZ")}
    if health == "unschedulable":
        return {
            "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"} | since]
        }
    ready = health == "ready"
    conditions = [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": str(ready)}]
    status = {"conditions": [each | since for each in conditions]}
    if health == "starting":
        return status
    container = {
        "name": "app",
        "image": manifests.IMAGE,
        "imageID": manifests.IMAGE,
        "ready": ready,
        "restartCount": 0 if ready else chance.randint(1, 9),
        "state": {"running": {}} if ready else {"waiting": {"reason": "CrashLoopBackOff"}},
    }
    return status | {"phase": "Running", "containerStatuses": [container]}
