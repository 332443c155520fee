from datetime import timedelta

import pytest

from fleet.services.reports import trends
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet.staged_reads import Clock, read

pytestmark = pytest.mark.postgres


def test_each_day_has_its_last_totals_as_far_as_the_person_may_see(
    cluster, viewer, shop_admin, outsider, monkeypatch
):
    clock = Clock(monkeypatch)
    books = b.stored("books", namespace="billing", size="1Gi")
    read(cluster, books, b.stored("one"), b.stored("two"))
    read(cluster, books, b.stored("one"))
    clock.skip(b.DAY)
    read(cluster, error=Unreachable("No route."))
    clock.skip(2 * b.DAY)
    read(cluster, books)
    # The storage of a stuck pod is in use, not left over.
    read(cluster, b.stored("busy"), b.pod(claims=["busy"], deleted=3600))

    first, second, _, fourth = (b.NOW.date() + timedelta(days=days) for days in range(4))
    assert [day[:4] for day in trends.daily(viewer)] == [
        (first, 2, 11 * b.GIB, 0),
        (second, 2, 11 * b.GIB, 0),
        (fourth, 1, 0, 0),
    ]
    assert trends.daily(shop_admin)[0] == (first, 1, 10 * b.GIB, 0, 10 * b.GIB, 0)
    assert trends.daily(viewer, days=1) == [(fourth, 1, 0, 0, 10 * b.GIB, 0)]
    assert trends.daily(outsider) == []
