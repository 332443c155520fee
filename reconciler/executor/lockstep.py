"""Runs several plans side by side, so that one request or one transaction can serve them all.

Each plan runs on a thread of its own, through the same steps and guards as when it is alone. Where it calls
`shared`, it waits for the others, and the calls that ask for the same thing are answered at once:

    plan 1   read the cluster ┐           ┌ get its PV, dry run, save ┐                  ┌ write
    plan 2   read the cluster ┼ one read ─┼ get its PV, dry run, save ┼ one transaction ─┼ write
    plan 3   read the cluster ┘           └ ends stale                ┘                  └

Nothing is cached. A shared read begins after the last of its plans has asked, so each gets facts that are at
least as new as a read of its own would have given. A plan's own requests never queue behind another's, as its
guards would grow old meanwhile.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

A = TypeVar("A")
R = TypeVar("R")

# The longest that a call waits for slower plans. Saves wait least, because a save comes between each guard
# and its write.
SAVE_WAITS_SECONDS = 0.25
READ_WAITS_SECONDS = 5.0
# A read waits that long only while other plans keep making calls. After this much silence it goes ahead
# without a plan that hangs, for example in a webhook.
SILENCE_SECONDS = 1.0


@dataclass
class _Call:
    key: Hashable
    serve: Callable[[list[Any]], Sequence[Any]]
    item: Any
    uses_journal: bool
    deadline: float
    answer: Future[Any] = field(default_factory=Future)


class _Member(threading.local):
    # Set only on the threads of `run_together`. A None in the queue means that a job has ended.
    calls: SimpleQueue[_Call | None] | None = None


_member = _Member()


def shared(
    key: Hashable, serve: Callable[[list[A]], Sequence[R | Exception]], item: A, *, uses_journal: bool = False
) -> R:
    """Return the answer of `serve` for this item. One call of `serve` answers all plans with the same key.

    `serve` returns one answer for each item, in order. An answer that is an exception is raised in that plan
    alone. If `serve` itself raises, so does each of those plans' calls. With `uses_journal` it runs on the
    thread that called `run_together`, which has the database connection.
    """
    if _member.calls is None:
        answer = serve([item])[0]
    else:
        patience = SAVE_WAITS_SECONDS if uses_journal else READ_WAITS_SECONDS
        call = _Call(key, serve, item, uses_journal, time.monotonic() + patience)
        _member.calls.put(call)
        answer = call.answer.result()
    if isinstance(answer, Exception):
        raise answer
    return answer


def separately(work: Callable[[A], R], items: Sequence[A]) -> list[R | Exception]:
    """Return, as the answers of a `serve`, what `work` returns or raises for each item."""
    answers: list[R | Exception] = []
    for item in items:
        try:
            answers.append(work(item))
        except Exception as error:
            answers.append(error)
    return answers


def once(key: Hashable, read: Callable[[], R]) -> R:
    """Return the result of `read`, which is called once for all the plans that ask with this key."""

    def serve(askers: list[None]) -> list[R]:
        return [read()] * len(askers)

    return shared(key, serve, None)


def run_together(jobs: Sequence[Callable[[], R]]) -> list[Future[R]]:
    """Run the jobs to their ends, and return the outcome of each. They must all use one cluster."""
    outcomes = [Future[R]() for _ in jobs]
    if len(jobs) == 1:
        _settle(outcomes, lambda: [jobs[0]()])
        return outcomes
    calls = SimpleQueue[_Call | None]()

    def run(job: Callable[[], R], outcome: Future[R]) -> None:
        _member.calls = calls
        _settle([outcome], lambda: [job()])
        calls.put(None)

    started = 0
    try:
        for job, outcome in zip(jobs, outcomes, strict=True):
            threading.Thread(target=run, args=(job, outcome), name="plan", daemon=True).start()
            started += 1
    finally:
        _answer_calls(calls, started)
    return outcomes


def _answer_calls(calls: SimpleQueue[_Call | None], running: int) -> None:
    """Answer the jobs' calls until every job has ended. `running` counts the jobs that await no answer."""
    waiting: list[_Call] = []
    try:
        while running or waiting:
            with contextlib.suppress(Empty):
                while running:
                    left = min((each.deadline - time.monotonic() for each in waiting), default=None)
                    call = calls.get(timeout=None if left is None else min(max(left, 0), SILENCE_SECONDS))
                    running -= 1
                    waiting += [call] if call else []
            # Answer saves before any read, so that their plans catch up with those waiting for a read.
            due = [each for each in waiting if each.uses_journal] or waiting
            for key in dict.fromkeys(each.key for each in due):
                group = [each for each in due if each.key == key]
                if group[0].uses_journal:
                    _answer(group)
                else:
                    # On a thread, so that a slow read keeps no plan waiting between its guard and its write.
                    threading.Thread(target=_answer, args=(group,), name="shared-read", daemon=True).start()
                running += len(group)
                waiting = [each for each in waiting if each.key != key]
    except BaseException as error:
        # As when no thread can be started. A job that got no answer would wait for ever.
        for each in waiting:
            if not each.answer.done():
                each.answer.set_exception(error)
        for _ in range(running + len(waiting)):
            while call := calls.get():
                call.answer.set_exception(error)
        raise


def _answer(group: list[_Call]) -> None:
    _settle([each.answer for each in group], lambda: group[0].serve([each.item for each in group]))


def _settle(futures: Sequence[Future[R]], work: Callable[[], Sequence[R]]) -> None:
    try:
        results = list(zip(futures, work(), strict=True))
    except BaseException as error:
        for future in futures:
            future.set_exception(error)
    else:
        for future, result in results:
            future.set_result(result)
