"""Finds why a StatefulSet or CloneSet may still need a spare: a PVC of its own that no pod uses now.

For example, StatefulSet db is scaled from 3 to 2, which leaves data-db-2 unused. If an HPA may scale db back
to 3, that PVC would be used again.

Most sentences here are doubts that a person can override, so their text must not change. See
`use.KeepReason`.
"""

from collections.abc import Iterator
from functools import cached_property

from reconciler.controllers.forecast import is_condemned
from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model.autoscaler import Autoscaler
from reconciler.model.custom import CustomResource, size_notes
from reconciler.model.phrases import titled
from reconciler.model.pod import INSTANCE_ID_LABEL
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.runs import owners_above
from reconciler.planner.claims.use import ClaimUse, KeepReason

# Namespace, kind and name.
_Target = tuple[str, str, str]


class Spares:
    def __init__(self, snapshot: Snapshot, use: ClaimUse) -> None:
        self._snapshot = snapshot
        self._use = use
        self._unsettled: dict[str, KeepReason | None] = {}

    def keep_reasons(self, claim: Claim, workload: Workload) -> Iterator[KeepReason]:
        if workload.uid not in self._unsettled:
            self._unsettled[workload.uid] = self._why_unsettled(workload)
        if unsettled := self._unsettled[workload.uid]:
            yield unsettled
        ordinal = ordinal_of(claim.name)
        if ordinal is not None and any(low <= ordinal <= high for low, high in workload.reserved_ordinals):
            yield KeepReason(f"{titled(workload)} reserves ordinal {ordinal}, and may take it up again.")
        for size, why in self._other_sizes(workload):
            is_stateful = workload.kind == "StatefulSet"
            if wants(workload, claim.name, size) if is_stateful else size > (workload.replicas or 0):
                yield KeepReason(f"{why}, which would use it again.")
        for target in self._targets(workload):
            for scaler in self._other_scalers.get(target, ()):
                yield KeepReason(f"{titled(scaler)} scales {titled(workload)}, which may then use it again.")
        instance = claim.metadata.labels.get(INSTANCE_ID_LABEL)
        pod = self._snapshot.pods.get((claim.namespace, f"{workload.name}-{instance}")) if instance else None
        if pod and pod.owned_by(workload.uid):
            yield KeepReason(f"The PVC belongs to pod {pod.name}, which still exists.", firm=True)

    def sibling_annotations(self, claim: Claim, workload: Workload) -> dict[str, str]:
        """Return the annotations of a PVC that the same template created for one of the set's pods."""
        template = claim.name.rpartition("-")[0]
        for pod in self._snapshot.pods_of(workload.uid)[:1]:
            for other in self._snapshot.claims_of(pod):
                if other.name.rpartition("-")[0] == template:
                    return other.metadata.annotations
        return {}

    def _why_unsettled(self, workload: Workload) -> KeepReason | None:
        title = titled(workload)
        # A CloneSet's next pod takes any free PVC of the set. A StatefulSet's pod takes only its own.
        takes_any = workload.kind == "CloneSet"
        if workload.deleting:
            return KeepReason(f"{title} is being deleted.")
        if not workload.replicas:
            return KeepReason(f"{title} is at zero replicas, so this may be the only copy of its data.")
        if not workload.caught_up:
            return KeepReason(f"{title} has changes that its controller has not seen yet.", firm=takes_any)
        if self._use.is_short(workload) or workload.status.replicas < workload.replicas:
            return KeepReason(f"{title} is short of pods.", firm=takes_any)
        pods = self._snapshot.pods_of(workload.uid)
        if takes_any and sum(p.active and not is_condemned(workload, p) for p in pods) < workload.replicas:
            return KeepReason(
                f"{title} is about to replace a pod, and the new one may take this PVC.", firm=True
            )
        return None

    def _other_sizes(self, workload: Workload) -> Iterator[tuple[int, str]]:
        """Yield each replica count that the set may return to, with a clause that gives the evidence."""
        title = titled(workload)
        scalers = [each for target in self._targets(workload) for each in self._autoscalers.get(target, ())]
        for scaler in scalers:
            if not any(scaler.owned_by(other.uid) for other in scalers):
                paused = ", now paused," if scaler.paused else ""
                size = scaler.max_replicas
                yield size, f"{titled(scaler)}{paused} may scale {title} to {size}"
        owners = (self._snapshot.by_uid.get(owner.uid) for owner in owners_above(self._snapshot, workload))
        for item in (workload, *filter(None, owners)):
            for key, size in size_notes(item.metadata).items():
                yield size, f"The annotation {key} of {titled(item)} notes a size of {size}"
            if isinstance(item, CustomResource) and item.replicas and self._is_only_set(item, workload):
                yield item.replicas, f"{titled(item)} asks for {item.replicas} replicas of {title}"

    def _is_only_set(self, owner: CustomResource, workload: Workload) -> bool:
        """Return whether this is the owner's only workload. With several, its replicas may be spread out."""
        return self._snapshot.workloads_of(owner.uid) == [workload]

    def _targets(self, workload: Workload) -> list[_Target]:
        """Return the set and its owners, since an autoscaler often scales the operator's resource instead."""
        owners = ((owner.kind, owner.name) for owner in owners_above(self._snapshot, workload))
        return [(workload.namespace, *target) for target in ((workload.kind, workload.name), *owners)]

    @cached_property
    def _autoscalers(self) -> dict[_Target, list[Autoscaler]]:
        return grouped(
            self._snapshot.all(Autoscaler), lambda a: [(a.namespace, a.target.kind, a.target.name)]
        )

    @cached_property
    def _other_scalers(self) -> dict[_Target, list[CustomResource]]:
        """Return other resources that scale something, such as cron scalers. Their limits are not read."""
        return grouped(
            self._snapshot.all(CustomResource),
            lambda each: [(each.namespace, each.scales.kind, each.scales.name)] if each.scales else (),
        )
