"""What a person can ask for. The same request on the same cluster gives the same plan."""

from typing import Literal

import msgspec

from reconciler.model.meta import Ref

Strategy = Literal["controller", "keep-healthy"]


class _Request(msgspec.Struct, frozen=True, tag_field="action"):
    target: Ref


class FixFinding(_Request, frozen=True, tag="fix"):
    rule: str
    remedy: str


class Scale(_Request, frozen=True, tag="scale"):
    replicas: int
    strategy: Strategy = "controller"
    # Lets the volumes go instead of putting them in quarantine.
    destroy_data: bool = False


class HoldUpdates(_Request, frozen=True, tag="hold-updates"):
    """Pause a CloneSet ahead of time, so that an update cannot delete its claims unseen."""


class LiftHold(_Request, frozen=True, tag="lift-hold"):
    pass


class Restore(_Request, frozen=True, tag="restore"):
    # Empty takes the name of the saved claim.
    claim_name: str = ""


class Purge(_Request, frozen=True, tag="purge"):
    pass


class Unfence(_Request, frozen=True, tag="unfence"):
    pass


class Tidy(_Request, frozen=True, tag="tidy"):
    """Give back the reclaim policy of volumes that a stopped plan left retained under a live claim."""

    volumes: tuple[Ref, ...]


Request = FixFinding | Scale | HoldUpdates | LiftHold | Restore | Purge | Unfence | Tidy
