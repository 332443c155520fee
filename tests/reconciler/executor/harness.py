"""Runs plans through the real executor, with the journal in memory instead of the database."""

import itertools
import time
from datetime import UTC, datetime, timedelta

import msgspec

from reconciler.executor.progress import Progress, Stop
from reconciler.executor.run import advance, read_for
from reconciler.model.decode import decode_object
from reconciler.model.policy import Policy
from reconciler.planner.make import make_plan
from reconciler.planner.request import FixFinding
from reconciler.sources.known_lists import KnownLists

EAGER = Policy(min_age_seconds=0, stuck_after_seconds=0, confirm_seconds=0)

_plan_ids = itertools.count(1)


class Crash(BaseException):
    """The worker died. It is no Exception, so that nothing in the executor can tidy up after it."""


def point_of(progress, entry):
    done = sum(step.state == "done" for step in progress.steps)
    return done, entry and (entry.action, entry.call and (entry.call.method, entry.call.path))


class Killer:
    """Kills the worker the first time that it reaches each point."""

    def __init__(self):
        self.points = set()

    def __call__(self, progress, entry):
        if (point := point_of(progress, entry)) not in self.points:
            self.points.add(point)
            raise Crash


class MemoryJournal:
    """Keeps only what was saved, and as bytes, as the database does."""

    def __init__(self, before_save=None, after_save=None):
        self.plan_id = str(next(_plan_ids))
        self.entries = []
        self.stop = None
        self.before_save = before_save
        self.after_save = after_save
        self._saved = msgspec.json.encode(Progress())

    @property
    def progress(self):
        return msgspec.json.decode(self._saved, type=Progress)

    def save(self, progress, entry=None, steps=None):
        if self.before_save:
            self.before_save(progress, entry)
        if steps is not None:
            pairs = enumerate(zip(self.progress.steps, progress.steps, strict=True))
            assert {i for i, (old, new) in pairs if _plain(old) != _plain(new)} <= set(steps)
        self._saved = msgspec.json.encode(progress)
        if entry:
            self.entries += entry.all
        if self.after_save:
            self.after_save(progress, entry)

    def stop_requested(self):
        return self.stop

    def cancel(self):
        self.stop = Stop("Cancelled by a test.")


def _plain(record):
    return msgspec.json.decode(msgspec.json.encode(record))


class Clock:
    """The real time, plus whatever a test has skipped."""

    def __init__(self):
        self.skipped = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self.skipped

    def skip(self, seconds):
        self.skipped += timedelta(seconds=seconds)


def ref_of(manifest):
    return decode_object(manifest).ref


def fix(manifest, rule, remedy):
    return FixFinding(ref_of(manifest), rule, remedy)


def propose(connection, request, policy=EAGER, clock=None):
    return make_plan(read_for(connection, policy, request), policy, (clock or Clock())(), request)


def apply(connection, plan, policy=EAGER, *, journal=None, clock=None, until=None, hurry=0, seconds=120):
    """Advance from the saved progress, as successive workers would, until the plan ends or `until(progress)`.

    A Crash raised by a journal's hooks loses all that was not saved. `hurry` skips that many seconds at
    each wait.
    """
    journal, clock = journal or MemoryJournal(), clock or Clock()
    deadline, lists = time.monotonic() + seconds, KnownLists()
    while (progress := journal.progress).state == "applying" and not (until and until(progress)):
        assert time.monotonic() < deadline, progress
        try:
            if advance(connection, plan, policy, progress, journal, clock, lists=lists).wait_seconds:
                time.sleep(0.1)
                clock.skip(hurry)
        except Crash:
            lists = KnownLists()
    return progress
