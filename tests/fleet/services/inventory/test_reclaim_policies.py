"""Whether a PV's end is a loss goes by the reclaim policy that it ended under."""

from fleet.models import Loss
from fleet.services.loop import reading
from reconciler.model.decode import decode_object
from reconciler.model.packing import mirror_of
from tests import builders as b


def on_the_share(name):
    claim = b.claim(name, volumeName="share")
    return [claim, b.volume(claim, policy="Recycle")]


def lost():
    return list(Loss.objects.order_by("pk").values_list("claim_name", flat=True))


def test_a_recycled_pv_is_a_loss_for_each_pvc_whose_data_it_had(stage):
    stage.holds(on_the_share("first"))
    stage.holds(b.volume(on_the_share("first")[0], policy="Recycle", phase="Released"))
    assert lost() == []
    stage.holds(b.volume(name="share", policy="Recycle"))
    assert lost() == ["first"]

    stage.holds(on_the_share("second"))
    stage.holds(on_the_share("third"))
    stage.holds(b.volume(name="share", policy="Recycle"))
    stage.holds()
    assert lost() == ["first", "second", "third"]


def test_one_that_was_quarantined_and_restored_between_two_reads_is_not(stage, approver):
    stage.holds(on_the_share("scratch"))
    assert stage.run(stage.approved(approver)).state == "succeeded"
    again = b.claim("scratch", volumeName="share", uid="restored")
    stage.holds(again, b.volume(again, policy="Recycle"))
    assert lost() == []


def test_nor_is_one_that_was_bound_anew_on_retain(stage):
    stage.holds(on_the_share("first"))
    second = b.claim("second", volumeName="share")
    stage.holds(second, b.volume(second, policy="Retain"))
    assert lost() == []


def test_a_watch_tells_the_policy_that_a_pv_had_when_it_was_deleted(stage, monkeypatch):
    stage.holds(b.stored("saved"), b.stored("wiped", policy="Retain"))
    ends = [b.stored("saved", policy="Retain")[1], b.stored("wiped")[1]]

    def by_watch(cluster, _connection):
        mirror = mirror_of(stage.snapshot())
        mirror.departed.extend(map(decode_object, ends))
        return reading.prepare(cluster, mirror, b.NOW, b.NOW)

    monkeypatch.setattr(reading, "read", by_watch)
    stage.holds()
    assert lost() == ["wiped"]
