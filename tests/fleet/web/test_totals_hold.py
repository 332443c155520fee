"""After any run of plans, restores and purges, each total on the first page equals the rows behind it.

The test keeps its own account of the cluster, and plays the executor and the controllers from that.
"""

import html
import random
import re

import pytest

from fleet.models import QuarantinedVolume
from fleet.services.approvals import decisions, snoozes
from fleet.services.plans import proposals, restores
from fleet.services.reports.finding_totals import Share
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import csv_rows

PRICE = 0.5
TEAMS = ("search", "payments")
MOVES = {
    "unused": ("quarantine", "quarantine", "quarantine", "delete", "hide", "propose", "use", "fail"),
    "quarantined": ("restore", "purge"),
    "used": ("leave", "lose"),
}


class World:
    def __init__(self, stage, admin, seed):
        self.stage, self.admin, self.random = stage, admin, random.Random(seed)
        self.sizes = {f"pvc-{n}": self.random.randint(1, 500) for n in range(6)}
        self.priced = {name for name in self.sizes if self.random.random() < 0.6}
        self.owners = {name: self.random.choice(TEAMS) for name in self.sizes}
        self.states = dict.fromkeys(self.sizes, "unused") | {"pvc-0": "used"}
        self.blocked = 0
        self.show()

    def show(self):
        manifests = [b.node("dead", ready=False)]
        for name, state in self.states.items():
            storage = {"storageClassName": "fast" if name in self.priced else "slow"}
            labels = {"team": self.owners[name]}
            claim, _, run = b.left_by_a_run(name, size=f"{self.sizes[name]}Gi", labels=labels, **storage)
            if state == "quarantined":
                manifests.append(b.retained(claim, **storage))
            elif state in MOVES:
                manifests += [claim, b.volume(claim, **storage), run]
            if state == "used":
                manifests.append(b.pod(f"uses-{name}", claims=[name]))
        db = b.stateful_set(replicas=self.blocked, templates=())
        manifests += [
            db,
            *(b.pod(f"db-{n}", node="dead", deleted=b.DAY, owner=db) for n in range(self.blocked)),
        ]
        groups = (b.pod_group(name=f"group-{n}") for n in range(self.random.randint(0, 2)))
        self.stage.holds(manifests, list(groups))

    def move(self):
        stage, admin = self.stage, self.admin
        name = self.random.choice([name for name, state in self.states.items() if state in MOVES])
        move = self.random.choice(MOVES[self.states[name]])
        if self.states[name] == "unused":
            snoozes.reopen(admin, stage.finding(name, "orphan-claim"))
        stage.executor = staging.fail if move == "fail" else staging.succeed
        if move in ("quarantine", "delete", "fail"):
            self.carry_out(stage.propose(admin, name, "quarantine" if move == "quarantine" else "delete"))
        elif move in ("restore", "purge"):
            propose = restores.propose_restore if move == "restore" else proposals.propose_purge
            self.carry_out(propose(admin, QuarantinedVolume.objects.get(claim_name=name)))
        elif move == "hide":
            snoozes.dismiss(admin, stage.finding(name), "Ours.")
        elif move == "propose":
            proposals.propose_fix(admin, stage.finding(name), "quarantine", queued=self.random.random() < 0.7)
        after = {
            "quarantine": "quarantined",
            "delete": "gone",
            "purge": "gone",
            "use": "used",
            "lose": "lost",
        }
        self.states[name] = after.get(move, "unused")
        self.blocked = self.random.randint(0, 3)
        self.show()

    def carry_out(self, plan):
        ended = self.stage.run(decisions.approve(self.admin, plan, plan.digest, plan.confirmation))
        assert ended.wrote, ended.message

    def gib(self, state, among=None):
        return sum(
            self.sizes[name]
            for name in (self.sizes if among is None else among)
            if self.states[name] == state
        )


def behind(client, link):
    return csv_rows(client.get(f"{html.unescape(link)}&export=csv"))


def total(rows, column):
    return sum(int(row[column]) for row in rows)


@pytest.mark.parametrize("seed", range(4))
def test_each_total_equals_the_rows_behind_it(stage, admin, signed_in, seed):
    stage.set_policy(storage_prices={"fast": PRICE}, max_bytes_per_hour=2**50, breaker_claims=1000)
    world, client = World(stage, admin, seed), signed_in(admin)
    for _ in range(10):
        if MOVES.keys().isdisjoint(world.states.values()):
            break
        world.move()
        page = client.get("/")
        shown, reclaimed = page.context, page.context["reclaimed"]
        blocking, waiting, _, _, leftover, quota = re.findall(
            r'class="card stat[^"]*" href="([^"]+)"', page.text
        )

        assert shown["totals"].findings == len(behind(client, "/findings/?"))
        assert (
            shown["totals"].blocked_replicas
            == total(behind(client, blocking), "blocked_replicas")
            == world.blocked
        )
        assert shown["waiting_count"] == len(behind(client, waiting))
        assert shown["totals"].storage.bytes == total(behind(client, leftover), "bytes")
        assert shown["totals"].storage.bytes == sum(each.bytes for _, each in shown["totals"].storage_classes)
        for figure, column in (("cpu", "cpu_millis"), ("memory", "memory_bytes"), ("gpu", "gpus")):
            assert shown["quota"][figure] == total(behind(client, quota), column)
        hidden = behind(client, "/findings/?status=dismissed")
        assert sum(each["count"] for each in shown["hidden"]) == len(hidden)
        assert shown["totals"].storage.bytes + total(hidden, "bytes") == world.gib("unused") * b.GIB

        kept, done = behind(client, "/quarantine/?"), behind(client, "/plans/?state=succeeded")
        assert reclaimed.in_quarantine.bytes == total(kept, "bytes") == world.gib("quarantined") * b.GIB
        assert reclaimed.freed.bytes == total(done, "freed_bytes") == world.gib("gone") * b.GIB
        assert reclaimed.freed.monthly_cost == world.gib("gone", world.priced) * PRICE
        assert (reclaimed.plans, reclaimed.unblocked_replicas) == (len(done), 0)
        lost = behind(client, "/losses/?")
        assert shown["lost_bytes"] == total(lost, "bytes") == world.gib("lost") * b.GIB

        shares = dict(shown["owners"])
        for team in TEAMS:
            share, mine = shares.get(team, Share()), f"&owner={team}"
            theirs = behind(client, f"/findings/?{mine}")
            assert (share.findings, share.blocked_replicas) == (
                len(theirs),
                total(theirs, "blocked_replicas"),
            )
            assert share.storage.bytes == total(behind(client, leftover + mine), "bytes")
            names = [name for name, owner in world.owners.items() if owner == team]
            assert share.quarantined_bytes == world.gib("quarantined", names) * b.GIB
            assert share.lost_bytes == world.gib("lost", names) * b.GIB
    assert reclaimed.plans >= 3
