"""A finding stays open while a finalizer holds its object."""

import pytest

from fleet.models import Finding
from tests import builders as b
from tests.fleet.staged_reads import Clock, read

HELD = {"deleted": 0, "finalizers": ["example.com/backup"]}
CASES = {
    "orphan-claim": lambda **held: b.stored(**held),
    "released-volume": lambda **held: b.volume(b.claim(), policy="Retain", phase="Released", **held),
    "leaked-podgroup": lambda **held: b.pod_group(name="job", **held),
}


@pytest.mark.parametrize("rule", CASES)
def test_it_ends_only_when_the_object_has_gone(cluster, rule, monkeypatch):
    clock = Clock(monkeypatch)
    read(cluster, CASES[rule]())
    finding = Finding.objects.get(rule=rule)
    size = finding.bytes

    for seconds in (1, b.DAY):
        clock.skip(seconds)
        read(cluster, CASES[rule](**HELD))
        finding.refresh_from_db()
        assert (finding.state, finding.fixable, finding.reopened_at) == ("open", False, None)
        assert "example.com/backup" in " ".join(finding.detail.withheld + finding.detail.evidence)
        assert sum(Finding.objects.unresolved().values_list("bytes", flat=True)) == size

    read(cluster)
    assert not Finding.objects.unresolved().exists()


def test_a_finding_about_the_deletion_itself_ends_once_the_data_is_safe(cluster, monkeypatch):
    Clock(monkeypatch)
    going, claim = b.manifest("v1", "Namespace", "shop", namespace="", deleted=0), b.claim()
    user = b.pod(claims=["scratch"])
    read(cluster, going, user, claim, b.volume(claim))
    read(cluster, going, user, claim, b.retained(claim, released=False))
    assert Finding.objects.get(rule="deleted-namespace").state == "resolved"
