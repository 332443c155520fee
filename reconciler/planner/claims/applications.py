"""Groups PVCs into applications: PVCs that share a workload, or whose workloads share an operator's resource.

For example, a Kafka resource owns one StatefulSet for brokers and one for ZooKeeper. The PVCs of both form
one application, named after the Kafka resource. A backup Job that mounts several PVCs does not join them.
"""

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
    # The object that names the application: the topmost workload or operator's resource, or else the PVC.
    top: Key
    claims: tuple[Claim, ...]
    # Its pods, workloads and operators' resources, nearest to the PVCs first. Some may not have been read.
    parts: tuple[Key, ...]


def applications(chains: Chains, claims: Iterable[Claim]) -> list[Application]:
    """Return the applications that the PVCs form. Each PVC is in exactly one.

    A PVC may be a deleted one, rebuilt from the note on its PV. Sharing a GitOps deployer does not join PVCs,
    because one Argo CD Application may deploy all of a team's databases.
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
    """Return the PVC and the objects that tie it to an application, each with its distance from the PVC."""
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
