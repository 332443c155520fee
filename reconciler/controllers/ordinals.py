"""Works with the ordinals in the names of a StatefulSet's pods and PVCs."""

import re

from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload

_ORDINAL = re.compile("0|[1-9][0-9]{0,9}")


def ordinal_of(name: str) -> int | None:
    """Return the ordinal that ends the name, or None.

    Ordinals have no leading zero: `data-db-01` has none.
    """
    suffix = name.rpartition("-")[2]
    return int(suffix) if _ORDINAL.fullmatch(suffix) else None


def wants(stateful_set: Workload, claim_name: str, replicas: int | None = None) -> bool:
    """Return whether the set runs the ordinal in this PVC's name, at `replicas` or its present size."""
    ordinal = ordinal_of(claim_name)
    size = stateful_set.replicas or 0 if replicas is None else replicas
    return ordinal is not None and stateful_set.wants_ordinal(ordinal, size)


def claims_by_template(snapshot: Snapshot, stateful_set: Workload) -> list[Claim]:
    """Return the PVCs whose names match one of the set's PVC templates, at any ordinal."""
    prefixes = stateful_set.claim_prefixes
    claims = snapshot.claims_in(stateful_set.namespace)
    return [c for c in claims if c.name.rpartition("-")[0] in prefixes and ordinal_of(c.name) is not None]
