"""Chooses the earlier PVs for a restore, given a namespace, a workload or some of the PVs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from reconciler.model import kinds
from reconciler.model.meta import Meta
from reconciler.model.phrases import titled
from reconciler.model.restoring import MOVED_FROM_ANNOTATION
from reconciler.model.storage import Volume
from reconciler.planner.plan import Refusal
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.earlier import (
    ONE_DELETION,
    Deletion,
    Earlier,
    created,
    restored_from,
    was_restored,
)

# Deletions this close together are one incident. A set that shuts down in order, or is recreated pod by pod,
# loses its PVCs in several deletions.
ONE_INCIDENT = timedelta(hours=1)
_NOT_YET = datetime.max.replace(tzinfo=UTC)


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
    # Why each PV that was asked for is left out, by the PV's name.
    refused: dict[str, Refusal] = field(default_factory=dict)


def choose(applications: Applications, subject: Subject, deletion: str = "") -> list[Earlier]:
    """Return the PVs to restore for the subject.

    By default they are the PVs of any unfinished restore, and those of the latest incident. If `deletion`
    names a PV, they are the PVs of the deletion that released that PV. That is the only way to choose PVs
    that a restore swapped out, other than naming one as the subject.
    """
    belongs = _belonging(applications, subject)
    if subject.kind == kinds.VOLUME.name:
        return list(filter(belongs, applications.earlier))
    unfinished = list(filter(belongs, applications.unfinished.values()))
    if deletion:
        named = next((each for each in applications.earlier if each.volume.name == deletion), None)
        if named and named in applications.deletion_of and named not in unfinished:
            rest = applications.deletion_of[named]
            given = (each for each in unfinished if _was_given_out_of(rest, each))
            return [*filter(belongs, rest.volumes.values()), *given]
        # Repeating a request continues its restore, even though the PVs are no longer in that deletion.
        if not (named or was_restored(applications.snapshot.volumes.get(deletion))):
            raise Refusal(
                "not-in-quarantine", f"No PV named {deletion} is in quarantine for {applications.namespace}."
            )
        return unfinished
    latest = _of_latest_incident(applications, belongs, unfinished, restored_for(applications, subject))
    parked = [each for each in applications.earlier if each.stage == "parked" and belongs(each)]
    if latest or not subject.kind:
        parked = [each for each in parked if is_awaited_by_new_set(applications, each)]
    return [*latest, *parked]


def _was_given_out_of(deletion: Deletion, earlier: Earlier) -> bool:
    """Return whether the PV belonged to this deletion until a restore gave it out."""
    at_that_time = deletion.at - ONE_DELETION <= earlier.since <= deletion.ended + ONE_DELETION
    rival = deletion.is_replaced_by(earlier) or deletion.made > earlier.since
    return earlier.stage == "unfinished" and at_that_time and not rival


def _of_latest_incident(
    applications: Applications,
    belongs: Callable[[Earlier], bool],
    unfinished: list[Earlier],
    restored: list[Earlier],
) -> list[Earlier]:
    """Return the unfinished PVs, and for each other application its latest PVs that were in use together.

    The PVs that have been restored count for which incident is the latest. Otherwise a command that is run
    twice would go on to an older deletion, and swap out live data for it.
    """
    own = [
        (deletion, list(filter(belongs, deletion.volumes.values())))
        for deletion in applications.deletions
        if not deletion.swapped_out_by
    ]
    interim, rivals = _interim_volumes(
        applications, [*unfinished, *(each for _, ours in own for each in ours)], restored
    )
    deletions = [(each, kept) for each, ours in own if (kept := [e for e in ours if e not in interim])]
    latest = max([*(each.since for each in restored), *(each.ended for each, _ in deletions)], default=None)
    chosen, begun = {each.name: each for each in unfinished}, set(unfinished)
    # If a PV was restored under another name, its old name is free, but must not get an even older PV.
    taken_at = {each.name: each.since for each in sorted(restored, key=lambda each: each.since)}

    def is_of_another_time(each: Earlier, deletion: Deletion) -> bool:
        if each in begun and not applications.had_its_claim_by(each, deletion.ended):
            return True
        return each.name in deletion.volumes or created(each.volume) > deletion.ended

    incident = [(each, ours) for each, ours in deletions if latest and latest - each.ended <= ONE_INCIDENT]
    for deletion, ours in incident:
        new = {e for e in ours if e.name not in chosen and not _was_passed_over(applications, e)}
        new -= {each for each in new if taken_at.get(each.name, each.since) > each.since}
        if any(chosen.get(name, each) is not each for name, each in deletion.volumes.items()):
            # One PVC of this deletion gets a later PV. Leave out the PVs that might be mounted beside it
            # unnoticed: those whose pod is neither known nor can be guessed.
            new = {each for each in new if applications.users(each.name) or applications.pod_guess(each)}
        for group in applications.split([*chosen.values(), *new]):
            if not any(is_of_another_time(each, deletion) for each in group if each not in new):
                chosen |= {each.name: each for each in group}
    if later := next((each for each in chosen.values() if each in rivals), None):
        raise Refusal(
            "deletion-unclear",
            f"The CloneSet of PVC {later.name} lost PVs both before and after it was created again, and "
            "either may have the data that you want.",
            f"Name the deletion: `--deletion {rivals[later].volume.name}` for the earlier PVs, or "
            f"`--deletion {later.volume.name}` for the latest.",
        )
    return list(chosen.values())


def _interim_volumes(
    applications: Applications, candidates: list[Earlier], restored: list[Earlier]
) -> tuple[set[Earlier], dict[Earlier, Earlier]]:
    """Return the PVs that a CloneSet ran on after it had come back empty, and those that may be such.

    With PVC reuse off, each restart of a pod puts its PVs in quarantine. Those PVs are the latest, but not
    the ones that the set lost when it was deleted. A set that was recreated on purpose, and lost real data
    later, looks the same. So each PV that was released much later is returned with its rival, a lost PV.
    The set's present reuse setting is no guide, as it may have been changed since.
    """
    by_set: dict[str, list[Earlier]] = {}
    for each in (*candidates, *restored):
        for maker in applications.sets(each.name) if each.instance_id else ():
            by_set.setdefault(maker.uid, []).append(each)
    interim: set[Earlier] = set()
    rivals: dict[Earlier, Earlier] = {}
    # When each PV was restored. A restore that has not finished is still to come.
    restored_at = {each: _NOT_YET for each in candidates if each.stage == "unfinished"}
    for each in restored:
        claim = applications.claim(each.name)
        restored_at.setdefault(each, created(claim) if claim else each.since)

    for uid, volumes in by_set.items():
        made = created(applications.snapshot.workloads[uid])
        lost = max((e for e in volumes if e.since <= made), key=lambda e: e.since, default=None)
        if lost is None:
            continue
        settled = [each for each in volumes if each in restored_at and restored_at[each] >= lost.since]
        soon = made + ONE_INCIDENT
        until = max([soon, *(restored_at[each] for each in settled if each.since <= made)])
        later = [each for each in volumes if created(each.volume) >= made and each.since > made]
        interim |= {each for each in later if each.since <= until}
        if not settled:
            rivals |= {each: lost for each in later if each.since > until}
    return interim, rivals


def restored_for(applications: Applications, subject: Subject) -> list[Earlier]:
    """Return the subject's PVs that a restore has given out, each with the name that it had before."""
    snapshot = applications.snapshot
    pairs = ((claim, snapshot.volume_of(claim)) for claim in snapshot.claims_in(applications.namespace))
    restored = [
        Earlier(volume, claim.metadata, restored_from(volume) or created(claim))
        for claim, volume in pairs
        if volume and was_restored(volume)
    ]
    for volume in snapshot.all(Volume):
        namespace, _, name = volume.metadata.annotations.get(MOVED_FROM_ANNOTATION, "").partition("/")
        if namespace == applications.namespace and volume.status.phase != "Released":
            restored.append(Earlier(volume, Meta(name, namespace), restored_from(volume) or created(volume)))
    those = Applications(snapshot, applications.namespace, restored, applications.chains)
    return list(filter(_belonging(those, subject), restored))


