"""Finds the PVCs that an object could destroy, and records a doubt when no model predicts its effect."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.model.keys import Key
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.chain import Chains, Link
from reconciler.planner.previews.check import safer
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.losses import DeletedClaim, loss_of


class Stake(NamedTuple):
    claim: Claim
    # Whether the data could go even from a PV on Retain.
    despite_retain: bool = False


class Stakes:
    def __init__(self, snapshot: Snapshot, chains: Chains) -> None:
        self._snapshot, self._chains = snapshot, chains

    @cached_property
    def chains(self) -> list[tuple[Claim, list[Link]]]:
        """Return each bound PVC, with its links to the objects that could delete it or destroy its disk."""
        bound = (claim for claim in self._snapshot.all(Claim) if claim.spec.volume_name)
        return [(claim, [link for link in self._chains.of(claim) if link.power != "uses"]) for claim in bound]

    def of(self, losses: Iterable[DeletedClaim]) -> list[Stake]:
        names = (loss.claim.partition("/") for loss in losses)
        return [Stake(self._snapshot.claims[namespace, name]) for namespace, _, name in names]

    def links_from(self, key: Key) -> list[tuple[Claim, Link]]:
        return self._by_key.get(key, [])

    def below(self, key: Key) -> list[Stake]:
        """Return the PVCs that deleting the object could destroy. For a PVC, that is the PVC itself."""
        itself = self._chains.find(key)
        stakes = [Stake(claim, link.power == "wipes") for claim, link in self.links_from(key)]
        return [Stake(itself)] if isinstance(itself, Claim) else stakes

    @cached_property
    def _by_key(self) -> dict[Key, list[tuple[Claim, Link]]]:
        found = defaultdict(list)
        for claim, links in self.chains:
            for link in links:
                found[link.key].append((claim, link))
        return found

    def doubted(self, change: ObjectChange, stakes: Iterable[Stake], why: str) -> ObjectChange:
        """Return the change with this doubt, or as it was if no data that could be destroyed is at stake."""
        counted = {loss.claim for loss in change.costly}
        losses, unprotectable = {}, False
        for claim, despite_retain in stakes:
            loss = loss_of(self._snapshot, claim, deleted=False, uncertain=True)
            if loss.claim not in counted and (loss.costs_data or (despite_retain and loss.data != "none")):
                losses[loss.claim] = loss
                unprotectable |= despite_retain
        if not losses:
            return change
        losses |= {loss.claim: loss for loss in change.at_stake}
        way = safer.NO_RETAIN if unprotectable else change.safer or safer.protect(losses)
        at_stake = tuple(losses[name] for name in sorted(losses))
        return replace(change, at_stake=at_stake, doubts=(*change.doubts, why), safer=way)
