"""Plans how a CloneSet gets its earlier PVCs back.

A CloneSet's pods have random instance ids, and its PVCs are named after them. With PVC reuse on, its next pod
takes the id of a PVC that the set owns and that has no pod. So the restore recreates the earlier PVCs, makes
the set their owner, and evicts as many new pods, deleting their PVCs.

For example, set web had pod web-a on data-web-a, and came back with web-x on an empty data-web-x. The restore
recreates data-web-a, deletes data-web-x and evicts web-x. Kruise then creates web-a again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.controllers.garbage import instance_claims
from reconciler.model.meta import Object
from reconciler.model.phrases import listed, titled
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.reasons import Reason
from reconciler.model.restoring import REUSE_ANNOTATION, is_barred
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.managers import reuse_rivals
from reconciler.planner.requests.restore.earlier import Earlier, created, was_restored
from reconciler.steps import Takeover


@dataclass(frozen=True)
class CloneSetRestore:
    """What a restore does with one CloneSet."""

    clone_set: Workload
    # The PVs whose PVCs the set will own. Its other earlier PVs get PVCs with no owner.
    attached: list[Earlier]
    # The PVCs of the current pods that are evicted to make room.
    outgoing: list[Claim]
    takeover: Takeover

    @property
    def turns_reuse_on(self) -> bool:
        return bool(self.attached) and not self.clone_set.reuses_claims

    @property
    def turns_reuse_off(self) -> bool:
        return self.turns_reuse_on or REUSE_ANNOTATION in self.clone_set.metadata.annotations


def instance_of(item: Object) -> str:
    return item.metadata.labels.get(INSTANCE_ID_LABEL, "")


def plan_clone_set(
    snapshot: Snapshot, clone_set: Workload, volumes: list[Earlier], *, replace: bool
) -> CloneSetRestore:
    """Return which earlier pods the set should recreate, and which current pods are evicted for them."""
    latest_first = sorted(volumes, key=lambda each: (each.since, each.name), reverse=True)
    ids = list(dict.fromkeys(each.instance_id for each in latest_first))
    active = {instance_of(pod): pod for pod in snapshot.pods_of(clone_set.uid) if pod.active}
    absent = [each for each in ids if each not in active]
    vacancies = max((clone_set.replicas or 0) - len(active), 0)

    owned = _claims_of(snapshot, clone_set)
    # An unfinished restore has begun to swap these out.
    barred = {instance_of(claim) for claim in owned if is_barred(claim)}
    others = (pod for key, pod in active.items() if key not in barred and key not in set(ids))
    newer = [pod for pod in others if _is_on_new_data(snapshot, clone_set, pod, latest_first[-1])]
    newer.sort(key=lambda pod: (created(pod), pod.name), reverse=True)
    leaving = barred & active.keys()
    if replace:
        leaving |= set(map(instance_of, newer[: max(len(absent) - vacancies - len(leaving), 0)]))

    room = vacancies + len(leaving)
    # Without `replace`, no earlier pod is started beside new ones.
    taken = [] if newer and not replace else absent[:room]
    returning = [*(each for each in ids if each in active), *taken]
    keeps_spares = clone_set.reuses_claims and REUSE_ANNOTATION not in clone_set.metadata.annotations
    for_later = absent if keeps_spares and not returning and (replace or not clone_set.replicas) else []
    attached, going = {*returning, *for_later}, leaving | barred
    return CloneSetRestore(
        clone_set,
        [each for each in volumes if each.instance_id in attached],
        [claim for claim in owned if instance_of(claim) in going],
        Takeover(clone_set.ref, tuple(sorted(returning)), tuple(sorted(active.keys() - going - attached))),
    )


def _claims_of(snapshot: Snapshot, clone_set: Workload) -> list[Claim]:
    """Return the set's PVCs, including barred ones that it no longer owns.

    With PVC reuse off, a deleted pod becomes the owner of its PVCs. A barred one stays until a restore
    removes its finalizer.
    """
    lost = (
        claim
        for claim in snapshot.claims_in(clone_set.namespace)
        if is_barred(claim) and claim.deleting and not claim.owned_by(clone_set.uid)
    )
    ours = (each for each in lost if clone_set in snapshot.sets_by_prefix(each.namespace, each.name))
    return [*snapshot.claims_owned_by(clone_set.uid), *ours]


def _is_on_new_data(snapshot: Snapshot, clone_set: Workload, pod: Pod, earlier: Earlier) -> bool:
    claims = instance_claims(snapshot, clone_set, pod)
    if any(was_restored(snapshot.volume_of(claim)) for claim in claims):
        return False
    made_again = created(clone_set) > created(earlier.volume) or created(clone_set) >= earlier.since
    return made_again or all(map(earlier.is_older_than, claims))


def against_clone_set(snapshot: Snapshot, restore: CloneSetRestore) -> Iterator[Reason]:
    """Yield each reason why the set might not take the earlier PVCs, or might delete them."""
    clone_set, takeover = restore.clone_set, restore.takeover
    if restore.turns_reuse_on:
        yield from (Reason("cannot-swap", str(rival)) for rival in reuse_rivals(clone_set))
    if not takeover.earlier_ids:
        return
    active = [pod for pod in snapshot.pods_of(clone_set.uid) if pod.active]
    if len(active) > (clone_set.replicas or 0) or clone_set.pods_to_delete:
        yield Reason(
            "controller-behind",
            f"{titled(clone_set)} is removing pods, and would delete their PVCs. Wait until the set has "
            "finished doing so.",
        )
    known = {*takeover.staying_ids, *(each.instance_id for each in restore.attached)}
    known |= set(map(instance_of, restore.outgoing))
    owned = snapshot.claims_owned_by(clone_set.uid)
    if spare := [claim.name for claim in owned if not claim.deleting and instance_of(claim) not in known]:
        yield Reason(
            "cannot-swap",
            f"{titled(clone_set)} has PVCs with no pod, and its next pods may take those: {listed(spare)}. "
            "Quarantine those PVCs first.",
        )
