"""Which earlier PVs go into a restore: from a namespace or a workload that is named, or from chosen PVs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from reconciler.model import kinds
from reconciler.model.phrases import titled
from reconciler.planner.plan import Refusal
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.earlier import Earlier, created, was_restored


@dataclass(frozen=True)
class Subject:
    """What a person asks to have restored. With no kind, it is the whole namespace."""

    kind: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass
class Choice:
    volumes: list[Earlier] = field(default_factory=list)
    # By the name of each PV that was asked for and is left out, why.
    refused: dict[str, Refusal] = field(default_factory=dict)


def choose(applications: Applications, subject: Subject, deletion: str = "") -> list[Earlier]:
    """Return the PVs that a restore of the subject means.

    They are those of a restore that did not finish, or else of the subject's latest deletion, or of the
    deletion that has the PV named `deletion`. PVs that a restore swapped out are chosen only by that name.
    """
    belongs = _belonging(applications, subject)
    if subject.kind == kinds.VOLUME.name:
        return list(filter(belongs, applications.earlier))
    unfinished = list(filter(belongs, applications.unfinished.values()))
    if deletion:
        named = next((each for each in applications.earlier if each.volume.name == deletion), None)
        if named and named in applications.deletion_of and named not in unfinished:
            return list(filter(belongs, applications.deletion_of[named].volumes.values()))
        # The same request carries on a restore that has begun, though its PVs have left that deletion.
        if not (named or was_restored(applications.snapshot.volumes.get(deletion))):
            raise Refusal(
                "not-in-quarantine", f"No PV named {deletion} is in quarantine for {applications.namespace}."
            )
    if unfinished or deletion:
        return unfinished
    latest: list[Earlier] = []
    for each in applications.deletions:
        if not each.swapped_out_by and (ours := list(filter(belongs, each.volumes.values()))):
            latest = [earlier for earlier in ours if not _was_passed_over(applications, earlier)]
            break
    parked = [each for each in applications.earlier if each.stage == "parked" and belongs(each)]
    if latest or not subject.kind:
        parked = [each for each in parked if is_awaited_by_new_set(applications, each)]
    return [*latest, *parked]


def is_restored(applications: Applications, subject: Subject) -> bool:
    """Return whether a restore has given any of the subject's PVCs the PV that it has now."""
    snapshot = applications.snapshot
    pairs = ((claim, snapshot.volume_of(claim)) for claim in snapshot.claims_in(applications.namespace))
    restored = [Earlier(pv, claim.metadata, created(pv)) for claim, pv in pairs if pv and was_restored(pv)]
    those = Applications(snapshot, applications.namespace, restored, applications.chains)
    return any(map(_belonging(those, subject), restored))


def is_awaited_by_new_set(applications: Applications, parked: Earlier) -> bool:
    """Return whether its CloneSet has been made since its PVC was restored."""
    claim = applications.claim(parked.name)
    return claim is not None and any(
        created(each) >= created(claim) for each in applications.sets(parked.name)
    )


def _was_passed_over(applications: Applications, earlier: Earlier) -> bool:
    present = applications.claim(earlier.name)
    return present is not None and was_restored(applications.snapshot.volume_of(present))


def _belonging(applications: Applications, subject: Subject) -> Callable[[Earlier], bool]:
    if not subject.kind:
        return lambda _: True
    if subject.kind == kinds.VOLUME.name:
        return lambda earlier: earlier.volume.name == subject.name
    if subject.kind == kinds.CLAIM.name:
        return lambda earlier: earlier.name == subject.name

    def is_subject(kind: str, name: str) -> bool:
        return (kind.lower(), name) == (subject.kind.lower(), subject.name)

    items = applications.snapshot.objects_in(applications.namespace)
    exists = any(is_subject(item.ref.kind, item.name) for item in items)
    # What has not been applied again is known only by the names and labels that it gave its PVCs.
    named = re.compile(rf"(.+-)?{re.escape(subject.name)}(-[^-]+)?")
    orphans = [each for each in applications.earlier if not applications.users(each.name)]
    labelled = {each for each in orphans if subject.name in each.saved.labels.values()}
    guessed = labelled or {each for each in orphans if named.fullmatch(each.name)}
    if exists and subject.kind in {kind.name for kind in kinds.WORKLOADS}:
        guessed = set()
    return lambda earlier: (
        earlier in guessed
        or any(is_subject(link.key.kind, link.key.name) for link in applications.chain(earlier.saved))
    )


def one_for_each_name(chosen: Iterable[Earlier]) -> Choice:
    """Of several PVs of one name keep the latest, and one that a restore swapped out only if it is alone."""
    choice, kept = Choice(), dict[str, Earlier]()
    ranked = sorted(chosen, key=lambda e: (not e.swapped_out_by, e.since, created(e.volume)), reverse=True)
    for each in ranked:
        if (other := kept.setdefault(each.name, each)) is not each:
            choice.refused[each.volume.name] = Refusal(
                "name-taken",
                f"PV {other.volume.name} also had the PVC {each.name}, and the plan restores that one.",
                f"To restore {titled(each.volume)} instead, leave the other out.",
            )
    choice.volumes = list(kept.values())
    return choice


def with_siblings(applications: Applications, chosen: Iterable[Earlier]) -> list[Earlier]:
    """Add the earlier PVs of the other PVCs that the same pods mount. A pod is restored whole."""
    found = {each.name: each for each in chosen}
    waiting, seen = list(found.values()), set[tuple[str, ...]]()
    while waiting:
        earlier = waiting.pop()
        groups = set(applications.mounted_with(earlier.name)) - seen
        seen |= groups
        names = sorted({name for group in groups for name in group} - found.keys())
        siblings = (_sibling(applications, earlier, name) for name in names)
        for each in (*siblings, *applications.guessed_with(earlier)):
            if each and each.name not in found:
                found[each.name] = each
                waiting.append(each)
    return list(found.values())


def _sibling(applications: Applications, earlier: Earlier, name: str) -> Earlier | None:
    """Return the PV that had this name when `earlier` had its own, if that can be told."""
    candidates, deletion = applications.by_name.get(name, []), applications.deletion_of.get(earlier)
    if begun := [each for each in candidates if each.stage != "quarantined"]:
        return begun[0]
    if deletion and name in deletion.volumes:
        return deletion.volumes[name]
    present = applications.claim(name)
    if earlier.stage == "unfinished" and present:
        return applications.unfinished.get(name)
    # One that was deleted at another time will do if it is the only one, and nothing has the name.
    others = [each for each in candidates if not each.swapped_out_by]
    return others[0] if len(others) == 1 and present is None else None
