"""What is kept of a manifest: in the audit log, on a retained volume, and for a put-back."""

import re
from typing import Any

from reconciler.model.meta import MANIFEST_COPIES
from reconciler.model.restoring import AWAITS_POD_ANNOTATION, GIVES_WAY_ANNOTATION
from reconciler.model.storage import RESTORED_ANNOTATION
from reconciler.model.volume_sources import Attributes
from reconciler.model.workload import NUDGE_ANNOTATION

Manifest = dict[str, Any]

# Written by the binder, the provisioner and the scheduler. A new claim gets its own.
_BINDING_PREFIXES = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-prov")
_OF_A_RESTORE = (RESTORED_ANNOTATION, GIVES_WAY_ANNOTATION, AWAITS_POD_ANNOTATION, NUDGE_ANNOTATION)
# A data source or a selector would only stand in the way of binding to the named volume.
_CLAIM_FIELDS = ("accessModes", "resources", "storageClassName", "volumeAttributesClassName", "volumeMode")
_ADDRESS_KEYS = frozenset(Attributes.__struct_encode_fields__)


def redacted(value: Any) -> Any:
    """Without environment values, wherever a pod template or a copy of the manifest holds them, and without
    the values that a PV hands to its driver, other than its address."""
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
    """Without its owners: one that is gone, or no longer wants it, would have it deleted again at once."""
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
    """Of a PVC that can bind to this PV. The binder insists that these agree."""
    offered = volume["spec"]
    matching = ("accessModes", "volumeMode", "volumeAttributesClassName")
    return {key: offered[key] for key in matching if key in offered} | {
        "storageClassName": offered.get("storageClassName", ""),
        "resources": {"requests": {"storage": offered["capacity"]["storage"]}},
    }


def remakeable(manifest: Manifest) -> Manifest:
    """Without what the server wrote."""
    metadata = redacted(manifest["metadata"])
    kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
    return {key: manifest[key] for key in ("apiVersion", "kind", "spec") if key in manifest} | {
        "metadata": {key: metadata[key] for key in kept if key in metadata}
    }
