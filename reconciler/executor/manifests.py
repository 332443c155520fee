"""Trims manifests for storage: in the audit log, in a retained PV's note, and for a rollback."""

import re
from typing import Any

from reconciler.model.meta import MANIFEST_COPIES
from reconciler.model.restoring import AWAITS_POD_ANNOTATION, GIVES_WAY_ANNOTATION
from reconciler.model.storage import RESTORED_ANNOTATION
from reconciler.model.volume_sources import Attributes
from reconciler.model.workload import NUDGE_ANNOTATION

Manifest = dict[str, Any]

# The PV controller, the provisioner and the scheduler write these annotations. A new PVC gets its own.
_BINDING_PREFIXES = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-prov")
_OF_A_RESTORE = (RESTORED_ANNOTATION, GIVES_WAY_ANNOTATION, AWAITS_POD_ANNOTATION, NUDGE_ANNOTATION)
# The PVC fields to save. A data source or a selector would only hinder binding to the named PV.
_CLAIM_FIELDS = ("accessModes", "resources", "storageClassName", "volumeAttributesClassName", "volumeMode")
_ADDRESS_KEYS = frozenset(Attributes.__struct_encode_fields__)


def redacted(value: Any) -> Any:
    """Return a manifest without the values that may be secret.

    That removes environment values, from pod templates and from copies of the manifest in annotations. It
    also hides the values that a PV passes to its driver, other than the disk's address.
    """
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if key != "managedFields" and key not in MANIFEST_COPIES}
    if isinstance(kept.get("env"), list):
        kept["env"] = [{k: v for k, v in variable.items() if k != "value"} for variable in kept["env"]]
    if isinstance(kept.get("annotations"), dict):
        kept["annotations"] = {k: v for k, v in kept["annotations"].items() if '"env"' not in str(v)}
    for key in ("volumeAttributes", "options"):
        if "driver" in kept and isinstance(kept.get(key), dict):
            kept[key] = {k: v if k in _ADDRESS_KEYS else "…" for k, v in kept[key].items()}
    if isinstance(kept.get("mountOptions"), list):
        kept["mountOptions"] = [re.sub("=[^,]*", "=…", option) for option in kept["mountOptions"]]
    return {key: redacted(item) for key, item in kept.items()}


def saved_annotations(annotations: dict[str, str]) -> dict[str, str]:
    safe = redacted({"annotations": annotations})["annotations"]
    kept = (key for key in safe if not key.startswith(_BINDING_PREFIXES) and key not in _OF_A_RESTORE)
    return {key: safe[key] for key in kept}


def saved_claim(claim: Manifest) -> Manifest:
    """Return the PVC's manifest as it is saved in its PV's note.

    The owner references are left out. An owner that is gone, or no longer wants the PVC, would get a restored
    PVC deleted again at once.
    """
    metadata = redacted(claim["metadata"])
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": metadata["name"],
            "namespace": metadata["namespace"],
            "labels": metadata.get("labels", {}),
            "annotations": saved_annotations(metadata.get("annotations", {})),
        },
        "spec": {key: value for key, value in claim["spec"].items() if key in _CLAIM_FIELDS},
    }


def fitting_spec(volume: Manifest) -> Manifest:
    """Return the spec of a PVC that can bind to this PV. Kubernetes requires these fields to match."""
    offered = volume["spec"]
    matching = ("accessModes", "volumeMode", "volumeAttributesClassName")
    return {key: offered[key] for key in matching if key in offered} | {
        "storageClassName": offered.get("storageClassName", ""),
        "resources": {"requests": {"storage": offered["capacity"]["storage"]}},
    }


def remakeable(manifest: Manifest) -> Manifest:
    """Return the manifest without the fields that the server wrote, so that it can be created again."""
    metadata = redacted(manifest["metadata"])
    kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
    return {key: manifest[key] for key in ("apiVersion", "kind", "spec") if key in manifest} | {
        "metadata": {key: metadata[key] for key in kept if key in metadata}
    }
