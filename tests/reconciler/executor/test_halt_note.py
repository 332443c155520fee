import pytest

from reconciler.executor.handlers.scaling import halt_note
from reconciler.model.pod import Pod
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import HOOK, MARKED, PREPARING, web

FINAL_HOOK = {"preDelete": HOOK["preDelete"] | {"markPodNotReady": True}}


def note(manifests):
    snapshot = b.snapshot(manifests)
    return halt_note(snapshot.workloads[manifests[0]["metadata"]["uid"]], 3, snapshot.all(Pod)[:2])


@pytest.mark.parametrize(
    ("lifecycle", "first", "ending"),
    [
        (HOOK, PREPARING, "spares 2 named pods."),
        (FINAL_HOOK, PREPARING, "spares 1 named pod. Kruise will still replace 1 other."),
        (HOOK, MARKED, "spares 1 named pod. Kruise will still replace 1 other."),
    ],
)
def test_only_pods_that_kruise_takes_back_count_as_spared(lifecycle, first, ending):
    assert note(web(new=3, lifecycle=lifecycle, pods={"new0": first})).endswith(ending)


def test_no_pod_is_called_spared_while_the_controller_may_be_deleting_them():
    manifests = web(new=3)
    manifests[0]["metadata"]["generation"] = 99
    assert "may have begun on the named pods" in note(manifests)
