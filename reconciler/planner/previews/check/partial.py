"""Runs a check for a caller who may see only some namespaces."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from reconciler.model.keys import Key
from reconciler.model.manifest import ChangeSet, Originals
from reconciler.model.meta import Object
from reconciler.model.namespace import Namespace
from reconciler.model.node import Node
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.claims.chain import Chains
from reconciler.planner.previews.check.report import check
from reconciler.planner.previews.check.shapes import Check, ObjectChange
from reconciler.planner.previews.check.verdict import added_up

HIDDEN = (
    "This change affects data or objects that you may not see. Ask someone who sees the whole cluster to "
    "run the check."
)


def check_in_part(
    snapshot: Snapshot, originals: Originals, change: ChangeSet, now: datetime, may_see: Callable[[str], bool]
) -> Check:
    """Return the check of what the caller may see, with a doubt wherever the full check is worse.

    Only the fact that it is worse is taken from the full check, so no hidden name or size reaches the result.
    """
    whole = check(snapshot, originals, change, now, veiled=True)
    seen = check(_visible(snapshot, may_see), originals, change, now, veiled=True)
    changes = {each.title: each for each in seen.changes}
    for each in whole.changes:
        shown = changes.get(each.title) or ObjectChange(each.kind, each.namespace, each.name, "changed")
        if each.verdict != "safe" and (shown.verdict == "safe" or len(each.costly) > len(shown.costly)):
            changes[each.title] = replace(shown, doubts=(*shown.doubts, HIDDEN), summary="")
    return added_up(changes.values(), seen.unchanged, seen.notes)


def _visible(snapshot: Snapshot, may_see: Callable[[str], bool]) -> Snapshot:
    places = {place for place in map(_namespace_of, snapshot.objects) if place}
    places = set(filter(may_see, places))
    # Nodes are used only to rank pods, and no check names one, so including them reveals nothing.
    own = [item for item in snapshot.objects if isinstance(item, Node) or _namespace_of(item) in places]
    # Include the deployers of visible objects. They decide how those objects are applied and pruned, and the
    # objects' labels already reveal their names.
    chains = Chains(snapshot)
    above = {
        key for item in own if not isinstance(item, Pod) for key in chains.deployed.by(Key.of(item), item)
    }
    deployers = (item for item in map(chains.find, sorted(above)) if item and item.namespace not in places)
    return Snapshot((*own, *deployers), snapshot.coverage)


def _namespace_of(item: Object) -> str:
    if isinstance(item, Volume):
        return item.claim_namespace
    return item.name if isinstance(item, Namespace) else item.namespace
