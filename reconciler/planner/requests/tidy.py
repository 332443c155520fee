"""Giving back the reclaim policy of volumes that a stopped plan left retained (safety rule 8)."""

from reconciler.model.phrases import count
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.plan import Change, Effect, Plan, Refusal
from reconciler.planner.request import Tidy
from reconciler.planner.threats import threats_to
from reconciler.steps import ReturnPolicy


def plan_tidy(snapshot: Snapshot, request: Tidy) -> Plan:
    volumes = (snapshot.by_uid.get(ref.uid) for ref in sorted(set(request.volumes)))
    retained = [
        (volume, claim)
        for volume in volumes
        if isinstance(volume, Volume) and volume.retention and (claim := snapshot.claim_of(volume))
    ]
    dangers = threats_to(snapshot, [claim for _, claim in retained])
    notes = [f"Volume {v.name} stays retained: {dangers[c.uid]}." for v, c in retained if c.uid in dangers]
    safe = [(volume, claim) for volume, claim in retained if claim.uid not in dangers]
    if not safe:
        raise Refusal(*notes or ["None of these volumes is still retained under a live claim."])
    return Plan(
        request,
        f"Gives {count(len(safe), 'volume')} back the reclaim policy that Fleetkeeper had set to Retain.",
        tuple(
            ReturnPolicy(target=volume.ref, claim=claim.ref, retained_by=note.plan)
            for volume, claim in safe
            if (note := volume.retention)
        ),
        tuple(Effect(Change.VOLUME_UNPROTECTED, volume.ref, volume.size) for volume, _ in safe),
        tuple(notes),
    )
