"""What names a PVC without mounting it: a custom resource, a clone, or a PVC that a populator fills."""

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
from reconciler.planner.claims.use import Hold

MOST_NAMED = 5

# A populator fills `prime-<UID of the target>`, and CDI a `tmp-pvc-<UID>`.
_FILLS = re.compile(r"(?:prime|tmp-pvc)-(.+?)(?:-scratch)?")


class Mentions:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def holds(self, claim: Claim, *, scratch: bool) -> Iterator[Hold]:
        """The `scratch` PVC of a finished run is named by that run and its parts, to no purpose now."""
        yield from self._copies.get((claim.namespace, claim.name), ())
        filled = _FILLS.fullmatch(claim.name)
        target = self._snapshot.by_uid.get(filled[1]) if filled else None
        if isinstance(target, Claim) and target.status.phase == "Pending":
            yield Hold(
                about(target, claim.namespace, "A populator is filling it, to hand its PV to {}."), firm=True
            )
        found = (
            *self._naming.get((claim.namespace, claim.name), ()),
            *self._naming.get(("", claim.name), ()),
        )
        holds = [
            _hold(resource, claim)
            for resource in {each.uid: each for each in found}.values()
            if not self._describes(resource, claim)
            and not (scratch and is_finished_run(self._snapshot, resource))
        ]
        yield from sorted(holds, key=lambda hold: not hold.firm)[:MOST_NAMED]

    def _describes(self, resource: CustomResource, claim: Claim) -> bool:
        """What a PVC owns goes with it, and what is named after its PV is the storage driver's record."""
        return resource.name == claim.spec.volume_name or any(
            owner.uid == claim.uid for owner in owners_above(self._snapshot, resource)
        )

    @cached_property
    def _naming(self) -> dict[ClaimKey, list[CustomResource]]:
        return grouped(self._snapshot.all(CustomResource), lambda each: {*each.claims, *each.mentions})

    @cached_property
    def _copies(self) -> dict[ClaimKey, list[Hold]]:
        copies = defaultdict(list)
        for resource in self._snapshot.all(CustomResource):
            for key in resource.copying:
                copies[key].append(
                    Hold(about(resource, key[0], "{} is still being made from it."), firm=True)
                )
        for claim in self._snapshot.all(Claim):
            for key in _clone_sources(claim):
                copies[key].append(Hold(about(claim, key[0], "{} is still being cloned from it."), firm=True))
        return copies


def may_fill_another(claim: Claim) -> bool:
    """The PVC that it is filled for may be in any namespace."""
    return bool(_FILLS.fullmatch(claim.name))


def _hold(resource: CustomResource, claim: Claim) -> Hold:
    ended = ", which has finished," if resource.finished else ""
    firm = False
    if (claim.namespace, claim.name) in resource.claims:
        # As a pod template does, in a field that is meant for a PVC.
        says, firm = "names it", not resource.finished
    elif resource.name == claim.name:
        says = "has the same name, and may keep its data there"
    else:
        says = "has its name in a field, and may keep its data there"
    return Hold(about(resource, claim.namespace, f"{{}}{ended} {says}."), firm)


def _clone_sources(claim: Claim) -> set[ClaimKey]:
    sources = set()
    annotations = claim.metadata.annotations
    # CDI copies through a pod, into a claim that is already bound.
    if "k8s.io/CloneRequest" in annotations and "k8s.io/CloneOf" not in annotations:
        namespace, _, name = annotations["k8s.io/CloneRequest"].rpartition("/")
        sources.add((namespace or claim.namespace, name))
    if claim.status.phase == "Pending":
        for source in (claim.spec.data_source, claim.spec.data_source_ref):
            if source and source.kind == "PersistentVolumeClaim":
                sources.add((source.namespace or claim.namespace, source.name))
    return sources
