"""A stand-in for the scheduler: each pod goes to the emptiest node that can take it and its volumes."""

from collections import Counter

from tests.lab.manifests import GROUP_ANNOTATION
from tests.lab.objects import (
    annotations_of,
    claims_of,
    condition_of,
    is_deleted,
    is_finished,
    is_ready,
    labels_of,
    name_of,
    namespace_of,
    phase_of,
    timestamp,
)
from tests.lab.standins.mirror import losing_races
from tests.lab.standins.provisioner import SELECTED_NODE, waits_for_a_pod


class SchedulerStandIn:
    def __init__(self, api, mirror):
        self.api = api
        self.mirror = mirror

    def run(self):
        pods = [pod for pod in self.mirror.all("Pod") if not is_finished(pod)]
        load = Counter(pod["spec"].get("nodeName") for pod in pods)
        for pod in pods:
            waiting = not (
                pod["spec"].get("nodeName") or pod["spec"].get("schedulingGates") or is_deleted(pod)
            )
            if waiting and self.mirror.may_touch("scheduler", pod):
                with losing_races():
                    self._schedule(pod, load)

    def _schedule(self, pod, load):
        namespace = namespace_of(pod)
        group = annotations_of(pod).get(GROUP_ANNOTATION)
        if group and not ("PodGroup" in self.mirror.kinds and self.mirror.get("PodGroup", namespace, group)):
            return
        names = [*claims_of(pod), *_ephemeral_claims(pod)]
        claims = [self.mirror.get("PersistentVolumeClaim", namespace, name) for name in names]
        if not all(claim and not is_deleted(claim) for claim in claims):
            self._refuse(pod, "a persistentvolumeclaim is missing or being deleted")
            return
        nodes = [
            node
            for node in self.mirror.all("Node")
            if load[name_of(node)] < int(node["status"].get("allocatable", {}).get("pods", 110))
            and self.mirror.may_touch("scheduler", node)
            and _accepts(node, pod)
            and all(self._reaches(node, claim) for claim in claims)
        ]
        if not nodes:
            self._refuse(pod, f"0/{len(self.mirror.all('Node'))} nodes are available")
            return
        chosen = min(map(name_of, nodes), key=lambda name: (load[name], name))
        load[chosen] += 1
        unbound = [claim for claim in claims if phase_of(claim) != "Bound"]
        for claim in unbound:
            storage_class = self.mirror.get("StorageClass", "", claim["spec"].get("storageClassName"))
            if (
                storage_class
                and waits_for_a_pod(storage_class)
                and SELECTED_NODE not in annotations_of(claim)
            ):
                self.mirror.put(self.api.patch(claim, {"metadata": {"annotations": {SELECTED_NODE: chosen}}}))
        if not unbound:
            self.api.bind(pod, chosen)
            self.mirror.put(pod | {"spec": pod["spec"] | {"nodeName": chosen}})

    def _reaches(self, node, claim):
        volume = self.mirror.get("PersistentVolume", "", claim["spec"].get("volumeName"))
        if volume:
            return _selects(volume["spec"].get("nodeAffinity", {}).get("required"), node)
        return phase_of(claim) != "Bound" and annotations_of(claim).get(SELECTED_NODE) in (
            None,
            name_of(node),
        )

    def _refuse(self, pod, message):
        if condition_of(pod, "PodScheduled").get("message") != message:
            refusal = {
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": message,
            }
            change = {
                "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
                "status": {"conditions": [refusal | {"lastTransitionTime": timestamp()}]},
            }
            self.api.patch(pod, change, "status")


def _ephemeral_claims(pod):
    volumes = pod["spec"].get("volumes", [])
    return [f"{name_of(pod)}-{each['name']}" for each in volumes if "ephemeral" in each]


def _accepts(node, pod):
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    taints = [taint for taint in node["spec"].get("taints", []) if taint["effect"] != "PreferNoSchedule"]
    return (
        is_ready(node)
        and not node["spec"].get("unschedulable")
        and pod["spec"].get("nodeSelector", {}).items() <= labels_of(node).items()
        and _selects(affinity.get("requiredDuringSchedulingIgnoredDuringExecution"), node)
        and all(
            any(_tolerates(each, taint) for each in pod["spec"].get("tolerations", [])) for taint in taints
        )
    )


def _tolerates(toleration, taint):
    return all(toleration.get(field) in (None, taint.get(field)) for field in ("key", "effect", "value"))


def _selects(selector, node):
    return not selector or any(
        all(_holds(each, labels_of(node)) for each in term.get("matchExpressions", []))
        and all(_holds(each, {"metadata.name": name_of(node)}) for each in term.get("matchFields", []))
        for term in selector["nodeSelectorTerms"]
    )


def _holds(requirement, labels):
    value, values = labels.get(requirement["key"]), requirement.get("values", [])
    answers = {"In": value in values, "NotIn": value not in values}
    return (answers | {"Exists": value is not None, "DoesNotExist": value is None})[requirement["operator"]]
