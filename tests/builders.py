"""Small manifests, as the API server would serve them, and the Snapshot that they make.

Every builder takes `namespace`, `age` (seconds), `labels`, `annotations`, `owner` (a manifest),
`finalizers`, `deleted` (seconds since its deletion deadline) and `uid`. Other keywords go into its spec.
"""

import json
import uuid
from datetime import UTC, datetime, timedelta

from reconciler.model.decode import decode_object
from reconciler.model.snapshot import COMPLETE, Coverage, Snapshot, Unread

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
DAY = 86400
GIB = 1024**3
HOSTNAME = "kubernetes.io/hostname"


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def manifest(
    api_version,
    kind,
    name,
    *,
    namespace="shop",
    age=30 * DAY,
    labels=None,
    annotations=None,
    owner=None,
    finalizers=(),
    deleted=None,
    uid=None,
    generation=1,
    status=None,
    **spec,
):
    metadata = {
        "name": name,
        "uid": uid or str(uuid.uuid5(uuid.NAMESPACE_URL, f"{api_version}/{kind}/{namespace}/{name}")),
        "resourceVersion": "1",
        "generation": generation,
        "creationTimestamp": ago(age),
        "labels": dict(labels or {}),
        "annotations": dict(annotations or {}),
        "finalizers": list(finalizers),
        "ownerReferences": [owner_reference(owner)] if owner else [],
    }
    if namespace:
        metadata["namespace"] = namespace
    if deleted is not None:
        metadata["deletionTimestamp"] = ago(deleted)
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
        "status": status or {},
    }


def owner_reference(owner):
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True, **identity}


def mounts(*claims):
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claims)]


def node(name="node-1", *, ready=True, fenced=False, since=DAY, labels=None, **rest):
    condition = {"type": "Ready", "status": "True" if ready else "Unknown", "lastTransitionTime": ago(since)}
    if fenced:
        rest["taints"] = [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]
    labels = {HOSTNAME: name, **(labels or {})}
    return manifest(
        "v1", "Node", name, namespace="", labels=labels, status={"conditions": [condition]}, **rest
    )


def pod(name="app", *, claims=(), node="node-1", phase=None, ready=None, **rest):
    """Running and Ready, or Pending with `node=None`."""
    phase = phase or ("Running" if node else "Pending")
    ready = phase == "Running" if ready is None else ready
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": ago(rest.get("age", DAY))}
    spec = {"volumes": mounts(*claims), **({"nodeName": node} if node else {}), **rest}
    return manifest("v1", "Pod", name, status={"phase": phase, "conditions": [condition]}, **spec)


def claim(name="scratch", *, bound=True, size="10Gi", phase=None, **rest):
    """Bound to `pv-<name>`: `volume` makes that."""
    status = {"phase": phase or ("Bound" if bound else "Pending")}
    spec = {"storageClassName": "fast", "resources": {"requests": {"storage": size}}}
    if bound:
        spec["volumeName"] = f"pv-{name}"
    rest.setdefault("finalizers", ["kubernetes.io/pvc-protection"])
    return manifest("v1", "PersistentVolumeClaim", name, status=status, **spec | rest)


def affinity(*terms):
    """Each term maps a label to the one value that it must have."""
    expressions = ([{"key": k, "operator": "In", "values": [v]} for k, v in term.items()] for term in terms)
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": each} for each in expressions]}}


def volume(of=None, *, name=None, policy="Delete", phase=None, on=None, driver=None, **rest):
    """The volume of a claim: a cloud disk or, with `on`, a local volume of that node."""
    spec = {
        "capacity": of["spec"]["resources"]["requests"] if of else {"storage": "10Gi"},
        "storageClassName": "fast",
        "persistentVolumeReclaimPolicy": policy,
    }
    if of:
        spec["claimRef"] = {key: of["metadata"][key] for key in ("namespace", "name", "uid")}
    if on:
        spec["nodeAffinity"] = affinity({HOSTNAME: on})
    name = name or (of["spec"]["volumeName"] if of else "pv-spare")
    if on and not driver:
        spec["local"] = {"path": f"/mnt/disks/{name}"}
    else:
        spec["csi"] = {"driver": driver or "ebs.csi.aws.com"}
    status = {"phase": phase or ("Bound" if of else "Available")}
    return manifest("v1", "PersistentVolume", name, namespace="", status=status, **spec | rest)


def stored(name="scratch", *, on=None, policy="Delete", **rest):
    """A claim and its volume."""
    made = claim(name, **rest)
    return [made, volume(made, on=on, policy=policy, age=rest.get("age", 30 * DAY))]


def left_by_a_run(name="scratch", **rest):
    """A claim that may be deleted, its volume, and the finished pod that owns it."""
    run = pod(f"made-{name}", phase="Succeeded", namespace=rest.get("namespace", "shop"))
    return [*stored(name, owner=run, **rest), run]


