"""The API server's time, as the Date header of its replies gives it."""

import time
from datetime import timedelta
from email.utils import formatdate

import pytest

from reconciler.sources.kubeconfig import from_inline


def skew_after(server, *dates):
    dates = iter(dates)

    def answer(request):
        request.date_time_string = next(dates)
        request.reply(200, {})

    server.answer = answer
    with from_inline(server.kubeconfig()) as connection:
        connection.get("/")
        connection.get("/")
    return connection.clock_skew


def ahead(seconds):
    return lambda: formatdate(time.time() + seconds, usegmt=True)


@pytest.mark.parametrize("hours", [-2, 2])
def test_a_clock_that_differs_is_measured(server, hours):
    skew = skew_after(server, ahead(hours * 3600), ahead(hours * 3600))
    assert abs(skew - timedelta(hours=hours)) < timedelta(seconds=10)


def test_clocks_that_agree_have_no_skew_though_the_header_drops_fractions(server):
    assert skew_after(server, ahead(0), ahead(0)) == timedelta()


@pytest.mark.parametrize(
    "date", ["", "soon", "Fri, 31 Dec 9999 23:59:59 GMT", "Thu, 1 Jan 2026 00:00:00 -0000"]
)
def test_a_reply_with_no_usable_date_changes_nothing(server, date):
    assert abs(skew_after(server, ahead(3600), lambda: date) - timedelta(hours=1)) < timedelta(seconds=10)
