"""Finds which PVC names in a namespace belong together, even if their PVCs and workloads are gone."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from reconciler.controllers.ordinals import ordinal_of
from reconciler.model import kinds
from reconciler.model.keys import Key
from reconciler.model.meta import Meta
from reconciler.model.pod import Pod
from reconciler.model.restoring import AWAITS_POD_ANNOTATION, GIVES_WAY_ANNOTATION, is_barred
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims.applications import applications
from reconciler.planner.claims.chain import Chains, Link
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.requests.restore.earlier import (
    ONE_DELETION,
    Deletion,
    Earlier,
    created,
    deletions_of,
    was_restored,
)

# A backup or a migration mounts PVCs whose data need not match, and no restore waits for one.
_RUNS = (kinds.JOB.name, kinds.CRON_JOB.name)


class Applications:
    """One namespace, with the earlier PVs that may be restored into it."""

    def __init__(
        self, snapshot: Snapshot, namespace: str, earlier: Iterable[Earlier], chains: Chains | None = None
    ) -> None:
        self.snapshot, self.namespace, self.earlier = snapshot, namespace, list(earlier)
        self.use = ClaimUse(snapshot)
        self.chains = chains or Chains(snapshot)

    @cached_property
    def deletions(self) -> list[Deletion]:
        return deletions_of(self.earlier)

    @cached_property
    def deletion_of(self) -> dict[Earlier, Deletion]:
        return {each: deletion for deletion in self.deletions for each in deletion.volumes.values()}

    @cached_property
    def by_name(self) -> dict[str, list[Earlier]]:
        """Return the earlier PVs of each PVC name, the latest first."""
        found: dict[str, list[Earlier]] = {}
        for each in sorted(self.earlier, key=lambda each: each.since, reverse=True):
            found.setdefault(each.name, []).append(each)
        return found

    @cached_property
    def unfinished(self) -> dict[str, Earlier]:
        """Return, by PVC name, the PVs of restores that stopped after deleting a PVC or giving out a PV.

        By that point, each PV of the restore has been given out, or is named by a barred or waiting PVC.
        """
        found = {each.name: each for each in self.earlier if each.stage == "unfinished"}
        claims = self.snapshot.claims_in(self.namespace)
        if found or any(claim.deleting and is_barred(claim) for claim in claims):
            by_volume = {
                (each.name, each.volume.name): each for each in self.earlier if each.stage != "parked"
            }
            for claim in claims:
                meant = claim.metadata.annotations.get(GIVES_WAY_ANNOTATION) if is_barred(claim) else None
                if each := by_volume.get((claim.name, meant or claim.spec.volume_name)):
                    found[claim.name] = each
        return found

    @cached_property
    def reserved(self) -> dict[str, list[Volume]]:
        """Return, by PVC name, the PVs that Kubernetes would bind to the next PVC of that name."""
        volumes = (each for each in self.snapshot.all(Volume) if each.claim_namespace == self.namespace)
        return grouped(volumes, lambda each: filter(None, [each.reserved_for]))

    def claim(self, name: str) -> Claim | None:
        return self.snapshot.claims.get((self.namespace, name))

    def sets(self, name: str) -> list[Workload]:
        """Return the StatefulSets and CloneSets whose templates give this name."""
        return [each for each in self.use.sets_naming(self.namespace, name) if not each.deleting]

    def users(self, name: str) -> list[Pod | Workload]:
        """Return the pods and workloads that mount a PVC of this name, or would."""
        pods = self.snapshot.pods_naming(self.namespace, name)
        lasting = (p for p in pods if not (p.finished or (p.controller and p.controller.kind in _RUNS)))
        return [*self.sets(name), *self._templates.get(name, ()), *lasting]

    def chain(self, saved: Meta) -> list[Link]:
        """Return the objects that could use or delete a PVC with this name, labels and annotations."""
        return self.chains.of(self._as_claim(saved))

    def mounted_with(self, name: str) -> Iterator[tuple[str, ...]]:
        """Yield, for each pod that mounts this name or would, the names of all its PVCs."""
        suffix = name.rpartition("-")[2]
        sets = self.sets(name)
        for user in self.users(name):
            if isinstance(user, Pod):
                yield user.spec.named_claims
            else:
                own = sorted(f"{prefix}-{suffix}" for prefix in user.claim_prefixes) if user in sets else []
                yield (*own, *user.template.named_claims)

    def awaits_pod(self, name: str) -> bool:
        """Return whether an unfinished restore has seen an operator's pod mount this name."""
        claim, earlier = self.claim(name), self.unfinished.get(name)
        marked = (claim if claim and is_barred(claim) else None, earlier.volume if earlier else None)
        return any(each and AWAITS_POD_ANNOTATION in each.metadata.annotations for each in marked)

    def belong_together(self, one: Earlier, other: Earlier) -> bool:
        """Return whether two PVs were last used at the same time, so that one pod may mount both."""
        if one.stage == other.stage == "quarantined":
            return self.deletion_of.get(one) is self.deletion_of.get(other)
        pairs = ((one, other), (other, one))
        for held, lost in pairs:
            lost_again = lost.stage == "quarantined" and was_restored(lost.volume) and not lost.swapped_out_by
            if lost_again and self.had_its_claim_by(held, lost.since):
                return True
        # A PV that has been given out belongs to no deletion any more, but its release time was recorded.
        for given, each in pairs:
            deletion = self.deletion_of.get(each)
            if created(given.volume) > each.since or (deletion and given.name in deletion.volumes):
                return False
        return abs(one.since - other.since) <= ONE_DELETION

    def had_its_claim_by(self, earlier: Earlier, moment: datetime) -> bool:
        """Return whether a restore has bound the PV to a PVC that is older than this moment."""
        claim = self.snapshot.claim_of(earlier.volume)
        return claim is not None and created(claim) < moment

    def pod_guess(self, earlier: Earlier) -> str:
        """Return the pod that the PVC's name suggests, or "" if a pod or workload names that PVC."""
        return "" if self.users(earlier.name) else _pod_guess(earlier)

    def guessed_with(self, earlier: Earlier) -> list[Earlier]:
        """Return the PVs of the same deletion whose names suggest the same pod, if no workload says."""
        deletion, pod = self.deletion_of.get(earlier), self.pod_guess(earlier)
        if deletion is None or not pod:
            return []
        return [each for each in self._by_pod_guess[pod] if self.deletion_of.get(each) is deletion]

    def split(self, volumes: Iterable[Earlier]) -> list[list[Earlier]]:
        """Return the PVs, which have distinct PVC names, by application. With no workload, go by name."""
        by_name = {each.name: each for each in volumes}
        groups: dict[Key | str, list[Earlier]] = {}
        for found in applications(self.chains, (self._as_claim(each.saved) for each in by_name.values())):
            members = [by_name[claim.name] for claim in found.claims]
            guess = "" if found.parts else _pod_guess(members[0]).partition("-")[0]
            groups.setdefault(guess or found.top, []).extend(members)
        return sorted(groups.values(), key=lambda group: group[0].name)

    def _as_claim(self, saved: Meta) -> Claim:
        present = self.claim(saved.name)
        owners = present.metadata.owner_references if present else ()
        return Claim(replace(saved, namespace=self.namespace, owner_references=owners))

    @cached_property
    def _templates(self) -> dict[str, list[Workload]]:
        """Return the workloads by the PVC names in their pod templates, without retired ReplicaSets."""
        found: dict[str, list[Workload]] = {}
        for each in self.snapshot.objects_in(self.namespace):
            if isinstance(each, Workload) and not (each.kind in _RUNS or each.deleting):
                superseded = each.kind == "ReplicaSet" and each.controller and not each.replicas
                for name in () if superseded else each.template.named_claims:
                    found.setdefault(name, []).append(each)
        return found

    @cached_property
    def _by_pod_guess(self) -> dict[str, list[Earlier]]:
        found: dict[str, list[Earlier]] = {}
        for each in self.earlier:
            found.setdefault(_pod_guess(each), []).append(each)
        return found


def _pod_guess(earlier: Earlier) -> str:
    """Return the end of the pod's name, if a set created the PVC: `db-0` for `data-orders-db-0`."""
    parts = earlier.name.split("-")
    of_a_set = len(parts) > 2 and (earlier.instance_id or ordinal_of(earlier.name) is not None)
    return "-".join(parts[-2:]) if of_a_set else ""
