"""Finds the changes to a spec that the API server or Kruise's webhook would refuse."""

import re
from collections.abc import Iterator

from reconciler.model import kinds
from reconciler.model.claim_mentions import at
from reconciler.model.kinds import Kind
from reconciler.model.manifest import Json, dict_at
from reconciler.model.quantity import amount

_STATEFUL = ("selector", "serviceName", "podManagementPolicy")
_IMMUTABLE = {
    kinds.STATEFUL_SET: (*_STATEFUL, "volumeClaimTemplates"),
    kinds.ADVANCED_STATEFUL_SET: _STATEFUL,
    kinds.CLAIM: (
        *("accessModes", "storageClassName", "volumeMode", "volumeName", "selector"),
        *("dataSource", "dataSourceRef"),
    ),
}
_BEYOND_IMAGES = re.compile(r"spec\.template\.spec(?!\.containers\[[^\]]*\]\.image$)")


def pod_policy(spec: Json) -> str:
    """Return how a workload's pods are updated, such as ReCreate, for any kind and API version."""
    strategy = at(spec, "updateStrategy", "type")
    if strategy in ("OnDelete", "InPlaceIfPossible", "InPlaceOnly"):
        return str(strategy)
    return str(at(spec, "updateStrategy", "rollingUpdate", "podUpdatePolicy") or "ReCreate")


def refusals(kind: Kind, old: Json, new: Json, paths: list[str]) -> Iterator[str]:
    """Yield a sentence for each reason to refuse the change from `old` to `new`, two normalized specs."""
    for name in _IMMUTABLE.get(kind, ("selector",)):
        # A PVC that has no class or no PV yet may be given one.
        unset = kind == kinds.CLAIM and name in ("storageClassName", "volumeName") and name not in old
        if old.get(name) != new.get(name) and not unset:
            yield f"The API server will refuse this: `spec.{name}` of a {kind.name} cannot change."
    wanted, labels = dict_at(new, "selector", "matchLabels"), dict_at(new, "template", "metadata", "labels")
    if "template" in new and any(labels.get(name) != value for name, value in wanted.items()):
        yield "The API server will refuse this: the labels of the pod template must match the selector."
    if kind == kinds.CLAIM:
        before, after = (amount(str(at(each, "resources", "requests", "storage"))) for each in (old, new))
        if after < before:
            yield "The API server will refuse this: a PVC cannot shrink below its capacity."
    elif (
        kind == kinds.CLONE_SET and pod_policy(new) == "InPlaceOnly" and any(map(_BEYOND_IMAGES.match, paths))
    ):
        yield "Kruise's webhook will refuse this: under InPlaceOnly, only images may change in the pod spec."
