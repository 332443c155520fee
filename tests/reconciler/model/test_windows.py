from datetime import datetime

import msgspec
import pytest

from reconciler.model.policy import Policy
from reconciler.model.validation import explain
from reconciler.model.windows import next_opening


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


# 1 June 2026 is a Monday. Berlin's clocks go forward on 29 March, and back on 25 October.
@pytest.mark.parametrize(
    ("windows", "now", "start", "end"),
    [
        (["Mon 10:00-14:00"], "06-01T10:00", "06-01T10:00", "06-01T14:00"),
        (["Mon 10:00-14:00"], "06-01T14:00", "06-08T10:00", "06-08T14:00"),
        (["Mon-Fri 22:00-06:00"], "06-06T05:00", "06-05T22:00", "06-06T06:00"),
        (["Mon-Fri 22:00-06:00"], "06-01T05:00", "06-01T22:00", "06-02T06:00"),
        (["sat-mon 0:00 - 24:00"], "06-02T00:00", "06-06T00:00", "06-09T00:00"),
        (["Wed, Sun 02:00-03:00 Asia/Tokyo"], "06-01T00:00", "06-02T17:00", "06-02T18:00"),
        (["Fri 01:00-02:00", "Tue 01:00-02:00"], "06-01T00:00", "06-02T01:00", "06-02T02:00"),
        (["Sun 01:00-05:00 Europe/Berlin"], "03-28T12:00", "03-29T00:00", "03-29T03:00"),
        (["Sun 01:00-05:00 Europe/Berlin"], "10-24T12:00", "10-24T23:00", "10-25T04:00"),
    ],
)
def test_the_present_or_next_opening(windows, now, start, end):
    assert next_opening(windows, utc(now)) == (utc(start), utc(end))


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ({"maintenance_windows": ["weekends"]}, "[0]: 'weekends' is not valid. Write a window as days"),
        ({"maintenance_windows": ["Mon 01:00-02:00 Europe"]}, "There is no time zone Europe."),
        ({"maintenance_windows": ["Mon 01:00-01:00"]}, "A whole day is 00:00-24:00."),
        ({"excluded_namespaces": ["a", "Shop"]}, "excluded_namespaces[1]: 'Shop' is not valid. Write a"),
        ({"excluded_namespaces": ["shop-.+"]}, "or a glob such as preview-*."),
        ({"excluded_namespaces": "shop"}, "excluded_namespaces: Expected a list, got text."),
        ({"owner_labels": ["my team"]}, "such as team or example.com/team."),
        ({"storage_prices": {"GP3": 1}}, "storage_prices: Write a Kubernetes name"),
        ({"storage_prices": {"gp3": "low"}}, "storage_prices: Expected a number, got text."),
        ({"second_persons": True}, "second_persons: There is no such field."),
    ],
)
def test_a_bad_policy_is_explained_in_words(policy, said):
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.convert(policy, Policy)
    assert said in str(explain(caught.value, policy))
