"""What a person can ask for. The same request on the same cluster gives the same plan."""

from typing import ClassVar, Literal

import msgspec

from reconciler.model.meta import Ref
from reconciler.planner.traits import Traits

Strategy = Literal["controller", "keep-healthy"]


class _Request(msgspec.Struct, frozen=True, tag_field="action"):
    traits: ClassVar[Traits] = Traits()
    target: Ref


# Defaults are left out, so that a stored plan keeps its digest.
class FixFinding(_Request, frozen=True, tag="fix", omit_defaults=True):
    """Its traits are those that the rule declares for the remedy."""

    rule: str
    remedy: str
    # Why a person wants it despite the finding's doubts, and the doubts that they were shown.
    override: str = ""
    doubts: tuple[str, ...] = ()


class Scale(_Request, frozen=True, tag="scale"):
    traits: ClassVar[Traits] = Traits(passes_breaker=True)
    replicas: int
    strategy: Strategy = "controller"
    # Lets the volumes go instead of putting them in quarantine.
    destroy_data: bool = False


class HoldUpdates(_Request, frozen=True, tag="hold-updates"):
    """Pause a CloneSet ahead of time, so that an update cannot delete its claims unseen."""

    traits: ClassVar[Traits] = Traits("Pause updates", passes_breaker=True, urgent=True)


class LiftHold(_Request, frozen=True, tag="lift-hold"):
    traits: ClassVar[Traits] = Traits("Unpause", passes_breaker=True)


class Restore(_Request, frozen=True, tag="restore"):
    """Restore the target PV and the others, all of one namespace, with any more that their pods need."""

    traits: ClassVar[Traits] = Traits(passes_breaker=True, urgent=True)
    # Empty takes the name of the saved PVC.
    claim_name: str = ""
    # The fields below are no part of the digest while they are unset, as in plans of earlier releases.
    # Swaps out the PVCs that now have the names, and a CloneSet's new pods.
    replace: bool | msgspec.UnsetType = msgspec.UNSET
    others: tuple[Ref, ...] | msgspec.UnsetType = msgspec.UNSET
    # Where the PVCs are made, if not where they were.
    namespace: str | msgspec.UnsetType = msgspec.UNSET
    # Lets a pod start on an earlier PV beside a PVC that has none.
    allow_mixture: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def volumes(self) -> tuple[Ref, ...]:
        return (self.target, *(self.others or ()))


class Purge(_Request, frozen=True, tag="purge"):
    traits: ClassVar[Traits] = Traits(proposed_while="in quarantine")
    # For a standing purge, which needs more proof than a person does. Unset, it is no part of the digest.
    unattended: bool | msgspec.UnsetType = msgspec.UNSET


class Unfence(_Request, frozen=True, tag="unfence"):
    traits: ClassVar[Traits] = Traits(passes_breaker=True, proposed_while="fenced")


class Tidy(_Request, frozen=True, tag="tidy"):
    """Give back the reclaim policy of volumes that a stopped plan left retained under a live claim."""

    traits: ClassVar[Traits] = Traits("Restore reclaim policies", passes_breaker=True)
    volumes: tuple[Ref, ...]


Request = FixFinding | Scale | HoldUpdates | LiftHold | Restore | Purge | Unfence | Tidy
