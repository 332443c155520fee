"""Runs many seeds side by side on a control plane of their own, and gives the cluster's verdict on each."""

import contextlib
import time
from dataclasses import dataclass, field

from reconciler.executor.run import advance
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Tidy
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.live import read_snapshot
from reconciler.sources.permissions import role_rules
from tests.lab.objects import name_of, phase_of
from tests.random_plans.offers import Offers, kind_of
from tests.random_plans.owners import CUSTOM_KINDS, DEFINITIONS
from tests.random_plans.settling import STEADY_CONTROLLERS, collect_fenced_pods, settle
from tests.random_plans.sites import Site
from tests.random_plans.staging import stage
from tests.reconciler.executor.harness import EAGER, Clock, Crash, MemoryJournal, propose, ref_of

TURN_SECONDS = 0.4


@dataclass
class Verdict:
    seed: int
    story: list[str]
    # The kind of each plan, and how it ended.
    plans: list[tuple[str, str]] = field(default_factory=list)
    # These three name the PVCs that were bound when a plan was approved, and went.
    quarantined: list[str] = field(default_factory=list)
    given_up: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)

    def __str__(self):
        return "\n    ".join([f"Seed {self.seed} lost the data of {', '.join(self.lost)}:", *self.story])


class Trial:
    """One seed. To disturb its plans, with outside changes or a killed worker, override `journal_for`."""

    policy = EAGER

    def __init__(self, site, connect):
        self.site = site
        self.verdict = Verdict(site.seed, site.story)
        self.connection = connect(site.unread)
        self._volumes = []
        self._named = set()
        self._to_tidy = None

    def journal_for(self, plan):
        """Its hooks run around every write, and may change the cluster or raise Crash."""
        return MemoryJournal()

    def act(self, offers, volumes):
        """Apply a random plan. Each yield is a wait, in which other trials take their turn."""
        self._volumes, self._named = volumes, set()
        plan = offers.choose(self.site.namespace, self.site.random)
        if plan is None:
            return
        tidy = self.site.pick(never=3, at_once=1, later=1)
        yield from self._apply(plan)
        self._to_tidy = None if tidy == "never" else plan.request.target
        if tidy == "at_once":
            yield from self.tidy()

    def tidy(self):
        target, self._to_tidy = self._to_tidy, None
        if target:
            with contextlib.suppress(Refusal):
                yield from self._apply(
                    propose(self.connection, Tidy(target, tuple(map(ref_of, self._volumes))), self.policy)
                )

    def judge(self, volumes_now, destroyed):
        for volume in self._volumes:
            name, claim = name_of(volume), volume["spec"]["claimRef"]["name"]
            if name in destroyed or name not in volumes_now:
                (self.verdict.given_up if name in self._named else self.verdict.lost).append(claim)
            elif (phase_of(volume), phase_of(volumes_now[name])) == ("Bound", "Released"):
                self.verdict.quarantined.append(claim)

    def _apply(self, plan):
        self._named |= {ref.name for ref in plan.objects(Change.DATA_DESTROYED)}
        journal, clock, idle_turns = self.journal_for(plan), Clock(), 0
        while (progress := journal.progress).state == "applying":
            waited_for = progress.message
            with contextlib.suppress(Crash):
                advance(self.connection, plan, self.policy, progress, journal, clock)
            if journal.progress.state == "applying":
                # Time flies while nothing moves, so that a plan which cannot finish gives up in seconds.
                idle_turns = idle_turns + 1 if progress.message == waited_for else 0
                clock.skip(5 * 1.6**idle_turns)
                yield
        self.verdict.plans.append((kind_of(plan.request), progress.state))
        self.site.story.append(
            f"PLAN {kind_of(plan.request)}: {plan.summary} [{progress.state}] {progress.message}"
        )


def run_trials(start_cluster, seeds, *, rounds=1, trial_type=Trial):
    """Each round gives each namespace one plan, and perhaps a Tidy."""
    with (
        start_cluster(controllers=STEADY_CONTROLLERS, nodes=0, more_crds=DEFINITIONS) as lab,
        contextlib.ExitStack() as stack,
    ):
        lab.resources |= {kind: (*names, True) for kind, names in CUSTOM_KINDS.items()}
        connections = {}

        def connect(unread):
            if unread not in connections:
                user = lab.user(_role_without(unread))
                connections[unread] = stack.enter_context(from_file(user.kubeconfig, None))
            return connections[unread]

        trials = [trial_type(Site(lab, seed), connect) for seed in seeds]
        stage(lab, [trial.site for trial in trials])
        for _ in range(rounds):
            _play_round(lab, trials)
        return [trial.verdict for trial in trials]


def _play_round(lab, trials):
    volumes = lab.list("PersistentVolume")
    offers = {each: Offers(read_snapshot(each, EAGER), Clock()()) for each in {t.connection for t in trials}}

    def volumes_of(trial):
        return [each for each in volumes if each["spec"]["claimRef"]["namespace"] == trial.site.namespace]

    _take_turns(lab, [trial.act(offers[trial.connection], volumes_of(trial)) for trial in trials])
    settle(lab)
    _take_turns(lab, [trial.tidy() for trial in trials])
    settle(lab)
    volumes_now = {name_of(each): each for each in lab.list("PersistentVolume")}
    for trial in trials:
        trial.judge(volumes_now, lab.destroyed_volumes)


def _take_turns(lab, running):
    ended = object()
    while running := [each for each in running if next(each, ended) is not ended]:
        collect_fenced_pods(lab)
        time.sleep(TURN_SECONDS)


def _role_without(resource):
    rules = [
        rule | {"resources": [each for each in rule["resources"] if each != resource]}
        for rule in role_rules(EAGER, writes=True)
    ]
    return [rule for rule in rules if rule["resources"]]
