"""How far the changes to a kind are known. Both of these are stored."""

from datetime import datetime

import msgspec


class Position(msgspec.Struct, frozen=True):
    """Every change up to this resourceVersion has been seen. It is empty if the kind could not be listed."""

    version: str
    # When the server last showed that this was current.
    heard_at: datetime


class Gap(msgspec.Struct, frozen=True):
    """A period whose changes can no longer be learnt."""

    # None for all the time before Fleetkeeper first read the cluster.
    start: datetime | None
    end: datetime
