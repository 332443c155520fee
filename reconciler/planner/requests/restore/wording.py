"""Writes the summary, notes and warnings of a restore plan."""

from collections.abc import Collection, Iterator, Sequence

from reconciler.model.phrases import count, listed, titled, when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import disk_id
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.effects import storage_sentence
from reconciler.planner.plan import Change, Effect
from reconciler.planner.requests.restore.aftermath import notes_on_use
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.earlier import Earlier, cause_of, was_restored
from reconciler.planner.requests.restore.parts import Part
from reconciler.steps import MakeNamespace

MOST_NOTES_ON_USE = 5


def summary(applications: Applications, whole: Part, effects: Sequence[Effect]) -> str:
    items, namespace = whole.items, applications.namespace
    size = format_bytes(sum(item.earlier.volume.size for item in items))
    swapped_out = all(item.earlier.swapped_out_by for item in items)
    if len(items) == 1:
        subject = f"PVC {namespace}/{items[0].name}"
        source = f"the {size} PV that a restore swapped out" if swapped_out else f"its earlier {size} PV"
    else:
        subject = f"{count(len(items), 'PVC')} in {namespace} ({listed((i.name for i in items), 4)})"
        source = (
            f"the {size} of PVs that a restore swapped out"
            if swapped_out
            else f"their earlier {size} of data"
        )
    restarts = f", and restarts {count(len(whole.pods), 'pod')}" if whole.pods else ""
    made = " The plan recreates the namespace." * any(
        each.change is Change.NAMESPACE_MADE for each in effects
    )
    if remade := sum(each.change is Change.VOLUME_REMADE for each in effects):
        made += f" The plan recreates {count(remade, 'deleted PV')}."
    storage = storage_sentence(effects) if whole.outgoing else ""
    return f"Restores {subject} to {source}{restarts}.{made}{storage}{_policy_sentence(whole)}"


def _policy_sentence(whole: Part) -> str:
    reasons = [item.retained_as for item in whole.items if item.retained_as]
    if not reasons:
        policies = " or ".join(sorted({item.earlier.volume.former_policy for item in whole.items}))
        return (
            f" {'The PV gets its' if len(whole.items) == 1 else 'The PVs get their'} {policies} policy back."
        )
    some = f"{len(reasons):,} of the restored PVs {'stays' if len(reasons) == 1 else 'stay'}"
    every = "The restored PV stays" if len(reasons) == 1 else "The restored PVs stay"
    subject = every if len(reasons) == len(whole.items) else some
    return f" {subject} on Retain, as {listed(dict.fromkeys(reasons), 2)}."


def notes(
    applications: Applications, whole: Part, chosen: Collection[Earlier], making: Sequence[MakeNamespace]
) -> Iterator[str]:
    found = (applications.deletion_of.get(item.earlier) for item in whole.items)
    for deletion in list({each.id: each for each in found if each}.values())[:MOST_NOTES_ON_USE]:
        yield f"The PVs lost their PVCs at {when(deletion.at)}. {cause_of(applications.snapshot, deletion)}"
    if any(item.earlier.stage == "unfinished" for item in whole.items):
        yield "An earlier restore of these PVs did not finish. This plan continues that restore."
    if added := [item.name for item in whole.items if item.earlier not in chosen]:
        yield f"The same pods also mount {listed(added)}, so the plan restores those too."
    if whole.pods:
        yield "All of these pods stop before any of them starts again."
    if whole.outgoing:
        yield (
            "Data on the current PVs is not copied over. Those PVs go into quarantine, and can be restored "
            "later."
        )
    if dropped := sorted({key for item in whole.items for key in item.restoration.drops}):
        yield (
            "These labels and annotations are left off, as an operator may use them to find its PVCs: "
            f"{listed(dropped)}."
        )
    if making and all(
        (note := item.earlier.volume.retention) is None or note.namespace_labels is None
        for item in whole.items
    ):
        yield "Fleetkeeper did not save the namespace's labels, so the namespace is recreated without labels."
    yield from _notes_on_use(applications, whole)


def _notes_on_use(applications: Applications, whole: Part) -> Iterator[str]:
    attached = {each for set_restore in whole.set_restores for each in set_restore.attached}
    on_use = [
        text
        for item in whole.items
        for text in notes_on_use(applications, item.name, attached=item.earlier in attached)
    ]
    yield from on_use[:MOST_NOTES_ON_USE]
    for set_restore in whole.set_restores:
        if set_restore.attached and not set_restore.takeover.earlier_ids:
            yield (
                f"{titled(set_restore.clone_set)} has no room for another pod. The next pods that the set "
                "creates will take these PVCs."
            )
    unused = [item for item in whole.items if not applications.users(item.name)]
    if of_clone_sets := [i.name for i in unused if i.earlier.instance_id and not i.restoration.drops]:
        yield (
            "A CloneSet takes only PVCs that it owns, so it will start on empty ones. To prevent that, "
            "apply the CloneSet with zero replicas. Once the set exists, restore these PVCs again: "
            f"{listed(of_clone_sets)}."
        )
    if unused:
        yield (
            f"No workload names {listed(item.name for item in unused)} yet. A PVC that nothing uses is "
            f"reported as an orphan, unless it has the annotation {marks.KEEP}."
        )


def warnings(applications: Applications, policy: Policy, whole: Part) -> Iterator[str]:
    yield from whole.warnings
    if disks := [disk_id(item.earlier.volume) for item in whole.items if item.earlier.volume.object_deleted]:
        yield (
            "Fleetkeeper cannot see what was done with a disk after its PV was deleted. Check in the storage "
            f"system that each disk still exists, and that no other cluster uses it: {listed(disks)}."
        )
    if swapped := [item for item in whole.items if item.earlier.swapped_out_by]:
        yield (
            f"Restore {swapped[0].earlier.swapped_out_by} swapped out the chosen PVs of "
            f"{listed(item.name for item in swapped)}. This plan undoes that restore."
        )
    unused = (item.earlier for item in whole.items if not applications.users(item.name))
    if len(sources := {found.id for each in unused if (found := applications.deletion_of.get(each))}) > 1:
        yield (
            f"The PVs are from {len(sources):,} deletions, and no workload says which go together. "
            "Check that no pod will mount PVCs from two different deletions."
        )
    if left := sorted(_replicas_on_new_data(applications, whole)):
        yield (
            "These pods keep running beside the restored ones, on PVCs that were created after the "
            f"deletion: {listed(left)}."
        )
    placements = Placements(applications.snapshot, policy)
    placed = filter(None, (placements.of(item.earlier.volume) for item in whole.items))
    if down := sorted({each.node_name for each in placed if not each.reachable}):
        yield f"A pod that mounts a restored PVC stays Pending until its node is back: {listed(down)}."


def _replicas_on_new_data(applications: Applications, whole: Part) -> Iterator[str]:
    """Yield the pods of the restored sets that the plan leaves running on new PVCs."""
    snapshot, names = applications.snapshot, {item.name for item in whole.items}
    sets: dict[str, tuple[Workload, Earlier]] = {
        each.uid: (each, item.earlier) for item in whole.items for each in applications.sets(item.name)
    }
    for workload, earlier in sets.values():
        for pod in snapshot.pods_of(workload.uid):
            claims = snapshot.claims_of(pod)
            untouched = pod.active and pod.uid not in whole.pods and names.isdisjoint(pod.claim_names)
            if untouched and any(
                earlier.is_older_than(claim) and not was_restored(snapshot.volume_of(claim))
                for claim in claims
            ):
                yield pod.name
