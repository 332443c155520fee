"""Finds the GitOps tool or Helm release that declares a PVC, and so would recreate it, empty.

The sentences here are doubts that a person can override, so their text must not change. See `use.KeepReason`.
"""

from collections.abc import Iterator
from functools import cached_property

from reconciler.controllers.ordinals import ordinal_of
from reconciler.model.claim_mentions import ClaimKey
from reconciler.model.custom import CustomResource
from reconciler.model.deployers import RELEASE_NAME, argo_mark, helm_mark
from reconciler.model.discretion import about
from reconciler.model.keys import Key
from reconciler.model.meta import Object
from reconciler.model.phrases import titled
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.managers import tracked_by
from reconciler.planner.claims.runs import has_finished

_ARGO = "Argo CD"
# Tools that apply objects from somewhere other than Git, by the domain of their labels and annotations.
_DISTRIBUTORS = {
    "fluxcd.controlplane.io": "the Flux Operator",
    "karmada.io": "Karmada",
    "kubefed.io": "KubeFed",
}
_AGAIN = "would make it again, empty"


class Declarations:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def reasons(self, claim: Claim, inherited: dict[str, str] | None) -> Iterator[str]:
        """Yield a sentence for each tool that declares the PVC, or may do so.

        Pass `inherited` for a PVC that a set or a run created, with the annotations that it got from its
        creator. Those annotations and all its labels are then ignored, since they may be mere copies.
        """
        if listing := self._listed_by.get((claim.namespace, claim.name)):
            yield f"Argo CD's Application {listing[0].name} declares it, and {_AGAIN}. Remove it in Git."
            return
        labels = claim.metadata.labels if inherited is None else {}
        notes = claim.metadata.annotations
        own = labels | {key: value for key, value in notes.items() if (inherited or {}).get(key) != value}
        yield from self._by_argo(claim, own)
        for tool, key in sorted(_appliers(own).items()):
            yield f"It bears the mark {key} of {tool}, which {_AGAIN}, for as long as it declares it."
        yield from self._by_release(claim, own)

    def _by_argo(self, claim: Claim, own: dict[str, str]) -> Iterator[str]:
        name = argo_mark(Key.of(claim), own)
        instance = own.get(marks.INSTANCE_LABEL, "")
        if application := self._applications.get(name or instance):
            if not application.lists_resources:
                yield f"It bears the mark of Argo CD's Application {application.name}, which may declare it."
        elif name:
            yield (
                f"It bears the mark of Argo CD's Application {name}, which this read did not find. "
                f"If that declares it from another cluster, it {_AGAIN}."
            )
        elif instance and not _is_explained(claim) and self._argo_applies_from_elsewhere:
            yield (
                f"Argo CD applies workloads here from another cluster, and may track it by the label "
                f"{marks.INSTANCE_LABEL}={instance}."
            )

    def _by_release(self, claim: Claim, own: dict[str, str]) -> Iterator[str]:
        if RELEASE_NAME in own and (release := helm_mark(claim.namespace, claim.metadata.annotations)):
            if parts := self._releases.get(release) or self._instances.get((claim.namespace, release.name)):
                sentence = f"Helm installed it with the release {release.name}, which still has {{}}."
                yield about(parts[0], claim.namespace, sentence, name=titled(parts[0]))
            return
        instance = own.get(marks.INSTANCE_LABEL, "")
        # If an Argo CD Application has this name, `_by_argo` has already judged the label.
        if instance and not _is_explained(claim) and instance not in self._applications:
            for part in self._instances.get((claim.namespace, instance), [])[:1]:
                yield f"It has the label {marks.INSTANCE_LABEL}={instance}, as {titled(part)} has."

    @cached_property
    def _argo_applications(self) -> list[CustomResource]:
        return [each for each in self._snapshot.all(CustomResource) if each.is_argo_application]

    @cached_property
    def _listed_by(self) -> dict[ClaimKey, list[CustomResource]]:
        return grouped(self._argo_applications, lambda application: application.declares)

    @cached_property
    def _applications(self) -> dict[str, CustomResource]:
        """Return Argo CD's Applications by both forms that its marks use: `name` and `namespace_name`."""
        return {
            name: each
            for each in self._argo_applications
            for name in (each.name, f"{each.namespace}_{each.name}")
        }

    @cached_property
    def _argo_applies_from_elsewhere(self) -> bool:
        return not self._applications and any(tracked_by(w) == _ARGO for w in self._snapshot.all(Workload))

    @cached_property
    def _installed(self) -> list[Object]:
        """Return the workloads and custom resources that are still live, top-level ones first."""
        items: list[Object] = [*self._snapshot.all(Workload), *self._snapshot.all(CustomResource)]
        lasting = (item for item in items if not item.deleting and not has_finished(item))
        return sorted(lasting, key=lambda item: item.controller is not None)

    @cached_property
    def _releases(self) -> dict[Key, list[Object]]:
        return grouped(
            self._installed, lambda item: filter(None, [helm_mark(item.namespace, item.metadata.annotations)])
        )

    @cached_property
    def _instances(self) -> dict[tuple[str, str], list[Object]]:
        def instances_of(workload: Object) -> set[tuple[str, str]]:
            if not isinstance(workload, Workload):
                return set()
            labels = workload.metadata.labels | (workload.selector.match_labels if workload.selector else {})
            return {
                (workload.namespace, labels[key])
                for key in (marks.INSTANCE_LABEL, "release")
                if key in labels
            }

        return grouped(self._installed, instances_of)


def may_be_declared_elsewhere(claim: Claim) -> bool:
    """Return whether `Declarations` may need workloads of other namespaces to judge this PVC."""
    keys = {*claim.metadata.labels, *claim.metadata.annotations}
    return RELEASE_NAME in keys or (marks.INSTANCE_LABEL in keys and not _is_explained(claim))


def _is_explained(claim: Claim) -> bool:
    """Return whether a StatefulSet or Helm, and not Argo CD, may have set the PVC's instance label.

    A StatefulSet copies its selector onto its PVCs, and Helm annotates what it installs.
    """
    return ordinal_of(claim.name) is not None or RELEASE_NAME in claim.metadata.annotations


def _appliers(own: dict[str, str]) -> dict[str, str]:
    """Return each tool other than Argo CD that marked the PVC, with its first label or annotation key."""
    found: dict[str, str] = {}
    for key in sorted(own):
        tool = marks.TRACKING.get(key) or marks.by_domain(_DISTRIBUTORS, key)
        if tool and tool != _ARGO:
            found.setdefault(tool, key)
    return found
