"""The ordinals in the names of a StatefulSet's pods and PVCs."""

import re

from reconciler.model.workload import Workload

_ORDINAL = re.compile("0|[1-9][0-9]{0,9}")


def ordinal_of(name: str) -> int | None:
    """A controller writes ordinals without leading zeros, so `data-db-01` has none."""
    suffix = name.rpartition("-")[2]
    return int(suffix) if _ORDINAL.fullmatch(suffix) else None


def wants(stateful_set: Workload, claim_name: str, replicas: int | None = None) -> bool:
    """Whether one of its own claims belongs to an ordinal that it runs, at this size or its present one."""
    ordinal = ordinal_of(claim_name)
    size = stateful_set.replicas or 0 if replicas is None else replicas
    return ordinal is not None and stateful_set.wants_ordinal(ordinal, size)
