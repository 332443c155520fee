"""Works out what share of the data in bound PVs is protected.

A PV's "cover" says what happens to its data if its PVC is deleted. See `Cover`.
"""

from collections.abc import Iterable
from itertools import accumulate

import msgspec

from reconciler.planner.claims.protection import Cover

# With these covers, the data outlives its PVC.
KEPT = (Cover.PROTECTED, Cover.RETAINED)
# Every cover is in exactly one part, except that of ephemeral PVCs, whose data is meant to be deleted.
PARTS: dict[str, tuple[Cover, ...]] = {
    "protected": (Cover.PROTECTED,),
    "retained": (Cover.RETAINED,),
    "exposed": tuple(cover for cover in Cover if cover not in (*KEPT, Cover.EPHEMERAL)),
}


class Share(msgspec.Struct):
    """The bytes of bound PVs, by what becomes of them if their PVCs are deleted."""

    protected: int = 0
    retained: int = 0
    exposed: int = 0

    @classmethod
    def of(cls, sizes: Iterable[tuple[str, int]]) -> "Share":
        """Return the share made by adding up these pairs of a cover and a size in bytes."""
        given = list(sizes)
        return cls(**{part: sum(int(n) for cover, n in given if cover in PARTS[part]) for part in PARTS})

    @property
    def bytes(self) -> int:
        return self.protected + self.retained + self.exposed

    @property
    def percent(self) -> int:
        return percent_of(self.protected, self.bytes)

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Return each part with its start and its width, in thousandths of the whole."""
        ends = [1000 * end // (self.bytes or 1) for end in accumulate(msgspec.structs.astuple(self))]
        return [(part, start, end - start) for part, start, end in zip(PARTS, [0, *ends], ends, strict=False)]


def percent_of(protected: int, total: int) -> int:
    """Return the percentage, rounded down so that 100 means that everything is protected."""
    return 100 * protected // total if total else 0
