import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import findings, offers

RULE = "unreclaimed-volume"


def available(provisioner="ebs.csi.aws.com", since=b.DAY, **rest):
    volume = b.volume(annotations={"pv.kubernetes.io/provisioned-by": provisioner}, **rest)
    volume["status"]["lastPhaseTransitionTime"] = b.ago(since)
    return volume


@pytest.mark.parametrize(
    ("volume", "reported"),
    [
        (available(), True),
        (available("rancher.io/local-path", on="node-1"), True),
        (available(phase="Failed", since=1), True),
        (available(since=60), False),
        (available(phase="Bound"), False),
        (available("local-volume-provisioner-node-1-5f3a", on="node-1"), False),
        (b.volume(), False),
    ],
)
def test_verdicts(volume, reported):
    assert offers(RULE, b.node(), volume) == ({"pv-spare": []} if reported else {})


def test_a_failed_pv_gives_its_cause_and_counts_for_its_former_namespace():
    volume = b.volume(b.claim(), phase="Failed")
    volume["status"]["message"] = "the image is still in use" + "!" * 9999
    finding = findings(RULE, volume)["pv-scratch"]
    assert finding.evidence[1].startswith("The PV's status says \"the image is still in use")
    assert (len(finding.evidence[1]) < 600, finding.namespace, finding.impact.bytes) == (
        True,
        "shop",
        10 * b.GIB,
    )
