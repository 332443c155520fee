import json

import pytest

from fleet.models import QuarantinedVolume, Workload
from reconciler.model import kinds
from reconciler.model.storage import RETENTION_ANNOTATION
from tests import builders as b
from tests.fleet.staged_reads import read, tables_written

pytestmark = pytest.mark.postgres


def quarantined(**changes):
    claim = b.claim("scratch")
    note = {
        "version": 1,
        "plan": "7",
        "retainedAt": b.ago(60),
        "formerPolicy": "Delete",
        "claimUid": claim["metadata"]["uid"],
        "claim": {"metadata": {"name": "scratch", "namespace": "shop"}},
    }
    annotations = {RETENTION_ANNOTATION: json.dumps(note | changes)}
    return b.volume(claim, policy="Retain", phase="Released", annotations=annotations)


def test_workloads_keep_their_id_follow_changes_and_go_when_they_go(cluster):
    api = b.workload("Deployment", "api")
    read(cluster, b.clone_set(replicas=3), api, b.workload("ReplicaSet", "api-1", owner=api))
    assert dict(Workload.objects.values_list("name", "replicas")) == {"web": 3, "api": 1}
    pk = Workload.objects.get(name="web").pk
    read(cluster, b.clone_set(replicas=5))
    assert list(Workload.objects.values_list("pk", "replicas")) == [(pk, 5)]


def test_a_quarantined_volume_belongs_to_the_namespace_of_its_claim(cluster):
    read(cluster, quarantined())
    row = QuarantinedVolume.objects.get()
    assert (row.name, row.namespace, row.claim_name) == ("pv-scratch", "shop", "scratch")
    assert (row.former_policy, row.bytes) == ("Delete", 10 * b.GIB)
    with tables_written() as tables:
        read(cluster, quarantined())
    assert "trackedvolume" not in tables
    read(cluster)
    assert not QuarantinedVolume.objects.exists()


def test_rows_of_an_unread_kind_stay(cluster):
    read(cluster, b.clone_set(), b.stateful_set(), quarantined())
    read(cluster, unread=[kinds.CLONE_SET, kinds.VOLUME])
    assert (Workload.objects.get().name, QuarantinedVolume.objects.count()) == ("web", 1)


@pytest.mark.parametrize("moment", ["9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00"])
def test_a_volume_that_someone_edited_does_not_break_the_store(cluster, moment):
    claim = {"metadata": {"name": "n\0" * 300, "namespace": "shop" * 50}, "spec": {"\0": 1e300, "n": 10**40}}
    volume = quarantined(formerPolicy="\0" * 99, claim=claim)
    volume["status"]["lastPhaseTransitionTime"] = moment
    read(cluster, volume)
    row = QuarantinedVolume.objects.get()
    assert row.purge_after > row.quarantined_at
    assert row.claim_name.startswith("n\ufffdn")
