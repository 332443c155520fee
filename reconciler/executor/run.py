"""Applies a plan: checks it against the cluster, runs its steps in order, and stops safely."""

import contextlib
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any

from reconciler.executor.client import Client
from reconciler.executor.context import Context
from reconciler.executor.event import event_for
from reconciler.executor.handler import Handler
from reconciler.executor.handlers import HANDLERS
from reconciler.executor.leftovers import abandon, note_leftovers
from reconciler.executor.outcome import describe_unseen, look_for_effects
from reconciler.executor.progress import Action, Ending, Entry, Journal, Progress, StepProgress
from reconciler.executor.replan import check_plan, check_step, read_for
from reconciler.executor.retaining import FEWEST_TOGETHER, retain_together
from reconciler.executor.signals import Blocked, Changed, Outdated, Waiting
from reconciler.model.deleted_volumes import NOTHING_UNLISTED, Unlisted
from reconciler.model.policy import Policy
from reconciler.planner.plan import Plan
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError
from reconciler.sources.known_lists import KnownLists
from reconciler.steps import RetainVolume

__all__ = ["abandon", "advance", "read_for"]

# How long the cluster may fail to answer, during the check or the rollbacks, before the plan gives up.
PATIENCE = timedelta(minutes=10)
# A long plan hands its worker back this often, so that other plans get their turn.
TIME_SLICE = timedelta(seconds=20)
# How long to wait for controllers after the last step. Healthy ones take about a second, and the plan does
# not keep its locks for slower ones.
EFFECTS_AWAITED_FOR = timedelta(seconds=5)
CONFLICTS_IN_A_ROW = 5
LONGEST_WAIT_SECONDS = 10


def advance(
    connection: Connection,
    plan: Plan,
    policy: Policy,
    progress: Progress,
    journal: Journal,
    clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    unlisted: Unlisted = NOTHING_UNLISTED,
    lists: KnownLists | None = None,
) -> Progress:
    """Run the plan until it ends or must wait, and return its progress.

    This never sleeps: call it again after `wait_seconds`. Passing the same `lists` to each call avoids
    listing a large namespace again.
    """
    if progress.state == "applying":
        lists = lists or KnownLists()
        context = Context(connection, plan, journal.plan_id, policy, progress, clock, unlisted, lists)
        _Run(context, journal).go()
    return progress


def _put_back_now(handler: Handler[Any]) -> str | None:
    """Roll a step back, retrying at once after a conflict.

    A CloneSet's status changes constantly during a rollout, and any delay in pausing it may cost PVCs.
    """
    # Nothing may stop a rollback, but one that gives a PV its Delete policy back needs recent guards too.
    with handler.client.on_fresh_guards(lambda: None, irreversible=False):
        for _ in range(CONFLICTS_IN_A_ROW - 1):
            with contextlib.suppress(Changed):
                return handler.put_back()
        return handler.put_back()


class _Cancelled(Exception):
    pass


