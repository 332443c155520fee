"""Kruise's WorkloadSpread, which gives a new pod the first subset with room, wherever its PVs are."""

import msgspec

from reconciler.model.pod import Pod

_MATCHED_ANNOTATION = "apps.kruise.io/matched-workloadspread"


class _Match(msgspec.Struct):
    subset: str = ""


def subset_of(pod: Pod) -> str:
    """Empty for a pod in none. Kruise too takes an annotation that it cannot read for none."""
    try:
        return msgspec.json.decode(
            pod.metadata.annotations.get(_MATCHED_ANNOTATION, "{}"), type=_Match
        ).subset
    except (msgspec.DecodeError, RecursionError):
        return ""
