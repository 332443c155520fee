"""Which PVCs form one application: those that share a workload, or an operator's resource above several."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.model import kinds
from reconciler.model.deployers import DEPLOYERS
from reconciler.model.keys import Key
from reconciler.model.storage import Claim
from reconciler.planner.claims.chain import Chains
from reconciler.planner.claims.runs import has_finished

# A backup or a migration mounts the PVCs of applications that have nothing else in common.
_RUNS = (kinds.JOB, kinds.CRON_JOB)


class Application(NamedTuple):
    # What people call it: the topmost workload or operator's resource, or a PVC that has neither.
    top: Key
    claims: tuple[Claim, ...]
    # Its pods, workloads and operators' resources, nearest to the PVCs first. Not all need have been read.
    parts: tuple[Key, ...]


def applications(chains: Chains, claims: Iterable[Claim]) -> list[Application]:
    """Group the PVCs, each into one application. They may be deleted ones, made from their PVs' notes.

    What deploys them does not join PVCs: one Argo CD Application may hold a whole team's databases.
    """
    parts = {Key.of(claim): (claim, _parts(chains, claim)) for claim in claims}
    sharers = defaultdict(list)
    for key, (_, heights) in parts.items():
        for part in heights:
            sharers[part].append(key)
    found = []
    while parts:
        group, heights = [parts.popitem()[1]], {}
        for _, own in group:
            for part, height in own.items():
                heights[part] = max(height, heights.get(part, 0))
                group += [parts.pop(key) for key in sharers.pop(part, ()) if key in parts]
        found.append(_application([claim for claim, _ in group], heights))
    return sorted(found, key=lambda each: each.top)


def _application(claims: list[Claim], heights: dict[Key, int]) -> Application:
    top = min(heights, key=lambda key: (-heights[key], key.known_kind == kinds.POD, key))
    parts = sorted((key for key in heights if heights[key]), key=lambda key: (heights[key], key))
    return Application(top, tuple(sorted(claims, key=Key.of)), tuple(parts))


def _parts(chains: Chains, claim: Claim) -> dict[Key, int]:
    """Return the PVC and what it shares with the rest of its application, each with its height above it."""
    heights = {Key.of(claim): 0}
    for link in chains.of(claim):
        key = link.key
        if link.over not in heights or key.namespace != claim.namespace or key.type in DEPLOYERS:
            continue
        if link.bond == "mounts":
            item = chains.find(key)
            run_by = (above.known_kind for above, bond in chains.above(key) if bond == "owns")
            joins = not has_finished(item) and {key.known_kind, *run_by}.isdisjoint(_RUNS)
        else:
            joins = link.bond in ("makes", "owns") or (link.bond == "labels" and heights[link.over] > 0)
        if joins and key != Key.of(claim):
            heights[key] = max(heights.get(key, 0), heights[link.over] + 1)
    return heights
