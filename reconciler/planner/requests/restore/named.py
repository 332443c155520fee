"""Turns what a person names on the command line into a restore request, with or without a server."""

from typing import NamedTuple

from msgspec import UNSET

from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.restoring import MOVED_FROM_ANNOTATION, RESTORING_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.choice import Subject, choose, restored_for
from reconciler.planner.requests.restore.plan import applications_in, request_for

# The kinds that `request_named` needs from the namespace, and those that it uses if they were read.
NEEDED = (kinds.VOLUME, kinds.CLAIM, kinds.POD)
HELPFUL = (*kinds.WORKLOADS, kinds.CUSTOM)


class Asked(NamedTuple):
    namespace: str
    # In upper or lower case, singular or plural. Empty asks for the whole namespace.
    kind: str = ""
    name: str = ""
    deletion: str = ""
    claim_name: str = ""
    to_namespace: str = ""
    allow_mixture: bool = False


def request_named(snapshot: Snapshot, asked: Asked) -> Restore:
    """Return the request for what was asked. If that is restored already, the Refusal is "nothing-to-do"."""
    applications, subject = applications_in(snapshot, asked.namespace), _subject(snapshot, asked)
    if volumes := [each.volume.ref for each in choose(applications, subject, asked.deletion)]:
        elsewhere = asked.to_namespace if asked.to_namespace != asked.namespace else ""
        options = Restore(
            volumes[0],
            asked.claim_name,
            replace=True,
            namespace=elsewhere or UNSET,
            allow_mixture=asked.allow_mixture or UNSET,
        )
        return request_for(volumes, options)
    title = str(subject) if subject.kind else f"namespace {asked.namespace}"
    kept = sum(len(each.volumes) for each in applications.deletions)
    others = (
        [f"`fleetkeeper quarantine -n {asked.namespace}` lists {count(kept, 'other PV')}."] if kept else []
    )
    restored = [each.volume for each in restored_for(applications, subject)]
    moving = (each for each in restored if MOVED_FROM_ANNOTATION in each.metadata.annotations)
    if unfinished := [each for each in moving if RESTORING_ANNOTATION in each.metadata.annotations]:
        raise Refusal(
            "not-in-quarantine",
            f"A restore has given the PVs of {title} to other PVCs, and has not finished.",
            f"Continue that restore with `fleetkeeper restore -n {unfinished[0].claim_namespace}`.",
        )
    if restored:
        raise Refusal("nothing-to-do", f"Nothing is left to restore for {title}.", *others)
    raise Refusal(
        "not-in-quarantine", f"No PV in quarantine is known to be earlier data of {title}.", *others
    )


def describe_refused(snapshot: Snapshot, refused: dict[str, Refusal]) -> list[str]:
    """Return each refusal of `narrow` once, with the PVCs that it is about."""
    names: dict[Refusal, list[str]] = {}
    for name, refusal in refused.items():
        saved = volume.retention if (volume := snapshot.volumes.get(name)) else None
        names.setdefault(refusal, []).append(saved.former_claim.name if saved else name)
    return [
        f"{listed(claims)}: {refusal}"
        + " That option is --allow-mixture." * (refusal.codes[-1] == "would-mix")
        for refusal, claims in names.items()
    ]


def _subject(snapshot: Snapshot, asked: Asked) -> Subject:
    typed = (asked.kind.lower(), asked.kind.lower().removesuffix("s"))
    known = (
        *(kind.name for kind in kinds.KNOWN),
        *(e.ref.kind for e in snapshot.objects_in(asked.namespace)),
    )
    return Subject(next((kind for kind in known if kind.lower() in typed), asked.kind), asked.name)
