"""Finds what might delete a restored PVC later, even though nothing shows that it is about to."""

from collections.abc import Iterator

from reconciler.controllers.ordinals import wants
from reconciler.model.deployers import DEPLOYERS
from reconciler.model.phrases import titled
from reconciler.model.pod import INSTANCE_ID_LABEL
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.chain import Link


def possible_deleters(claim: Claim, sets: list[Workload], chain: list[Link]) -> Iterator[str]:
    """Yield a clause for each possible deleter. `sets` are those whose templates give the PVC's name."""
    labels = claim.metadata.labels
    for tool in marks.tracking_tools(claim):
        yield f"{tool} tracks the PVC, and may prune it if it no longer declares it"
    # Argo CD may run in another cluster, where it is not seen. It does not prune a PVC that a built-in
    # StatefulSet's template names.
    if marks.INSTANCE_LABEL in labels and all(each.group != "apps" for each in sets):
        yield f"the PVC has the label {marks.INSTANCE_LABEL}, by which a GitOps tool may track and prune it"
    for link in chain:
        if link.key.is_custom and link.power == "deletes" and link.key.type not in DEPLOYERS:
            yield f"the operator of {link.key.kind} {link.key.name} may delete the PVC"
    if INSTANCE_ID_LABEL in labels:
        yield "a CloneSet deletes a pod's PVCs whenever it removes that pod"
    unknown = (key for key in labels if "/" in key and not _is_common(key))
    if marks.operator_marks(claim) or marks.parking_marks(claim) or any(unknown):
        yield "the PVC has an operator's labels, and an operator may delete a PVC that it does not expect"
    for each in sets:
        if each.deletes_claims_when_scaled and not wants(each, claim.name):
            yield f"{titled(each)} deletes the PVCs of an ordinal that it does not run"


def _is_common(key: str) -> bool:
    """Return whether the label is one of Kubernetes' own, or of Fleetkeeper's, and so names no operator."""
    return f".{key.partition('/')[0]}".endswith((".kubernetes.io", ".k8s.io", ".fleetkeeper.io", ".helm.sh"))