def is_awaited_by_new_set(applications: Applications, parked: Earlier) -> bool:
    """Return whether the parked PV's CloneSet was created after its PVC was restored."""
    claim = applications.claim(parked.name)
    return claim is not None and any(
        created(each) >= created(claim) for each in applications.sets(parked.name)
    )


def _was_passed_over(applications: Applications, earlier: Earlier) -> bool:
    """Return whether a person restored another PV for this PVC name, or for all its CloneSet's pods."""
    snapshot = applications.snapshot
    if present := applications.claim(earlier.name):
        return was_restored(snapshot.volume_of(present))
    owned = [c for each in applications.sets(earlier.name) for c in snapshot.claims_owned_by(each.uid)]
    return bool(earlier.instance_id and owned) and all(was_restored(snapshot.volume_of(c)) for c in owned)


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
    # A workload that has not been recreated is known only by the names and labels that it gave its PVCs.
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
    """Return one PV for each PVC name: the latest, preferring those that no restore swapped out."""
    choice, kept = Choice(), dict[str, Earlier]()
    ranked = sorted(chosen, key=lambda e: (not e.swapped_out_by, e.since, created(e.volume)), reverse=True)
    for each in ranked:
        if (other := kept.setdefault(each.name, each)) is not each:
            choice.refused[each.volume.name] = Refusal(
                "name-taken",
                f"PV {other.volume.name} also belonged to PVC {each.name}, and the plan restores that PV.",
                f"To restore {titled(each.volume)} instead, leave PV {other.volume.name} out of the request.",
            )
    choice.volumes = list(kept.values())
    return choice


def with_siblings(applications: Applications, chosen: Iterable[Earlier]) -> list[Earlier]:
    """Return the chosen PVs plus those of their pods' other PVCs, so that each pod is restored whole."""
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
    """Return the PV that this PVC name had while `earlier` was in use. Never guess one from another time."""
    if applications.unfinished.get(earlier.name) is earlier and name in applications.unfinished:
        return applications.unfinished[name]
    if (deletion := applications.deletion_of.get(earlier)) and name in deletion.volumes:
        return deletion.volumes[name]
    # Outside its own deletion, only a PV that a restore has given out can be of the same time.
    others = (each for each in applications.by_name.get(name, ()) if each.stage != "quarantined")
    return next((each for each in others if applications.belong_together(earlier, each)), None)
