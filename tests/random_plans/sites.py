"""One seed's namespace and node, and the moves that its situations share."""

import contextlib
import itertools
import json
import random

from tests.lab import manifests as m
from tests.lab.api import ApiError
from tests.lab.objects import name_of, namespace_of, phase_of, timestamp, uid_of

# On every node, so that a pod's anti-affinity can span them all.
EVERY_NODE = {"lab.invalid/region": "one"}
# The resource that Fleetkeeper's role leaves out, with its odds.
UNREAD = {
    None: 24,
    "jobs": 2,
    "namespaces": 2,
    "replicasets": 1,
    "statefulsets": 1,
    "workflows": 1,
    "nodes": 1,
}


class Site:
    """Its node is `alive` throughout, or is `dead` or `gone` from the act of trouble on."""

    def __init__(self, lab, seed):
        self.lab, self.seed = lab, seed
        self.random = random.Random(seed)
        self.namespace = self.node = f"seed-{seed}"
        self.node_fate = self.random.choices(["alive", "dead", "gone"], [3, 3, 4])[0]
        self.unread = self.random.choices([*UNREAD], [*UNREAD.values()])[0]
        self.story = [f"node {self.node_fate}, {self.unread or 'nothing'} unread"]
        self._numbers = itertools.count(1)

    def open(self):
        self.lab.add_namespace(self.namespace)
        self.lab.add_node(self.node, labels=EVERY_NODE, taints=[self._reserved])

    def chance(self, odds):
        return self.random.random() < odds

    def pick(self, **weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def tell(self, manifest, *facts):
        self.story.append(f"{manifest['kind']} {name_of(manifest)}: {', '.join(map(str, facts))}")

    def pod_fields(self, ephemeral=0.0):
        """For a pod that may run on this node, and has an ephemeral PVC with those odds."""
        # However slow the run, a dead node's pods are not evicted unasked.
        patient = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
        scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim_spec()}}}
        volumes = {"volumes": [scratch]} if self.chance(ephemeral) else {}
        return {"tolerations": [self._reserved, patient]} | volumes

    def change(self, manifest, spec):
        """Earlier trouble may have taken the object."""
        with missing_is_fine():
            self.lab.patch(manifest, {"spec": spec})

    def change_template(self, workload, **pod_spec):
        containers = [{"name": "app", "image": "app.invalid/app:2"}]
        self.change(workload, {"template": {"spec": {"containers": containers} | pod_spec}})

    def strand(self, pod):
        """Leave a pod of this node in one of the states that a failure leaves."""
        states = {
            "alive": {"failed": 3, "untouched": 1},
            "dead": {"terminating": 4, "untouched": 1},
            "gone": {"terminating": 3, "collected": 2},
        }
        state = self.pick(**states[self.node_fate])
        self.tell(pod, state)
        if state == "failed":
            with missing_is_fine():
                self.lab.finish_pod(pod, "Failed")
        elif state != "untouched":
            self.lab.delete(pod, grace=0 if state == "collected" else None)

    def retain(self, claim):
        """As an earlier plan would have, in version 1 of the stored note."""
        claim = self.lab.wait(claim, lambda now: phase_of(now) == "Bound")
        meta = {"name": name_of(claim), "namespace": namespace_of(claim)}
        note = {
            "version": 1,
            "plan": "0",
            "retainedAt": timestamp(),
            "formerPolicy": "Delete",
            "claimUid": uid_of(claim),
            "claim": {"apiVersion": "v1", "kind": claim["kind"], "metadata": meta, "spec": m.claim_spec()},
        }
        annotations = {"fleetkeeper.io/quarantine": json.dumps(note)}
        change = {
            "metadata": {"annotations": annotations},
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
        }
        return self.lab.patch(self.lab.volume_of(claim), change)

    def quarantine(self, claim):
        volume = self.retain(claim)
        self.lab.delete(claim)
        return volume

    @property
    def _reserved(self):
        return {"key": "lab.invalid/seed", "value": self.node, "effect": "NoSchedule"}


@contextlib.contextmanager
def missing_is_fine():
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise
