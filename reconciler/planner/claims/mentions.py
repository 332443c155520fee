"""Finds what refers to a PVC without mounting it: a custom resource, a clone or a volume populator."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from reconciler.model.claim_mentions import ClaimKey
from reconciler.model.custom import CustomResource
from reconciler.model.discretion import about
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim
from reconciler.planner.claims.runs import is_finished_run, owners_above
from reconciler.planner.claims.use import KeepReason

MOST_NAMED = 5

# A populator fills `prime-<UID of the target>`, and CDI a `tmp-pvc-<UID>`.
_FILLS = re.compile(r"(?:prime|tmp-pvc)-(.+?)(?:-scratch)?")


class Mentions:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def keep_reasons(self, claim: Claim, *, scratch: bool) -> Iterator[KeepReason]:
        """Yield a reason to keep the PVC for each object that refers to it.

        `scratch` means that the PVC belongs to a finished run. References from finished runs then do not
        count.
        """
        yield from self._copies.get((claim.namespace, claim.name), ())
        filled = _FILLS.fullmatch(claim.name)
        target = self._snapshot.by_uid.get(filled[1]) if filled else None
        if isinstance(target, Claim) and target.status.phase == "Pending":
            yield KeepReason(
                about(target, claim.namespace, "A populator is filling this PVC, to hand its PV to {}."),
                firm=True,
            )
        found = (
            *self._naming.get((claim.namespace, claim.name), ()),
            *self._naming.get(("", claim.name), ()),
        )
        keep_reasons = [
            _reason_from(resource, claim)
            for resource in {each.uid: each for each in found}.values()
            if not self._describes(resource, claim)
            and not (scratch and is_finished_run(self._snapshot, resource))
        ]
        yield from sorted(keep_reasons, key=lambda reason: not reason.firm)[:MOST_NAMED]

    def _describes(self, resource: CustomResource, claim: Claim) -> bool:
        """Return whether the resource is only a record about the PVC, and not a user of it.

        That is so if the PVC owns it, or if it is named after the PV, as a storage driver's records are.
        """
        return resource.name == claim.spec.volume_name or any(
            owner.uid == claim.uid for owner in owners_above(self._snapshot, resource)
        )

    @cached_property
    def _naming(self) -> dict[ClaimKey, list[CustomResource]]:
        return grouped(self._snapshot.all(CustomResource), lambda each: {*each.claims, *each.mentions})

    @cached_property
    def _copies(self) -> dict[ClaimKey, list[KeepReason]]:
        copies = defaultdict(list)
        for resource in self._snapshot.all(CustomResource):
            for key in resource.copying:
                copies[key].append(
                    KeepReason(about(resource, key[0], "{} is still being created from this PVC."), firm=True)
                )
        for claim in self._snapshot.all(Claim):
            for key in _clone_sources(claim):
                copies[key].append(
                    KeepReason(about(claim, key[0], "{} is still being cloned from this PVC."), firm=True)
                )
        return copies


def may_fill_another(claim: Claim) -> bool:
    """Return whether the PVC is named like a populator's temporary PVC, whose target may be anywhere."""
    return bool(_FILLS.fullmatch(claim.name))


def _reason_from(resource: CustomResource, claim: Claim) -> KeepReason:
    ended = ", which has finished," if resource.finished else ""
    firm = False
    if (claim.namespace, claim.name) in resource.claims:
        # The name is in a field that is meant for a PVC, so this is a real use.
        says, firm = "names it", not resource.finished
    elif resource.name == claim.name:
        says = "has the same name, and may keep its data there"
    else:
        says = "has its name in a field, and may keep its data there"
    return KeepReason(about(resource, claim.namespace, f"{{}}{ended} {says}."), firm)


def _clone_sources(claim: Claim) -> set[ClaimKey]:
    sources = set()
    annotations = claim.metadata.annotations
    # CDI copies through a pod, into a PVC that is already bound.
    if "k8s.io/CloneRequest" in annotations and "k8s.io/CloneOf" not in annotations:
        namespace, _, name = annotations["k8s.io/CloneRequest"].rpartition("/")
        sources.add((namespace or claim.namespace, name))
    if claim.status.phase == "Pending":
        for source in (claim.spec.data_source, claim.spec.data_source_ref):
            if source and source.kind == "PersistentVolumeClaim":
                sources.add((source.namespace or claim.namespace, source.name))
    return sources