class _Run:
    def __init__(self, context: Context, journal: Journal) -> None:
        self.context = context
        self.plan = context.plan
        self.progress = context.progress
        self.journal = journal
        self.slice_ends = context.clock() + TIME_SLICE
        # The steps whose records may have changed since the last save. A plan may have thousands of others.
        self.handled: set[int] = set()

    def go(self) -> None:
        try:
            if self.progress.ending is None:
                self._apply()
            elif any(record.state == "running" for record in self.progress.steps):
                # The caller has set the plan's ending while a step was still running.
                self._end(self.progress.ending, self.progress.message)
            self._finish()
        except Waiting:
            self.journal.save(self.progress)

    def _apply(self) -> None:
        try:
            # Check again after a crash or a wait too, so that the first write always follows a fresh check.
            if not self._wrote:
                self._check()
            self._retain_together()
            for index, record in enumerate(self.progress.steps):
                if record.state != "done":
                    self._take(index)
        except _Cancelled as stop:
            self._end("cancelled", str(stop))
        except (Blocked, ClusterError) as error:
            stale = isinstance(error, Outdated) or (isinstance(error, Blocked) and not self._wrote)
            overtaken = isinstance(error, Blocked) and (not self._wrote or self.context.only_retained)
            advice = self.plan.if_overtaken if overtaken else ""
            self._end("stale" if stale else "failed", f"{error} {advice}".strip())
        else:
            self._await_effects()
            self._end("succeeded", describe_unseen(self.context.plan, self.progress.unseen))

    def _retain_together(self) -> None:
        """Run the plan's Retain steps in bulk if there are many.

        They come first, and depend on no other step.
        """
        retains = takewhile(lambda step: isinstance(step, RetainVolume), self.plan.steps)
        due = [index for index, _ in enumerate(retains) if self.progress.steps[index].state != "done"]
        if len(due) < FEWEST_TOGETHER:
            return
        self._stop_if_asked()
        by_namespace: dict[str, dict[int, Any]] = {}
        for index in due:
            handler = self._handler(index)
            by_namespace.setdefault(handler.step.claim.namespace, {})[index] = handler

        def save(entry: Entry, changed: Collection[int]) -> None:
            self.journal.save(self.progress, entry, self.handled | set(changed))
            self.handled = set()

        for handlers in by_namespace.values():
            if len(handlers) >= FEWEST_TOGETHER:
                retain_together(handlers, save, self.context.clock)
        # A guard may have noted something in a record whose write was then not sent.
        self.handled = set(due)

    def _await_effects(self) -> None:
        progress, now = self.progress, self.context.clock()
        progress.unseen = look_for_effects(self.context)
        progress.looking_since = progress.looking_since or now
        if progress.unseen and self._wrote and now - progress.looking_since < EFFECTS_AWAITED_FOR:
            self._wait("All steps are done. Waiting for the cluster to show their effects.", 0.5)

    def _check(self) -> None:
        self._stop_if_asked()
        try:
            snapshot = check_plan(self.context)
        except ClusterError as error:
            self._bear_with(error)
            raise
        self.progress.trouble_since = None
        first_time = not self.progress.steps
        if first_time:
            self.progress.steps = [StepProgress() for _ in self.plan.steps]
        for index in range(len(self.plan.steps)):
            self._handler(index).prepare(snapshot)
        if first_time:
            self._log("checked", "A live read gives the same plan as the one approved.")
        self.slice_ends = self.context.clock() + TIME_SLICE

    def _take(self, index: int) -> None:
        handler, now = self._handler(index), self.context.clock()
        record = handler.record
        if record.state == "pending":
            if now > self.slice_ends and self._wrote:
                self._wait("", 0)
            record.state, record.started_at, record.moved_at = "running", now, now
        try:
            record.note = self._see_through(index, handler)
        except (Waiting, Changed, ClusterError) as setback:
            if isinstance(setback, ClusterError) and not setback.passing:
                raise
            self._hold(index, handler, setback)
        record.state, record.finished_at, record.moved_at = "done", self.context.clock(), None
        self._log("step-ended", f"{handler.step.describe()} {record.note}", index)

    def _see_through(self, index: int, handler: Handler[Any]) -> str:
        def stop_if_asked() -> None:
            if self._may_stop(index, handler):
                self._stop_if_asked()

        conflicts = 0
        while (note := handler.observe()) is None:
            stop_if_asked()
            if handler.rechecks and not handler.record.accepted:
                check_step(self.context, handler.step)
                # The check takes seconds on a large cluster, and the write cannot be undone, so ask again.
                stop_if_asked()
            try:
                with handler.client.on_fresh_guards(stop_if_asked, irreversible=handler.rechecks):
                    handler.act()
            except Changed:
                conflicts += 1
                if conflicts == CONFLICTS_IN_A_ROW:
                    raise
            if self.context.clock() > self.slice_ends + TIME_SLICE and handler.record.accepted:
                raise Waiting(handler.record.note)
        return note

    def _may_stop(self, index: int, handler: Handler[Any]) -> bool:
        if handler.interruptible:
            return True
        first = index
        while self.plan.steps[first].joined:
            first -= 1
        follows_a_write = any(record.wrote for record in self.progress.steps[first:index])
        return not handler.record.accepted and not follows_a_write

    def _hold(self, index: int, handler: Handler[Any], setback: Exception) -> None:
        """Wait for a step, unless it is past its deadline or the plan is to stop."""
        record, now = handler.record, self.context.clock()
        # Do not stop after a write whose reply was lost. It may be taking effect, and only the step can tell.
        if self._may_stop(index, handler) and (handler.interruptible or not record.wrote):
            self._stop_if_asked()
        if isinstance(setback, Waiting) and str(setback) != record.note:
            record.note, record.moved_at = str(setback), now
        idle = (now - (record.moved_at or now)).total_seconds()
        if idle > handler.deadline_seconds:
            raise Blocked(f"No progress for {handler.deadline_seconds // 60} minutes. {setback}")
        self._wait(str(setback), min(max(idle / 10, 0.5), LONGEST_WAIT_SECONDS))

    def _end(self, ending: Ending, message: str) -> None:
        self.progress.ending, self.progress.message, self.progress.trouble_since = ending, message, None
        for record in self.progress.steps:
            if record.state == "running":
                record.state = "stopped" if ending == "cancelled" else "failed"
                record.note, record.finished_at = message, self.context.clock()
        self.journal.save(self.progress)

    def _finish(self) -> None:
        progress, ending = self.progress, self.progress.ending
        assert ending is not None
        if self._wrote:
            if ending != "succeeded":
                self._put_back()
            handlers = [self._handler(index) for index in range(len(progress.steps))]
            note_leftovers(self.context, handlers)
            # Failing to create the Event does not change the plan's result. The audit log records the answer.
            with contextlib.suppress(Changed, ClusterError):
                client = Client(self.context.connection, StepProgress(), self._save)
                client.announce(event_for(self.context, ending))
        elif ending != "succeeded":
            progress.left = ["Nothing was written."]
        progress.state, progress.wait_seconds = ending, 0
        self._log("ended", " ".join([f"Result: {ending}.", progress.message, *progress.left]).strip())

    def _put_back(self) -> None:
        for index in reversed(range(len(self.plan.steps))):
            handler = self._handler(index)
            if handler.record.state in ("pending", "put-back") or handler.record.stands:
                continue
            try:
                undone = _put_back_now(handler)
            except (Changed, ClusterError) as error:
                self._bear_with(error)
                undone = None
                self.progress.left.append(f"Could not roll back: {handler.step.describe()} {error}")
            if undone:
                handler.record.state, handler.record.note = "put-back", undone
                self._log("put-back", undone, index)
            else:
                handler.record.stands = True

    def _bear_with(self, error: Exception) -> None:
        """Raise Waiting for a temporary failure.

        Return if the failure is permanent, or has lasted too long.
        """
        now = self.context.clock()
        since = self.progress.trouble_since = self.progress.trouble_since or now
        if (isinstance(error, Changed) or getattr(error, "passing", False)) and now - since < PATIENCE:
            message = self.progress.message if self.progress.ending else str(error)
            self._wait(message, min(max((now - since).total_seconds() / 4, 0.5), LONGEST_WAIT_SECONDS))

    def _wait(self, message: str, seconds: float) -> None:
        self.progress.message, self.progress.wait_seconds = message, seconds
        raise Waiting

    def _stop_if_asked(self) -> None:
        if stop := self.journal.stop_requested():
            raise (Outdated if stop.stale else _Cancelled)(stop.reason)

    @property
    def _wrote(self) -> bool:
        return any(record.wrote for record in self.progress.steps)

    def _handler(self, index: int) -> Handler[Any]:
        step, record = self.plan.steps[index], self.progress.steps[index]
        self.handled.add(index)
        client = Client(self.context.connection, record, lambda entry: self._save(entry, index))
        return HANDLERS[type(step)](step, record, client, self.context)

    def _log(self, action: Action, summary: str, index: int | None = None) -> None:
        target = self.plan.request.target if index is None else self.plan.steps[index].target
        self._save(Entry(action, summary, target), index)

    def _save(self, entry: Entry | None, index: int | None = None) -> None:
        if index is None:
            self.journal.save(self.progress, entry)
        else:
            self.journal.save(self.progress, entry, self.handled | {index})
            # This step's handler may go on changing its record.
            self.handled = {index}
