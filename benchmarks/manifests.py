"""A realistic cluster of any size: pods of about 5 KB, a claim for every third, and a node for every 30.

Pods belong to CloneSets of 100. One claim in eleven is a leftover that nothing uses.
"""

import hashlib

from tests.lab import manifests as m

PODS_PER_SET = 100
PODS_PER_NODE = 30
SETS_PER_NAMESPACE = 5
SINCE = "2026-01-05T09:00:00Z"


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def namespace_of(index):
    return f"team-{index // SETS_PER_NAMESPACE}"


def node(index):
    labels = {
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m7i.4xlarge",
        "topology.kubernetes.io/zone": f"zone-{index % 3}",
    }
    built = m.node(f"node-{index}", labels=labels, podCIDR=f"10.{index // 256}.{index % 256}.0/24")
    built["status"]["images"] = [
        {"names": [f"registry.invalid/app-{n}@sha256:{_digest(str(n))}"], "sizeBytes": 10**8}
        for n in range(20)
    ]
    return built


def _pod_spec(app):
    container = {
        "name": "app",
        "image": f"registry.invalid/{app}:1.42.0",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": f"SETTING_{n}", "value": f"https://service-{n}.{app}.svc:8443"} for n in range(6)],
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/app"}],
    }
    return {"containers": [container], "volumes": [{"name": "settings", "configMap": {"name": app}}]}


def clone_set(index, replicas):
    """Every third has a claim for each of its pods."""
    name = f"app-{index}"
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas", "updatedReplicas"), replicas)
    status = {"observedGeneration": 1, "currentRevision": f"{name}-r1", "updateRevision": f"{name}-r1"}
    templates = ("data",) if index % 3 == 0 else ()
    return m.cloneset(
        namespace_of(index),
        name,
        replicas,
        claim_templates=templates,
        pod=_pod_spec(name),
        status=status | counts,
    )


def pod(owner, number, node_name):
    namespace, app = owner["metadata"]["namespace"], owner["metadata"]["name"]
    instance = f"{number:05x}"
    spec = _pod_spec(app)
    if "volumeClaimTemplates" in owner["spec"]:
        spec["volumes"].append(m.claim_volume("data", f"data-{app}-{instance}"))
    address = f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container = {
        "name": "app",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "image": spec["containers"][0]["image"],
        "imageID": f"registry.invalid/{app}@sha256:{_digest(app)}",
        "containerID": f"containerd://{_digest(instance)}",
        "state": {"running": {"startedAt": SINCE}},
    }
    status = {
        "phase": "Running",
        "podIP": address,
        "startTime": SINCE,
        "conditions": [{"type": each, "status": "True", "lastTransitionTime": SINCE} for each in conditions],
        "containerStatuses": [container],
    }
    return m.manifest(
        "v1",
        "Pod",
        namespace,
        f"{app}-{instance}",
        spec | {"nodeName": node_name},
        status=status,
        owner=owner,
        labels={
            "app": app,
            "apps.kruise.io/cloneset-instance-id": instance,
            "controller-revision-hash": f"{app}-r1",
            "lifecycle.apps.kruise.io/state": "Normal",
        },
        annotations={"prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
    )


def claim(namespace, name, **fields):
    return m.claim(
        namespace,
        name,
        size="20Gi",
        volumeName=f"pv-{name}",
        annotations={"pv.kubernetes.io/bind-completed": "yes"},
        status={"phase": "Bound", "capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"]},
        **fields,
    )


def volume(of):
    held_by = {key: of["metadata"][key] for key in ("namespace", "name", "uid")}
    return m.volume(
        of["spec"]["volumeName"],
        size="20Gi",
        storage_class="network",
        claimRef=held_by,
        status={"phase": "Bound"},
    )


def set_count(pods):
    return -(-pods // PODS_PER_SET)


def node_count(pods):
    return -(-pods // PODS_PER_NODE)


def create_set(create, index, pods):
    """One CloneSet and all that belongs to it. `create` takes a manifest and gives it back with its UID."""
    numbers = range(index * PODS_PER_SET, min((index + 1) * PODS_PER_SET, pods))
    owner = create(clone_set(index, len(numbers)))
    namespace, app = namespace_of(index), owner["metadata"]["name"]
    for number in numbers:
        create(pod(owner, number, f"node-{number % node_count(pods)}"))
        if "volumeClaimTemplates" in owner["spec"]:
            labels = {"app": app, "apps.kruise.io/cloneset-instance-id": f"{number:05x}"}
            create(volume(create(claim(namespace, f"data-{app}-{number:05x}", owner=owner, labels=labels))))
            if number % 10 == 0:
                create(volume(create(claim(namespace, f"scratch-{number:05x}"))))
