"""Defines what a person can ask for. The same request on the same cluster state gives the same plan."""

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
    """Apply one remedy of a finding. Its traits are those that the rule declares for that remedy."""

    rule: str
    remedy: str
    # The person's reason for overriding the finding's doubts, and the exact doubts that they were shown.
    override: str = ""
    doubts: tuple[str, ...] = ()


class Scale(_Request, frozen=True, tag="scale"):
    traits: ClassVar[Traits] = Traits(passes_breaker=True)
    replicas: int
    strategy: Strategy = "controller"
    # Destroy the PVs and their data, instead of putting them in quarantine.
    destroy_data: bool = False


class HoldUpdates(_Request, frozen=True, tag="hold-updates"):
    """Pause a CloneSet ahead of time, so that no update deletes its PVCs without an approval."""

    traits: ClassVar[Traits] = Traits("Pause updates", passes_breaker=True, urgent=True)


class LiftHold(_Request, frozen=True, tag="lift-hold"):
    traits: ClassVar[Traits] = Traits("Unpause", passes_breaker=True)


class Restore(_Request, frozen=True, tag="restore"):
    """Restore the target PV and the others, all of one namespace, with any more that their pods need."""

    traits: ClassVar[Traits] = Traits(passes_breaker=True, urgent=True)
    # The name for the restored PVC. If empty, the PVC gets its former name.
    claim_name: str = ""
    # The fields below stay out of the digest while unset, so plans of earlier releases keep their digests.
    # `replace` swaps out the PVCs that have the names now, and a CloneSet's new pods.
    replace: bool | msgspec.UnsetType = msgspec.UNSET
    others: tuple[Ref, ...] | msgspec.UnsetType = msgspec.UNSET
    # The namespace to create the PVCs in, if not their former one.
    namespace: str | msgspec.UnsetType = msgspec.UNSET
    # Allow a pod to mount an earlier PV beside a PVC whose data is from another time, or is empty.
    allow_mixture: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def volumes(self) -> tuple[Ref, ...]:
        return (self.target, *(self.others or ()))


class Purge(_Request, frozen=True, tag="purge"):
    traits: ClassVar[Traits] = Traits(proposed_while="in quarantine")
    # Set for a standing purge, which needs more proof than a person does. If unset, it is not in the digest.
    unattended: bool | msgspec.UnsetType = msgspec.UNSET


class Unfence(_Request, frozen=True, tag="unfence"):
    traits: ClassVar[Traits] = Traits(passes_breaker=True, proposed_while="fenced")


class Tidy(_Request, frozen=True, tag="tidy"):
    """Give their reclaim policy back to bound PVs that a stopped plan left on Retain."""

    traits: ClassVar[Traits] = Traits("Restore reclaim policies", passes_breaker=True)
    volumes: tuple[Ref, ...]


Request = FixFinding | Scale | HoldUpdates | LiftHold | Restore | Purge | Unfence | Tidy
