"""Counts the objects and bytes that a plan removes, for the hourly caps and the totals."""

from collections.abc import Container, Iterable

from fleet.services.core import rows
from reconciler.model.meta import Ref
from reconciler.planner import plan as planner
from reconciler.planner.plan import Change, Effect

# Restoring and protecting are not counted, so that a cap which is used up never blocks them.
COUNTED = (
    Change.POD_REMOVED,
    Change.POD_REPLACED,
    Change.CLAIM_DELETED,
    Change.CLAIM_DETACHED,
    Change.DATA_DESTROYED,
    Change.NODE_FENCED,
    Change.PODGROUP_DELETED,
)


def objects_of(detail: planner.Plan) -> int:
    return len({each.object for each in (*detail.effects, *detail.unsure_effects) if each.change in COUNTED})


def bytes_taken_by(detail: planner.Plan) -> int:
    effects = (*detail.effects, *detail.unsure_effects)
    return bytes_of(effects, Change.VOLUME_QUARANTINED, Change.DATA_DESTROYED)


def bytes_of(effects: Iterable[Effect], *changes: Change, but: Container[Ref] = ()) -> int:
    sizes = {effect.object: effect.bytes for effect in effects if effect.change in changes}
    return rows.number(sum(size for ref, size in sizes.items() if ref not in but))
