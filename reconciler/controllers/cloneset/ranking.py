"""Ranks the pods of one revision in the order in which Kruise removes them, and finds the ties.

Kruise compares pods by these criteria in turn: scheduled, phase, available, ready, deletion cost, crowding,
time ready, restarts and age. Crowding is a rank among the pods on the same node, or in the same topology
domain if the template has spread constraints.

The "cut" is the line between the pods that go and those that stay. If the order is a, b, c and one pod must
go, the cut is after a. If a and b tie, Kruise may remove either, so both are "toss-ups".
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from reconciler.controllers import criteria
from reconciler.controllers.criteria import Criterion, Key
from reconciler.controllers.forecast import Member
from reconciler.model import kinds
from reconciler.model.node import HOSTNAME_LABEL
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

# The position of the crowding rank in a sort key.
_RANK = 5

Ranks = dict[Member, float]


@dataclass
class Ranking:
    """Pods in the order of removal. Tied pods are ordered by name here, but arbitrarily by Kruise."""

    order: list[Member]
    keys: dict[Member, Key]
    criteria: tuple[Criterion, ...]
    # Groups of pods that tied in any of the sorts, and so could have swapped places.
    ties: list[list[Member]]
    # How much those ties could change a crowding rank that is summed over several topology keys.
    slack: float

    def explain(self, count: int) -> None:
        """Set each pod's `reason` to the criterion that separates it from the nearest pod across the cut."""
        if not 0 < count < len(self.order):
            return
        last_out, first_in = self.keys[self.order[count - 1]], self.keys[self.order[count]]
        for member in self.order[:count]:
            member.reason = criteria.deciding(self.criteria, self.keys[member], first_in).goes
        for member in self.order[count:]:
            member.reason = criteria.deciding(self.criteria, self.keys[member], last_out).stays

    def toss_ups(self, count: int) -> set[Member]:
        """Return the pods that might either go or stay, because of ties, if `count` pods are removed."""
        if not self.ties or not 0 < count < len(self.order):
            return set()
        going = set(self.order[:count])
        unsure = {m for tie in self.ties if 0 < len(going.intersection(tie)) < len(tie) for m in tie}
        if self.slack:
            last_out, first_in = self.keys[self.order[count - 1]], self.keys[self.order[count]]
            unsure.update(m for m in self.order if self._near(m, first_in if m in going else last_out))
        ties_of = defaultdict(list)
        for index, tie in enumerate(self.ties):
            for member in tie:
                ties_of[member].append(index)
        waiting, seen = list(unsure), set()
        while waiting:
            for index in ties_of[waiting.pop()]:
                if index not in seen:
                    seen.add(index)
                    waiting += self.ties[index]
                    unsure.update(self.ties[index])
        return unsure

    def _near(self, member: Member, rival: Key) -> bool:
        key = self.keys[member]
        return key[:_RANK] == rival[:_RANK] and abs(key[_RANK] - rival[_RANK]) <= 2 * self.slack


class Ranker:
    def __init__(self, snapshot: Snapshot, workload: Workload, members: Iterable[Member]) -> None:
        self._snapshot = snapshot
        self._topologies = [each.topology_key for each in workload.template.topology_spread_constraints]
        self._blind = bool(self._topologies and snapshot.gaps([kinds.NODE]))
        self._members = tuple(members)

    @cached_property
    def _facts(self) -> dict[Member, tuple[bool, int, bool, int, float, int, float]]:
        """Return each pod's values for every criterion of the sorts within a node or domain, but crowding."""
        return {member: criteria.facts(member.pod) for member in self._members}

    def rank(self, members: list[Member]) -> Ranking:
        ties: list[list[Member]] = []
        ranks, slack = self._by_node(members, ties), 0.0
        if self._topologies:
            ranks, slack = self._by_spread(members, ranks, ties)
        keys: dict[Member, Key] = {}
        for member in members:
            scheduled, phase, ready, cost, since, restarts, age = self._facts[member]
            key = (
                scheduled,
                phase,
                member.available,
                ready,
                cost,
                -ranks.get(member, 0),
                since,
                restarts,
                age,
            )
            # Without the nodes' labels the spread is unknown, so it and all later criteria are left out.
            keys[member] = key[:_RANK] if self._blind and scheduled else key
        deciders = (
            *(criteria.SCHEDULED, criteria.PHASE, criteria.AVAILABLE, criteria.READY, criteria.COST),
            criteria.SPREAD if self._topologies else criteria.CROWDING,
            *(criteria.READY_TIME, criteria.RESTARTS, criteria.AGE),
        )
        return Ranking(_sorted(members, keys.__getitem__, ties), keys, deciders, ties, slack)

    def _local_key(self, ranks: Ranks) -> Callable[[Member], Key]:
        def key(member: Member) -> Key:
            scheduled, phase, ready, cost, since, restarts, age = self._facts[member]
            return scheduled, phase, ready, cost, -ranks.get(member, 0), since, restarts, age

        return key if ranks else self._facts.__getitem__

    def _by_node(self, members: list[Member], ties: list[list[Member]]) -> Ranks:
        """Return each pod's crowding rank on its node. A higher rank is removed sooner.

        Of three pods on a node, the first to remove gets 2 and the next gets 1. The last, like a pod that is
        alone on its node, gets no rank.
        """
        on_node = defaultdict(list)
        for member in members:
            on_node[member.pod.spec.node_name].append(member)
        ranks: Ranks = {}
        for node, group in on_node.items():
            if node and len(group) > 1:
                worse = _sorted(group, self._local_key({}), ties)[:-1]
                ranks.update((member, len(worse) - place) for place, member in enumerate(worse))
        return ranks

    def _by_spread(
        self, members: list[Member], node_ranks: Ranks, ties: list[list[Member]]
    ) -> tuple[Ranks, float]:
        """Return each pod's crowding rank by topology domain, and how much ties could change a rank.

        The pods of a domain are numbered downwards, as on a node. The numbers are weighted by how many
        domains the topology key has, and summed over the keys.
        """
        ranks: Ranks = defaultdict(float)
        nodes = self._snapshot.nodes
        slack = 0.0
        for topology in self._topologies:
            domains = defaultdict(list)
            for member in members:
                node = nodes.get(member.pod.spec.node_name)
                if node and topology in node.metadata.labels:
                    domains[node.metadata.labels[topology]].append(member)
            weight = math.log(len(domains) + 2)
            key = self._local_key({} if topology == HOSTNAME_LABEL else node_ranks)
            for group in domains.values():
                for place, member in enumerate(_sorted(group, key, ties)):
                    ranks[member] += (len(group) - place) * weight
            slack += weight * (max(map(len, ties), default=1) - 1)
        return ranks, slack if len(self._topologies) > 1 else 0.0


def _sorted(members: list[Member], key: Callable[[Member], Key], ties: list[list[Member]]) -> list[Member]:
    order = sorted(members, key=key)
    if len(set(map(key, order))) < len(order):
        runs = (list(run) for _, run in groupby(order, key))
        ties.extend(run for run in runs if len(run) > 1)
    return order
