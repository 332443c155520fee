"""What a CloneSet asks for, in either API version, and the objects that Kruise would make for it."""

import copy
import hashlib
import json
import math
from dataclasses import dataclass

from tests.lab.manifests import claim_volume, manifest
from tests.lab.objects import annotations_of, labels_of, name_of, namespace_of

INSTANCE_ID = "apps.kruise.io/cloneset-instance-id"
SPECIFIED_DELETE = "apps.kruise.io/specified-delete"
REVISION = "controller-revision-hash"


@dataclass(frozen=True)
class Wishes:
    replicas: int
    partition: int
    max_unavailable: int
    updates: bool
    update_policy: str
    reuses_claims: bool
    pods_to_delete: list[str]


def wishes_of(cloneset):
    spec = cloneset["spec"]
    replicas = spec.get("replicas", 1)
    scaling, strategy = spec.get("scaleStrategy", {}), spec.get("updateStrategy", {})
    if cloneset["apiVersion"].endswith("v1alpha1"):
        rolling, policy, reuse = strategy, strategy.get("type"), not scaling.get("disablePVCReuse")
    else:
        rolling = strategy.get("rollingUpdate", {})
        policy, reuse = rolling.get("podUpdatePolicy"), scaling.get("enablePVCReuse", False)

    def count(field, default):
        value = rolling.get(field, default)
        return math.ceil(int(value.removesuffix("%")) * replicas / 100) if isinstance(value, str) else value

    return Wishes(
        replicas=replicas,
        partition=min(count("partition", 0), replicas),
        max_unavailable=count("maxUnavailable", "20%"),
        updates=not rolling.get("paused") and strategy.get("type") != "OnDelete",
        update_policy=policy or "ReCreate",
        reuses_claims=reuse,
        pods_to_delete=scaling.get("podsToDelete") or [],
    )


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def new_revision(cloneset, number):
    template = cloneset["spec"]["template"]
    short = _digest(template)[:10]
    claim_templates = cloneset["spec"].get("volumeClaimTemplates")
    claims_hash = str(int(_digest(claim_templates)[:8], 16)) if claim_templates else ""
    revision = manifest(
        "apps/v1",
        "ControllerRevision",
        namespace_of(cloneset),
        f"{name_of(cloneset)}-{short}",
        {},
        owner=cloneset,
        labels=labels_of(template) | {"controller.kubernetes.io/hash": short},
        annotations=annotations_of(cloneset) | {"kruise.io/cloneset-volumeclaimtemplate-hash": claims_hash},
    )
    del revision["spec"]
    return revision | {"revision": number, "data": {"spec": {"template": template | {"$patch": "replace"}}}}


def template_of(revision):
    return revision["data"]["spec"]["template"]


def revision_labels(revision):
    return {REVISION: name_of(revision), "pod-template-hash": name_of(revision).rsplit("-", 1)[1]}


def differ_only_in_images(old, new):
    def without_images(revision):
        spec = copy.deepcopy(template_of(revision)["spec"])
        for container in spec["containers"]:
            del container["image"]
        return spec

    return without_images(old) == without_images(new)


def new_instance(cloneset, revision, instance):
    """A pod and its claims."""
    namespace, name = namespace_of(cloneset), f"{name_of(cloneset)}-{instance}"
    claims, volumes = [], []
    for each in cloneset["spec"].get("volumeClaimTemplates", []):
        labels = labels_of(each) | cloneset["spec"]["selector"]["matchLabels"] | {INSTANCE_ID: instance}
        meta = {"labels": labels, "annotations": annotations_of(each), "owner": cloneset}
        claim_name = f"{name_of(each)}-{name}"
        claims.append(manifest("v1", "PersistentVolumeClaim", namespace, claim_name, each["spec"], **meta))
        volumes.append(claim_volume(name_of(each), claim_name))
    template = template_of(revision)
    labels = labels_of(template) | revision_labels(revision) | {INSTANCE_ID: instance}
    spec = template["spec"] | {"volumes": volumes + template["spec"].get("volumes", [])}
    meta = {"labels": labels, "annotations": annotations_of(template), "owner": cloneset}
    return manifest("v1", "Pod", namespace, name, spec, **meta), claims
