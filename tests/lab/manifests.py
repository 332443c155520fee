"""Small manifests to stage with `lab.create`.

Every builder takes `labels`, `annotations`, `finalizers` and `owner` (a created object). Its other keywords
go into the spec under their Kubernetes names: `pod("shop", "web", nodeSelector={"pool": "a"})`.
"""

from tests.lab.objects import name_of, timestamp, uid_of

IMAGE = "app.invalid/app:1"
HOSTNAME = "kubernetes.io/hostname"
PROVISIONER = "disk.lab.fleetkeeper.io"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"


def owner_reference(owner):
    identity = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    return identity | {"name": name_of(owner), "uid": uid_of(owner), "controller": True}


def manifest(api_version, kind, namespace, name, spec, *, status=None, owner=None, **fields):
    meta = {"name": name} | ({"namespace": namespace} if namespace else {})
    for key in ("labels", "annotations", "finalizers"):
        if value := fields.pop(key, None):
            meta[key] = value
    if owner:
        meta["ownerReferences"] = [owner_reference(owner)]
    built = {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec | fields}
    return built | ({"status": status} if status else {})


def node(name, *, hostname=None, pods=500, labels=None, **fields):
    room = {"pods": str(pods), "cpu": "64", "memory": "256Gi"}
    status = {"capacity": room, "allocatable": room, "conditions": [node_condition(ready=True)]}
    labels = {HOSTNAME: hostname or name} | (labels or {})
    return manifest("v1", "Node", "", name, {}, status=status, labels=labels, **fields)


def node_condition(*, ready):
    status, reason = ("True", "KubeletReady") if ready else ("Unknown", "NodeStatusUnknown")
    times = {"lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp()}
    return {"type": "Ready", "status": status, "reason": reason} | times


def claim_spec(size="1Gi", storage_class="network"):
    resources = {"requests": {"storage": size}}
    return {"accessModes": ["ReadWriteOnce"], "resources": resources, "storageClassName": storage_class}


def claim(namespace, name, *, size="1Gi", storage_class="network", **fields):
    """Class `network` binds at once, `local` when a pod is scheduled, and `manual` is never provisioned."""
    return manifest("v1", "PersistentVolumeClaim", namespace, name, claim_spec(size, storage_class), **fields)


def volume(name, *, size="1Gi", storage_class="manual", policy="Delete", hostname=None, **fields):
    """A network volume, or with `hostname` a local one."""
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "storageClassName": storage_class,
        "persistentVolumeReclaimPolicy": policy,
    }
    if hostname:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [hostname]}]}
        spec["local"] = {"path": f"/mnt/disks/{name}"}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    else:
        spec["csi"] = {"driver": PROVISIONER, "volumeHandle": name}
    annotations = {"pv.kubernetes.io/provisioned-by": PROVISIONER} | fields.pop("annotations", {})
    return manifest("v1", "PersistentVolume", "", name, spec, annotations=annotations, **fields)


def storage_class(name, binding="Immediate", policy="Delete"):
    header = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    return header | {"provisioner": PROVISIONER, "volumeBindingMode": binding, "reclaimPolicy": policy}


def claim_volume(name, claim_name):
    return {"name": name, "persistentVolumeClaim": {"claimName": claim_name}}


def pod_spec(claims=(), image=IMAGE):
    """The kubelet stand-in never makes a container Ready when its image has "broken" in its name."""
    spec = {"containers": [{"name": "app", "image": image}], "terminationGracePeriodSeconds": 1}
    volumes = [claim_volume(f"volume-{index}", name) for index, name in enumerate(claims)]
    return spec | ({"volumes": volumes} if volumes else {})


def pod(namespace, name, *, claims=(), node=None, image=IMAGE, **fields):
    spec = pod_spec(claims, image) | ({"nodeName": node} if node else {})
    return manifest("v1", "Pod", namespace, name, spec, **fields)


def group_member(namespace, name, group, **fields):
    """A pod that is left to Volcano's scheduler, so it stays Pending where that does not run."""
    return pod(namespace, name, annotations={GROUP_ANNOTATION: group}, schedulerName="volcano", **fields)


def workload(
    api_version,
    kind,
    namespace,
    name,
    replicas=1,
    *,
    claims=(),
    claim_templates=(),
    size="1Gi",
    storage_class="network",
    image=IMAGE,
    pod=None,
    pod_annotations=None,
    **fields,
):
    """`claims` are mounted by every pod, `claim_templates` give each its own, `pod` adds to the pod spec."""
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(claims, image) | (pod or {})}
    if pod_annotations:
        template["metadata"]["annotations"] = pod_annotations
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    if claim_templates:
        spec["volumeClaimTemplates"] = [
            {"metadata": {"name": each}, "spec": claim_spec(size, storage_class)} for each in claim_templates
        ]
    return manifest(api_version, kind, namespace, name, spec, **fields)


def deployment(namespace, name, replicas=1, **fields):
    return workload("apps/v1", "Deployment", namespace, name, replicas, **fields)


def statefulset(namespace, name, replicas=1, *, api_version="apps/v1", claim_templates=("data",), **fields):
    """With `api_version="apps.kruise.io/v1beta1"`, an Advanced StatefulSet, which nothing in the lab runs."""
    return workload(
        api_version, "StatefulSet", namespace, name, replicas, claim_templates=claim_templates, **fields
    )


def cloneset(namespace, name, replicas=1, *, version="v1alpha1", claim_templates=("data",), **fields):
    return workload(
        f"apps.kruise.io/{version}",
        "CloneSet",
        namespace,
        name,
        replicas,
        claim_templates=claim_templates,
        **fields,
    )


def podgroup(namespace, name, *, volcano=True, **fields):
    spec = {"minMember": 1, "minResources": {"cpu": "2", "memory": "4Gi"}}
    if not volcano:
        return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", namespace, name, spec, **fields)
    fields = {"queue": "default", "status": {"phase": "Inqueue"}} | fields
    return manifest("scheduling.volcano.sh/v1beta1", "PodGroup", namespace, name, spec, **fields)


def disruption_budget(namespace, app, **fields):
    spec = {"selector": {"matchLabels": {"app": app}}}
    return manifest("policy/v1", "PodDisruptionBudget", namespace, app, spec, **fields)
