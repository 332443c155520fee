"""Simulates how the CloneSet controller scales, one reconcile at a time, with Kruise's default feature gates.

Each reconcile works out a `Demand`, and then creates or deletes pods. It deletes marked pods first: those
named in podsToDelete or labelled for deletion. The "budget" is the number of ready pods that maxUnavailable
lets it delete in that reconcile. The simulation ends when a reconcile changes nothing.

Existing pods keep the health that they have now. A pod that the controller creates is not ready at first.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from reconciler.controllers.cloneset.ranking import Ranker, Ranking
from reconciler.controllers.forecast import Member, is_hooked
from reconciler.controllers.limits import Limits
from reconciler.model.pod import SPECIFIED_DELETE_LABEL
from reconciler.model.workload import Workload

# Deleting a pod that is ready but not yet available frees the budget that it used, so the controller can
# delete such pods one in each round. After this many rounds, the simulation deletes the rest at once.
_MOST_ROUNDS = 12

OLD, NEW = False, True


@dataclass(frozen=True)
class Demand:
    """What one reconcile sets out to do: how many pods to create or remove."""

    surge: int
    # If positive, the number of pods to create. If negative, the number to remove besides the marked pods.
    change: int
    old_change: int
    unavailable: int
    # How many ready pods maxUnavailable allows to be deleted.
    budget: int


class Controller:
    def __init__(
        self,
        workload: Workload,
        limits: Limits,
        members: list[Member],
        ranker: Ranker,
        named: Collection[str],
    ) -> None:
        self.workload, self.limits, self._ranker = workload, limits, ranker
        self.members, self.live = members, list(members)
        names = {*workload.pods_to_delete, *named}
        self.marked = {
            m for m in members if m.name in names or SPECIFIED_DELETE_LABEL in m.pod.metadata.labels
        }
        self.preparing = {member for member in members if member.pod.preparing_delete}
        # How many pods the controller has created, on the OLD and the NEW revision.
        self.made: Counter[bool] = Counter()
        # The pods that the last round wanted to remove and could not.
        self.wanted: list[Member] = []
        self._toss_ups: list[set[Member]] = []
        self._waits_over = False
        self._rounds = 0

    def run(self) -> None:
        self._revive()
        self._settle()
        for member in self._undecided():
            member.uncertain = True
        demand = self.demand()
        unfinished = demand.change + len(self.preparing) < 0 or self.marked - self.preparing
        if unfinished and (self.preparing or self.made):
            # The controller is only waiting. Go on as it will once the hooks are cleared and new pods are up.
            self._waits_over = True
            self.live = [member for member in self.live if member not in self.preparing]
            self.marked -= self.preparing
            self.preparing = set()
            self._settle()
            for member in self._undecided():
                member.uncertain_later = True

    def demand(self) -> Demand:
        limits = self.limits
        counted = Counter(member.updated for member in self.live) + self.made
        preparing = Counter(member.updated for member in self.preparing)
        marked = Counter(member.updated for member in self.marked - self.preparing)
        active = counted - preparing
        going = self.marked | self.preparing
        unavailable = len(self.preparing) + sum(not m.available and m not in going for m in self.live)
        unavailable += 0 if self._waits_over else self.made.total()

        to_update = min(active[OLD] - limits.partition, limits.replicas - limits.partition - active[NEW])
        to_replace = min(max(unavailable + marked.total() - limits.unavailable, 0), marked.total())
        surge = min(limits.surge, max(to_update, to_replace))
        old_surge = min(surge, max(to_replace - marked[NEW], 0)) if to_replace >= to_update else 0

        present = active if self.workload.excludes_preparing_delete else counted
        change = limits.replicas + surge - present.total()
        old_change = limits.partition + old_surge - present[OLD]
        if change <= 0:
            change, old_change = min(change + marked.total(), 0), old_change + marked[OLD]
        budget = max(limits.unavailable + counted.total() - limits.replicas - unavailable, 0)
        return Demand(surge, change, old_change, unavailable, budget)

    def _revive(self) -> None:
        """Take pods back out of their preDelete hook if the set needs them again, as Kruise does."""
        hooks = (self.workload.lifecycle.pre_delete, self.workload.lifecycle.in_place_update)
        if any(hook and hook.mark_pod_not_ready for hook in hooks):
            return
        lacking = self.limits.replicas - len(self.live) + len(self.marked | self.preparing)
        candidates = [m for m in self.live if m in self.preparing and m not in self.marked]
        for member in candidates[: max(lacking, 0)]:
            self.preparing.remove(member)
            member.ready = member.available = member.pod.ready
            member.reason = "The set needs it again, so it leaves its preDelete hook."
        if 0 < lacking < len(candidates):
            self._toss_ups.append(set(candidates))

    def _settle(self) -> None:
        for member in self.preparing:
            member.reason = "The controller has already chosen to delete it."
        self._delete(list(self.preparing))
        while self._reconcile():
            self._rounds += 1

    def _reconcile(self) -> bool:
        demand = self.demand()
        self.wanted = []
        if demand.change > 0:
            # A surge that replaces no marked pod belongs to the rollout, which `rollout.py` simulates.
            count = demand.change - (0 if self.marked - self.preparing else demand.surge)
            if count > 0:
                old = min(max(demand.old_change, 0), count)
                self.made += Counter({OLD: old, NEW: count - old})
                return True
        if marked := [m for m in self.live if m in self.marked and m not in self.preparing]:
            for member in marked:
                member.reason = member.reason or "It is already marked for deletion."
            return self._delete_within(demand.budget, [(marked, None)])
        if demand.change >= 0 or self.preparing:
            return False
        old = min(max(-demand.old_change, 0), -demand.change)
        choices = [self._choose(OLD, old), self._choose(NEW, -demand.change - old)]
        return self._delete_within(demand.budget, choices)

    def _choose(self, updated: bool, count: int) -> tuple[list[Member], Ranking | None]:
        group = [member for member in self.live if member.updated == updated]
        if not count:
            return [], None
        if count >= len(group):
            for member in group:
                member.reason = self._why_all_go(updated)
            # Kruise does not sort these pods, so assume the worst order. Deleting an available pod frees no
            # budget. Putting those first shows whether any order leaves the merely ready pods undeleted.
            return sorted(group, key=lambda member: not member.available), None
        ranking = self._ranker.rank(group)
        ranking.explain(count)
        return ranking.order[:count], ranking

    def _why_all_go(self, updated: bool) -> str:
        if not self.limits.replicas:
            return "The set goes to zero."
        if updated:
            return "The partition reserves the remaining replicas for pods on the old revision."
        return "Pods on the old revision are removed first."

    def _delete_within(self, budget: int, choices: list[tuple[list[Member], Ranking | None]]) -> bool:
        going: list[Member] = []
        for chosen, ranking in choices:
            hurried = budget > 0 and self._rounds >= _MOST_ROUNDS
            costly = [
                m for m in chosen if m.ready and not (hurried and (m in self.marked or not m.available))
            ]
            self.wanted += costly[budget:]
            spared = set(costly[budget:])
            taken = [member for member in chosen if member not in spared]
            if ranking:
                self._toss_ups.append(ranking.toss_ups(len(taken)))
                if hurried:
                    self._toss_ups.append({m for m in ranking.order if m.ready and not m.available})
            elif 0 < budget < len(costly):
                # Kruise does not sort pods that all have to go, so the budget may run out at any of them.
                self._toss_ups.append(set(costly))
            going += taken
            budget = max(budget - len(costly), 0)
        self._delete(going)
        return bool(going)

    def _delete(self, going: list[Member]) -> None:
        for member in going:
            if self._waits_over:
                member.decide("later", f"{member.reason} It goes once the pods ahead of it are dealt with.")
            elif is_hooked(self.workload, member.pod):
                member.decide("held", f"{member.reason} It waits on its preDelete hook.")
            else:
                member.fate = "removed"
        gone = {member for member in going if member.fate != "held"}
        self.live = [member for member in self.live if member not in gone]
        self.marked -= gone
        self.preparing = self.preparing.union(going) - gone

    def _undecided(self) -> set[Member]:
        """Return the pods whose fate a tie decides.

        A tie matters only if some of its pods go and others stay.
        """
        toss_ups, self._toss_ups = self._toss_ups, []
        return {m for group in toss_ups if len({each.fate == "kept" for each in group}) > 1 for m in group}
