"""Records which changes to a kind have been seen, and which were missed. Both structs are stored."""

from datetime import datetime

import msgspec


class Position(msgspec.Struct, frozen=True):
    """The resourceVersion up to which every change was seen. It is empty if the kind could not be listed."""

    version: str
    # When the API server last confirmed that this version was current.
    heard_at: datetime


class Gap(msgspec.Struct, frozen=True):
    """A period whose changes were missed, and can no longer be replayed."""

    # None for all the time before Fleetkeeper first read the cluster.
    start: datetime | None
    end: datetime
