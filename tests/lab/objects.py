"""Questions about manifests, asked by the stand-ins and by tests."""

from datetime import UTC, datetime

HANDS_OFF = "lab.fleetkeeper.io/hands-off"
STAND_INS = ("kubelet", "provisioner", "cloneset")


def hands_off(*stand_ins):
    """Annotations that keep these stand-ins (by default all) off an object, a node or a namespace."""
    assert set(stand_ins) <= set(STAND_INS), stand_ins
    return {HANDS_OFF: ",".join(stand_ins or STAND_INS)}


def name_of(manifest):
    return manifest["metadata"]["name"]


def uid_of(manifest):
    return manifest["metadata"]["uid"]


def namespace_of(manifest):
    return manifest["metadata"].get("namespace", "")


def labels_of(manifest):
    return manifest["metadata"].get("labels", {})


def annotations_of(manifest):
    return manifest["metadata"].get("annotations", {})


def phase_of(manifest):
    return manifest.get("status", {}).get("phase")


def is_deleted(manifest):
    return "deletionTimestamp" in manifest["metadata"]


def is_finished(pod):
    return phase_of(pod) in ("Succeeded", "Failed")


def condition_of(manifest, kind):
    conditions = manifest.get("status", {}).get("conditions") or []  # null on a new definition
    return next((each for each in conditions if each["type"] == kind), {})


def is_ready(pod_or_node):
    return condition_of(pod_or_node, "Ready").get("status") == "True"


def is_owned_by(manifest, owner):
    return any(each["uid"] == uid_of(owner) for each in manifest["metadata"].get("ownerReferences", []))


def claims_of(pod):
    volumes = pod["spec"].get("volumes", [])
    return [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]


def timestamp(layout="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.now(UTC).strftime(layout)
