"""Standing purges among returning workloads, late marks, restores and kills, judged from the cluster.

Each seed runs every story at once, and draws when each begins, how late it shows its interest, which reads
are lists, and at which writes the process dies. `PURGE_SEEDS=7,8` replays some.
"""

import os
import random
from collections import Counter

import pytest

from fleet.models import Plan
from reconciler.sources.connection import Connection
from tests.fleet.purges.stories import UNWANTED, WANTED
from tests.fleet.purges.world import Killed

CHOSEN = [int(seed) for seed in os.environ.get("PURGE_SEEDS", "").split(",") if seed]
SEEDS = CHOSEN or [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 15))]


@pytest.fixture
def kills(monkeypatch):
    """Kills the process just before or after a write, when `kills.chance` says so, up to twice a path."""
    send, counts = Connection.send, Counter()

    def perhaps_die(path):
        if counts[path] < 2 and counts.chance():
            counts[path] += 1
            raise Killed

    def sending(self, method, path, *rest, dry_run):
        if dry_run:
            return send(self, method, path, *rest, dry_run=True)
        perhaps_die(path)
        answer = send(self, method, path, *rest, dry_run=False)
        perhaps_die(path)
        return answer

    counts.chance = lambda: False
    monkeypatch.setattr(Connection, "send", sending)
    return counts


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.real
def test_no_wanted_pv_goes_and_every_unwanted_one_does(world, kills, seed):
    draw = random.Random(seed)
    running, begins, endings = {}, {}, {}
    for index, story in enumerate((*UNWANTED, *WANTED)):
        # Any four seeds in a row give each story every timing.
        wait = (seed + index) % 4
        title = f"{story.__name__} after {wait}"
        running[title], begins[title] = story(world, f"s{index}", wait), draw.choice((0, 2))
        next(running[title])
    world.read()

    turn = 0
    while running:
        for title in [title for title in running if turn >= begins[title]]:
            try:
                next(running[title])
            except StopIteration as end:
                endings[title] = end.value
                del running[title]
        if turn % 2:
            kills.chance = lambda: draw.random() < 0.3
            world.work()
        else:
            kills.chance = lambda: draw.random() < 0.04
            world.read(by_list=draw.random() < 0.5)
        turn += 1
    kills.chance = lambda: False
    for _ in range(2):
        world.read()
        world.work()

    destroyed = world.destroyed()
    went = {title: ending.claim["spec"]["volumeName"] in destroyed for title, ending in endings.items()}
    plans = "\n".join(f"{plan.title}: {plan.state}. {plan.message}" for plan in Plan.objects.order_by("pk"))
    assert went == {title: not ending.wanted for title, ending in endings.items()}, plans
    assert all(world.lab.volume_of(each.claim) for each in endings.values() if each.wanted)
    assert kills, "No write was killed, so this seed shows less than it should."
