"""Reads a pod's subset in a Kruise WorkloadSpread.

A WorkloadSpread puts a new pod in the first subset that has room, regardless of where the pod's PVs are.
"""

import msgspec

from reconciler.model.pod import Pod

_MATCHED_ANNOTATION = "apps.kruise.io/matched-workloadspread"


class _Match(msgspec.Struct):
    subset: str = ""


def subset_of(pod: Pod) -> str:
    """Return the name of the pod's subset, or "". As in Kruise, an unreadable annotation means no subset."""
    try:
        return msgspec.json.decode(
            pod.metadata.annotations.get(_MATCHED_ANNOTATION, "{}"), type=_Match
        ).subset
    except (msgspec.DecodeError, RecursionError):
        return ""
