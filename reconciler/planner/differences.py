"""Explains why a plan, made again from a fresh read, differs from the one that was approved."""

from collections.abc import Iterator

import msgspec

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.planner.plan import Plan
from reconciler.planner.wording import describe_effects

MOST_NAMED = 5


def describe(snapshot: Snapshot, approved: Plan, fresh: Plan) -> str:
    """Return the differences as sentences. `fresh` was made from `snapshot`.

    Plans name objects by UID and sentences by name, so an object that was made again under its name changes
    the plan and none of its sentences. It is named once, as the cause.
    """
    old, new = (set(_refs_in((each.steps, each.effects))) for each in (approved, fresh))
    causes = list(_causes(snapshot, old - new, new - old))
    before, after = (describe_effects(each, sorted(each.effects)) for each in (approved, fresh))
    results = [*_added("Now also", after, before), *_added("No longer", before, after)]
    if not (causes or results):
        was, now = ([step.describe() for step in each.steps] for each in (approved, fresh))
        results = [*_added("Now different", now, was)] or [
            f"The plan now involves {ref}." for ref in sorted(new - old)
        ]
    unnamed = len(causes[MOST_NAMED:]) + len(results[MOST_NAMED:])
    more = [f"And {unnamed:,} more."] if unnamed else []
    return " ".join(
        ["The cluster has changed since the proposal.", *causes[:MOST_NAMED], *results[:MOST_NAMED], *more]
    )


def _causes(snapshot: Snapshot, dropped: set[Ref], added: set[Ref]) -> Iterator[str]:
    made_again = set(map(str, added))
    for ref in sorted(each for each in dropped if each.uid and each.uid not in snapshot.by_uid):
        kind = kinds.kind_of(ref.api_version, ref.kind)
        if str(ref) in made_again:
            yield f"{ref} was replaced by a new one of the same name, which the approval does not cover."
        elif kind and not snapshot.gaps([kind], ref.namespace):
            yield f"{ref} is gone."


def _added(lead: str, sentences: list[str], others: list[str]) -> Iterator[str]:
    known = set(others)
    return (f"{lead}: {each}" for each in sentences if each not in known)


def _refs_in(value: object) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, msgspec.Struct):
        yield from _refs_in(msgspec.structs.astuple(value))
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _refs_in(each)
