"""Plans on PVs that the real external-provisioner makes and removes, judged by their directories."""

import pytest

from reconciler.planner.request import Purge, Restore, Scale
from tests.lab.neighbours.csi import start_hostpath
from tests.lab.objects import name_of
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import fix, ref_of
from tests.reconciler.executor.setups import carry_out, orphan, running_cloneset
from tests.reconciler.executor.states import as_before, in_quarantine


@pytest.fixture(scope="module")
def disk_of(lab, real):
    with start_hostpath(lab, real) as found:
        yield found


def test_a_quarantine_keeps_the_disk_through_a_restore_and_a_purge_frees_it(
    lab, namespace, connection, disk_of
):
    claim, volume = orphan(lab, namespace, storage_class="hostpath")
    (disk_of(volume) / "rows").write_text("kept")

    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    carry_out(connection, Restore(ref_of(volume)))
    restored = lab.refresh(claim)
    assert restored["spec"]["volumeName"] == name_of(volume)
    assert as_before(lab, volume)

    carry_out(connection, fix(restored, "orphan-claim", "quarantine"))
    assert (disk_of(volume) / "rows").read_text() == "kept"
    carry_out(connection, Purge(ref_of(volume)))
    assert not disk_of(volume).exists()
    lab.wait_gone(volume)


@pytest.mark.parametrize("destroy_data", [False, True])
def test_a_scale_down_frees_a_disk_only_when_asked(lab, namespace, connection, disk_of, destroy_data):
    cloneset, _, volumes = running_cloneset(lab, namespace, 3, version="v1beta1", storage_class="hostpath")

    carry_out(connection, Scale(ref_of(cloneset), 2, destroy_data=destroy_data))

    used = {claim["spec"]["volumeName"] for claim in lab.list("PersistentVolumeClaim", namespace)}
    [left] = [volume for volume in volumes if name_of(volume) not in used]
    eventually(lambda: lab.refresh(left) is None if destroy_data else in_quarantine(lab, left))
    assert [volume for volume in volumes if not disk_of(volume).exists()] == [left] * destroy_data
