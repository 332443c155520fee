from copy import copy
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.memo import Remembering, recall
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from tests import builders as b

FIRST = b.snapshot(b.node(), b.stored("data"), b.pod("user", claims=["data"]), b.pod("bystander"))
LATER = b.NOW + timedelta(hours=1)


def with_changed(snapshot, *manifests, without=""):
    new = b.snapshot(*manifests)
    kept = (each for each in snapshot.objects if each.uid not in new.by_uid and each.name != without)
    return Snapshot((*kept, *new.objects), snapshot.coverage)


def repeats(function, *snapshots):
    """Return whether the function is called again for each of the snapshots that follow the first."""
    calls, earlier, called = [], None, []

    def counted(snapshot, now):
        calls.append(None)
        return function(snapshot, now)

    for snapshot in (FIRST, *snapshots):
        calls.clear()
        earlier, now = Remembering(snapshot, earlier), LATER if earlier else b.NOW
        assert recall(earlier, counted, now) == function(snapshot, now)
        called.append(bool(calls))
    return called[1:]


def users(snapshot, now):
    return snapshot.pods_naming("shop", "data")


@pytest.mark.parametrize(
    ("changed", "repeated"),
    [
        (FIRST, False),
        (with_changed(FIRST, b.pod("bystander", ready=False)), False),
        (with_changed(FIRST, b.pod("bystander", claims=["data"])), True),
        (with_changed(FIRST, b.pod("user", claims=["other"])), True),
        (with_changed(FIRST, without="user"), True),
        (Snapshot(FIRST.objects, b.snapshot(unread=[kinds.JOB]).coverage), True),
    ],
)
def test_a_result_lasts_until_a_key_that_it_looked_up_is_touched(changed, repeated):
    assert repeats(users, changed) == [repeated]


def test_that_holds_after_reads_in_which_nothing_built_the_index():
    second = with_changed(FIRST, b.pod("bystander", claims=["other"]))
    assert repeats(users, second, with_changed(second, without="user")) == [False, True]


@pytest.mark.parametrize(
    "function",
    [
        lambda snapshot, now: snapshot.all(Pod),
        lambda snapshot, now: len(snapshot.pods),
        lambda snapshot, now: snapshot.objects,
        lambda snapshot, now: snapshot.objects_in("shop"),
        lambda snapshot, now: ("shop", "another") in snapshot.pods,
        lambda snapshot, now: recall(snapshot, users, now),
    ],
)
def test_every_way_of_looking_counts(function):
    assert repeats(function, FIRST, with_changed(FIRST, b.pod("another", claims=["data"]))) == [False, True]


@pytest.mark.parametrize(
    "use",
    [
        lambda now: now,
        lambda now: now - b.NOW,
        lambda now: b.NOW - now,
        lambda now: now > b.NOW,
        lambda now: max(b.NOW, now),
        lambda now: now + timedelta(days=1),
        lambda now: f"{now:%H}",
        lambda now: now.hour,
    ],
)
def test_a_result_that_used_the_time_is_never_kept(use):
    def inner(snapshot, now):
        return use(now)

    assert repeats(inner, FIRST) == repeats(lambda s, now: recall(s, inner, now), FIRST) == [True]


def test_a_new_clock_skew_drops_only_what_looked_at_it():
    skewed = Snapshot(FIRST.objects, replace(FIRST.coverage, clock_skew=timedelta(seconds=3)))
    assert repeats(users, skewed) == [False]
    assert repeats(lambda snapshot, now: snapshot.cluster_time(b.NOW), skewed) == [True]


def test_other_arguments_or_terms_or_a_copy_give_a_new_result():
    def fresh(snapshot, argument):
        return object()

    first = Remembering(FIRST, None, "terms")
    result = recall(first, fresh, 1)
    assert recall(Remembering(FIRST, first, "terms"), fresh, 1) is result
    assert recall(Remembering(FIRST, first, "terms"), fresh, 2) is not result
    assert recall(Remembering(FIRST, first, "other terms"), fresh, 1) is not result
    assert recall(copy(first), fresh, 1) is not result


@pytest.mark.parametrize("use", [msgspec.json.encode, lambda now: [now]])
def test_a_function_that_encodes_or_returns_the_time_gets_the_real_one(use):
    def inner(_, now):
        return use(now)

    def outer(snapshot, now):
        return recall(snapshot, inner, now)

    snapshot = Remembering(b.snapshot(b.node()), None)
    for now in (b.NOW, b.NOW.replace(year=2040)):
        assert msgspec.json.encode(recall(snapshot, outer, now)) == msgspec.json.encode(use(now))