def retained(of, *, released=True, former_policy="Delete", since=DAY, note=None, **rest):
    """The volume of a claim, as a plan leaves it: in quarantine, or still bound with `released=False`.
    `note` has further fields of its note."""
    saved = {key: of["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
    note = {
        "version": 1,
        "plan": "7",
        "retainedAt": ago(since),
        "formerPolicy": former_policy,
        "claimUid": of["metadata"]["uid"],
        "claim": {"metadata": saved, "spec": of["spec"]},
        **(note or {}),
    }
    annotations = {"fleetkeeper.io/quarantine": json.dumps(note), **rest.pop("annotations", {})}
    return volume(
        of, policy="Retain", phase="Released" if released else None, annotations=annotations, **rest
    )


def workload(kind, name, *, api_version="apps/v1", replicas=1, claims=(), templates=(), status=None, **rest):
    """Its status says that it has all its replicas. `claims` are named; `templates` are claim templates."""
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"volumes": mounts(*claims)}},
    }
    if replicas is not None:
        spec["replicas"] = replicas
    if templates:
        spec["volumeClaimTemplates"] = [{"metadata": {"name": template}} for template in templates]
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), replicas or 0)
    revisions = dict.fromkeys(("currentRevision", "updateRevision"), f"{name}-r1")
    status = {"observedGeneration": 1, **counts, **revisions, **(status or {})}
    return manifest(api_version, kind, name, status=status, **spec | rest)


def stateful_set(name="db", *, templates=("data",), **rest):
    return workload("StatefulSet", name, templates=templates, **rest)


def clone_set(name="web", *, version="v1alpha1", templates=("data",), **rest):
    return workload("CloneSet", name, api_version=f"apps.kruise.io/{version}", templates=templates, **rest)


def _member_labels(owner, suffix):
    name = owner["metadata"]["name"]
    instance = {"apps.kruise.io/cloneset-instance-id": str(suffix)} if owner["kind"] == "CloneSet" else {}
    return {"app": name, **instance}


def _member_claim_names(owner, suffix):
    templates = owner["spec"].get("volumeClaimTemplates", [])
    return [f"{each['metadata']['name']}-{owner['metadata']['name']}-{suffix}" for each in templates]


def member_claims(owner, suffix, /, **rest):
    """The claims and volumes of one ordinal of a StatefulSet, or one instance id of a CloneSet."""
    rest = {"labels": _member_labels(owner, suffix), "namespace": owner["metadata"]["namespace"], **rest}
    if owner["kind"] == "CloneSet":
        rest.setdefault("owner", owner)
    return [each for name in _member_claim_names(owner, suffix) for each in stored(name, **rest)]


def member(owner, suffix, *, on=None, labels=None, **rest):
    """One pod of a set, then its claims and volumes. `on` makes the volumes local to that node."""
    name = owner["metadata"]["name"]
    labels = {**_member_labels(owner, suffix), "controller-revision-hash": f"{name}-r1", **(labels or {})}
    rest = {"claims": _member_claim_names(owner, suffix), "namespace": owner["metadata"]["namespace"], **rest}
    return [pod(f"{name}-{suffix}", owner=owner, labels=labels, **rest), *member_claims(owner, suffix, on=on)]


def autoscaler(target, *, least=1, most=5, **rest):
    name = target["metadata"]["name"]
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": name}
    spec = {"scaleTargetRef": reference, "minReplicas": least, "maxReplicas": most}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, **spec | rest)


def scaled_object(target, *, most=5, paused_at=None, **rest):
    name = target["metadata"]["name"]
    if paused_at is not None:
        rest["annotations"] = {"autoscaling.keda.sh/paused-replicas": str(paused_at)}
    spec = {"scaleTargetRef": {"kind": target["kind"], "name": name}, "maxReplicaCount": most}
    return manifest("keda.sh/v1alpha1", "ScaledObject", name, **spec | rest)


def pod_group(owner=None, *, name=None, api_version="scheduling.volcano.sh/v1beta1", phase="Inqueue", **rest):
    spec = {"queue": "default", "minResources": {"cpu": "4", "memory": "8Gi"}, **rest}
    name = name or f"podgroup-{owner['metadata']['uid']}"
    return manifest(api_version, "PodGroup", name, owner=owner, status={"phase": phase}, **spec)


def flatten(manifests):
    for each in manifests:
        yield from [each] if isinstance(each, dict) else flatten(each)


def snapshot(*manifests, unread=(), from_file=False):
    """Takes manifests and lists of them. The Kinds in `unread` were forbidden, so none of them is seen."""
    keys = {kind.key for kind in unread}
    hidden = {(kind.group, kind.name) for kind in unread}
    coverage = Coverage(
        read={key: scope for key, scope in COMPLETE.read.items() if key not in keys},
        unread=tuple(Unread(key, "forbidden") for key in sorted(keys)),
        from_file=from_file,
    )
    objects = filter(None, map(decode_object, flatten(manifests)))
    return Snapshot((each for each in objects if (each.ref.group, each.ref.kind) not in hidden), coverage)


def ref(of):
    return decode_object(of).ref
