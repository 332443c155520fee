"""Jobs that share their calls. No cluster is involved."""

import threading
from functools import partial

import pytest

from reconciler.executor import lockstep


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    for name in ("READ_WAITS_SECONDS", "SAVE_WAITS_SECONDS", "SILENCE_SECONDS"):
        monkeypatch.setattr(lockstep, name, 60)


def results(job, count):
    outcomes = lockstep.run_together([partial(job, number) for number in range(count)])
    return [each.exception() or each.result() for each in outcomes]


def test_calls_with_one_key_are_served_once_and_each_gets_its_own_answer():
    served = []

    def double(items):
        served.append(sorted(items))
        return [2 * each for each in items]

    assert results(lambda n: lockstep.shared(n % 2, double, n), 4) == [0, 2, 4, 6]
    assert sorted(served) == [[0, 2], [1, 3]]


def test_a_second_call_never_gets_the_answer_to_the_first():
    reads = iter(range(10))
    assert results(lambda _: [lockstep.once("pods", lambda: next(reads)) for _ in "ab"], 3) == [[0, 1]] * 3


def test_a_job_that_fails_leaves_the_others_to_go_on_and_a_failed_read_fails_each():
    fault = OSError("no answer")

    def read():
        raise fault

    def job(number):
        return lockstep.once("read", read) if number < 2 else lockstep.once("other", lambda: "done")

    assert results(job, 3) == [fault, fault, "done"]


def test_saves_run_on_the_callers_thread():
    def save(items):
        return [threading.current_thread()] * len(items)

    found = results(lambda n: lockstep.shared("save", save, n, uses_journal=True), 2)
    assert found == [threading.current_thread()] * 2


@pytest.mark.parametrize("in_a_shared_read", [False, True])
def test_a_job_that_hangs_keeps_no_other_between_its_guard_and_its_write(monkeypatch, in_a_shared_read):
    monkeypatch.setattr(lockstep, "SILENCE_SECONDS", 0.01)
    hanging, written = threading.Event(), threading.Event()

    def hang():
        hanging.set()
        return written.wait(30)

    def job(number):
        if number == 0:
            return lockstep.once("slow", hang) if in_a_shared_read else hang()
        hanging.wait(30)
        lockstep.shared("save", list, number, uses_journal=True)
        return written.set()

    assert results(job, 2) == [True, None]


def test_an_items_own_error_is_raised_in_its_job_alone():
    def serve(items):
        return lockstep.separately(lambda n: 6 // n, items)

    first, *others = results(lambda n: lockstep.shared("divide", serve, n), 3)
    assert isinstance(first, ZeroDivisionError) and others == [6, 3]


def test_when_no_thread_can_start_every_job_still_ends(monkeypatch):
    start, ended = threading.Thread.start, []

    def start_only_plans(thread):
        if thread.name == "shared-read":
            raise RuntimeError("can't start new thread")
        start(thread)

    def job(number):
        with pytest.raises(RuntimeError):
            lockstep.once("read", list)
        with pytest.raises(RuntimeError):
            lockstep.shared("save", list, number, uses_journal=True)
        ended.append(number)

    monkeypatch.setattr(threading.Thread, "start", start_only_plans)
    with pytest.raises(RuntimeError, match="new thread"):
        results(job, 3)
    assert sorted(ended) == [0, 1, 2]
