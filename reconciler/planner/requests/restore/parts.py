"""Plans one application's part of a restore: the PVCs to restore and to swap out, and the pods to stop."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from reconciler.controllers.garbage import holders_of
from reconciler.model import kinds
from reconciler.model.meta import Meta, Ref
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.reasons import Reason
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.disks import hold_same_data
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore import obstacles
from reconciler.planner.requests.restore.aftermath import dropped_keys, reason_to_retain
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.clonesets import CloneSetRestore, against_clone_set, plan_clone_set
from reconciler.planner.requests.restore.earlier import Earlier
from reconciler.steps import Restoration


@dataclass(frozen=True)
class Item:
    """One earlier PV in a plan."""

    earlier: Earlier
    restoration: Restoration
    # A clause on why the PV stays on Retain afterwards. Empty if it gets its policy back.
    retained_as: str

    @property
    def name(self) -> str:
        return self.restoration.claim.name


@dataclass
class Part:
    items: list[Item] = field(default_factory=list)
    # By UID, the PVCs that are swapped out and the pods that mount them.
    outgoing: dict[str, Claim] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    set_restores: list[CloneSetRestore] = field(default_factory=list)
    # A sentence for each pod that would mount data from two different times, if the request allows that.
    warnings: list[str] = field(default_factory=list)

    def add(self, other: "Part") -> None:
        self.items += other.items
        self.outgoing |= other.outgoing
        self.pods |= other.pods
        self.set_restores += other.set_restores
        self.warnings += other.warnings


class PartPlanner:
    """Plans the parts of one request. `destination` is the namespace that the PVCs are made in."""

    def __init__(self, destination: Applications, policy: Policy, request: Restore) -> None:
        self._destination, self._snapshot = destination, destination.snapshot
        self._policy, self._request = policy, request
        self._placements = Placements(self._snapshot, policy)

    def plan(self, volumes: list[Earlier]) -> Part:
        """Return the part for one application's PVs, or raise a Refusal with every reason against it."""
        part = Part(set_restores=list(self._set_restores(volumes)))
        attached = {each for set_restore in part.set_restores for each in set_restore.attached}
        part.outgoing = {
            claim.uid: claim for set_restore in part.set_restores for claim in set_restore.outgoing
        }
        reasons = [
            text
            for set_restore in part.set_restores
            for text in against_clone_set(self._snapshot, set_restore)
        ]
        for earlier in volumes:
            if earlier.stage != "parked" or earlier in attached:
                part.items.append(self._item(earlier))
                reasons += self._against_item(part.items[-1], attached=earlier in attached)
        if not part.items:
            raise Refusal(
                "nothing-to-do", f"PVC {volumes[0].name} is restored, and no CloneSet can take it now."
            )
        for item in part.items:
            if item.restoration.replaces and (present := self._destination.claim(item.name)):
                part.outgoing[present.uid] = present
        for claim in part.outgoing.values():
            reasons += obstacles.against_swapping(self._snapshot, self._policy, claim)
            part.pods |= {pod.uid: pod for pod in holders_of(self._snapshot, claim)}
        # An unscheduled pod of the CloneSet must be evicted too, or it would still count as a replica.
        for claim in (claim for set_restore in part.set_restores for claim in set_restore.outgoing):
            part.pods |= {pod.uid: pod for pod in self._snapshot.pods_using(claim)}
        reasons += self._against_whole(part)
        mixtures = list(obstacles.against_mixture(self._destination, self._to_be_mounted(part, attached)))
        if self._request.allow_mixture:
            part.warnings += map(str, mixtures)
        elif mixtures:
            reasons += [
                *mixtures,
                Reason(
                    "would-mix",
                    "If the data of those PVCs need not match, restore with the option to allow a mixture.",
                ),
            ]
        if reasons:
            raise Refusal.of(list(dict.fromkeys(reasons)))
        return part

    def _name_for(self, earlier: Earlier) -> str:
        return self._request.claim_name or earlier.name

    def _moves(self, earlier: Earlier) -> bool:
        return (self._destination.namespace, self._name_for(earlier)) != (
            earlier.saved.namespace,
            earlier.name,
        )

    def _clone_set_of(self, earlier: Earlier) -> Workload | None:
        sets = (
            self._destination.sets(earlier.name) if earlier.instance_id and not self._moves(earlier) else []
        )
        return next((each for each in sets if each.kind == "CloneSet"), None)

    def _set_restores(self, volumes: list[Earlier]) -> Iterator[CloneSetRestore]:
        by_set: dict[str, list[Earlier]] = {}
        for earlier in volumes:
            if clone_set := self._clone_set_of(earlier):
                by_set.setdefault(clone_set.uid, []).append(earlier)
        for uid, own in by_set.items():
            yield plan_clone_set(
                self._snapshot, self._snapshot.workloads[uid], own, replace=bool(self._request.replace)
            )

    def _item(self, earlier: Earlier) -> Item:
        volume, name = earlier.volume, self._name_for(earlier)
        claim = Ref(kinds.CLAIM.name, self._destination.namespace, name, "")
        drops = dropped_keys(self._policy, earlier.saved) if self._moves(earlier) else ()
        rivals = (
            e.ref for e in self._destination.reserved.get(name, ()) if e.quarantined and e.uid != volume.uid
        )
        saved = (earlier.saved.labels, earlier.saved.annotations)
        labels, annotations = ({key: each[key] for key in each.keys() - set(drops)} for each in saved)
        note = volume.retention if volume.quarantined else None
        adds = tuple(sorted(labels.items() - note.claim_metadata.labels.items())) if note else ()
        restoration = Restoration(volume.ref, claim, drops=drops, unreserves=tuple(rivals), adds=adds)
        restored = Claim(Meta(name, claim.namespace, labels=labels, annotations=annotations))
        present = self._destination.claim(name)
        if present is None or earlier.stage == "parked":
            pass
        elif not present.deleting and present.spec.volume_name in ("", volume.name):
            restoration, restored = replace(restoration, claim=present.ref), present
        else:
            # A StatefulSet gives its PVCs their owners by itself.
            owners = (o for o in present.metadata.owner_references if o.kind not in ("StatefulSet", "Pod"))
            restoration = replace(restoration, replaces=present.uid, owners=tuple(owners))
        return Item(
            earlier, restoration, reason_to_retain(self._destination, self._policy, earlier, restored)
        )

    def _against_item(self, item: Item, *, attached: bool) -> Iterator[Reason]:
        volume, present = item.earlier.volume, self._destination.claim(item.name)
        rename = Reason(
            "name-taken", f"Restore the PV under another PVC name, such as {item.earlier.name}-restored."
        )
        if volume.deleting:
            yield Reason("being-deleted", f"PV {volume.name} is being deleted.")
        if volume.object_deleted:
            yield from obstacles.against_remaking(self._snapshot, volume)
        clashes = list(obstacles.against_name(self._destination, item.name))
        clashes += [] if attached else obstacles.against_parking(self._destination, item.name)
        yield from [*clashes, rename] if clashes else []
        for other in self._destination.reserved.get(item.name, ()) if item.restoration.replaces else ():
            if not other.quarantined:
                yield Reason(
                    "name-taken",
                    f"PV {other.name} is reserved for {item.name}, and might be bound instead of the "
                    "earlier PV.",
                )
        if present is None or volume.bound_to(present.uid):
            return
        if (its := self._snapshot.volume_of(present)) and hold_same_data(self._snapshot, its, volume):
            yield Reason(
                "nothing-to-do",
                f"{present.ref} has this data already: its PV names the same disk or directory.",
            )
        elif not (self._request.replace or volume.awaited_by(present)):
            yield Reason("name-taken", f"A PVC named {item.name} exists in {present.namespace}.")
            yield rename
            yield Reason(
                "name-taken",
                "Or restore with the option to replace the existing PVC, whose PV then goes into quarantine.",
            )
        else:
            yield from obstacles.against_size(self._destination, item.name, volume)

    def _against_whole(self, part: Part) -> Iterator[Reason]:
        for item in part.items:
            yield from obstacles.against_node(
                self._placements, item.earlier.volume, item.earlier.name, stops_pods=bool(part.pods)
            )
        for pod in part.pods.values():
            if pod.spec.node_name:
                yield from obstacles.against_evicting(self._snapshot, pod, part.outgoing)
        yield from obstacles.against_budgets(self._snapshot, part.pods.values())

    def _to_be_mounted(self, part: Part, attached: set[Earlier]) -> dict[str, Earlier]:
        """Return the PVs by PVC name, without those that their CloneSet cannot take yet."""
        parked = {each.name for each in part.items if each.earlier not in attached}
        parked = {name for name in parked if any(s.kind == "CloneSet" for s in self._destination.sets(name))}
        return {item.name: item.earlier for item in part.items if item.name not in parked}
