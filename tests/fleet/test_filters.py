import pytest

from fleet.filters import ClusterFilter, FindingFilter
from fleet.models import Cluster, Finding
from fleet.services.approvals import snoozes
from tests import builders as b

pytestmark = pytest.mark.postgres


def names(filterset):
    assert filterset.is_valid(), filterset.errors
    return [row.name for row in filterset.qs]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("env=prod", ["a", "b"]),
        (" env == prod , region=eu ", ["a"]),
        ("region!=eu", ["b", "c"]),
        ("example.com/gpu", ["b"]),
        ("example.com/gpu=", ["b"]),
        ("0=x", ["c"]),
        ("env=Prod", []),
    ],
)
def test_labels_select_as_in_kubectl(db, selector, expected):
    Cluster.objects.create(name="a", labels={"env": "prod", "region": "eu"})
    Cluster.objects.create(name="b", labels={"env": "prod", "example.com/gpu": ""})
    Cluster.objects.create(name="c", labels={"0": "x"})
    assert names(ClusterFilter({"label": selector}, Cluster.objects.all())) == expected


def test_findings_are_the_open_ones_unless_asked_otherwise(stage):
    stage.holds(b.stored("open"), b.stored("dismissed"), b.stored("resolved"))
    stage.holds(b.stored("open"), b.stored("dismissed"))
    snoozes.dismiss(None, stage.finding("dismissed"), "Ours.")
    assert names(FindingFilter({}, Finding.objects.all())) == ["open"]
    for status in ("open", "dismissed", "resolved"):
        assert names(FindingFilter({"status": status}, Finding.objects.all())) == [status]
    assert len(names(FindingFilter({"status": "all"}, Finding.objects.all()))) == 3


def test_a_search_needs_every_word_and_has_no_wildcards(stage):
    stage.holds(b.stored("data-kafka"), b.stored("data-redis", namespace="billing"))
    assert names(FindingFilter({"q": "DATA billing"}, Finding.objects.all())) == ["data-redis"]
    assert names(FindingFilter({"q": "data%kafka"}, Finding.objects.all())) == []


def test_a_yes_or_no_filter_shows_its_value():
    form = FindingFilter({"leftover": "true"}, Finding.objects.none()).form
    assert '<option value="true" selected>' in str(form["leftover"])
