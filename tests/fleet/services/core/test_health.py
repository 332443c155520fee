from datetime import timedelta

import pytest

from fleet.services.core import health
from tests.fleet.staged_reads import Clock

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def pulse(answering=()):
    sent = []

    def send(queue, now):
        sent.append(queue)
        if queue in answering:
            health.answer_probe(queue, now)
        return True

    health.pulse(send)
    return sent


def chore_started():
    sent = []
    health.start_chore("sweep", timedelta(seconds=30), lambda: sent.append(1) or True)
    return bool(sent)


def test_the_banner_names_what_is_silent(clock):
    assert "scheduler is not running" in health.background_problem()
    pulse(answering=health.QUEUES)
    assert health.background_problem() == ""
    clock.skip(100)
    pulse(answering=[health.READS])
    assert "applies queue, so approved plans are not being applied" in health.background_problem()
    clock.skip(100)
    assert "scheduler is not running" in health.background_problem()
    pulse(answering=health.QUEUES)
    assert health.background_problem() == ""


def test_probes_of_a_dead_queue_grow_rare(clock):
    sent = []
    for _ in range(120):
        sent += pulse(answering=[health.READS])
        clock.skip(30)
    assert sent.count(health.READS) == 120
    assert 12 <= sent.count(health.APPLIES) <= 20


def test_an_old_probe_that_comes_late_does_not_move_the_mark_back(clock):
    pulse()
    early, late = clock.now, clock.skip(10)
    health.answer_probe(health.READS, late)
    health.answer_probe(health.READS, early)
    assert health.drained_to(health.READS) == late


def test_a_chore_waits_for_its_turn_and_for_its_last_run(clock):
    assert chore_started()
    clock.skip(3600)
    assert not chore_started()
    health.seen("sweep")
    assert chore_started()
    clock.skip(1)
    health.seen("sweep")
    assert not chore_started()


def test_a_chore_whose_message_was_lost_starts_again(clock):
    assert chore_started()
    clock.skip(3600)
    pulse(answering=[health.READS])
    assert chore_started()
