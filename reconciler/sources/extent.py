"""Describes how much of a cluster to read. This imports no client, so that it is cheap to import."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Ref


@dataclass(frozen=True)
class Extent:
    """What a live read covers: by default, everything. What it leaves out counts as unread (safety rule 1).

    | To read                                  | Use                                 |
    |------------------------------------------|-------------------------------------|
    | One namespace                            | `Extent("shop")`                    |
    | Everything but other namespaces' pods    | `Extent("shop", local=[kinds.POD])` |
    | Some kinds, in every namespace           | `Extent(kinds=[kinds.CLAIM])`       |
    | Some PVCs' namespaces, and their own PVs | `Extent(claims=refs)`               |
    """

    # The namespace, or a function that works it out. The function is called when the namespace is first
    # needed, with the objects read so far.
    namespace: str | Callable[[list[Object]], str] = ""
    # The kinds that are listed in that namespace alone. None stands for every namespaced kind.
    local: Collection[Kind] | None = None
    # The only kinds that are read. None stands for all of them.
    kinds: Collection[Kind] | None = None
    # Whether to list every custom kind that could name an unused PVC. Owners' kinds are listed either way.
    mentions: bool = True
    # Confines the read to these PVCs, in place of `namespace`. `confined.py` says what that covers.
    claims: Collection[Ref] = ()


EVERYTHING = Extent()
