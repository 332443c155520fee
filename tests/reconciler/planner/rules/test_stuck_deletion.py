import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.scan import scan
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.live import read_snapshot
from tests import builders as b
from tests.lab import manifests as m
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER, Clock
from tests.reconciler.planner.verdicts import findings, offers, withheld

RULE = "stuck-deletion"
SNAPSHOTS = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
ATTACHER = "external-attacher/ebs-csi-aws-com"
OLD = {"deleted": 900}


def attachment(status=None, **rest):
    spec = {
        "nodeName": "node-9",
        "attacher": "ebs.csi.aws.com",
        "source": {"persistentVolumeName": "pv-scratch"},
    }
    return b.manifest(
        "storage.k8s.io/v1", "VolumeAttachment", "va", namespace="", status=status, **spec | rest
    )


def namespace(*conditions, **rest):
    status = {"conditions": [{"type": t, "status": s, "message": text} for t, s, text in conditions]}
    made = b.manifest("v1", "Namespace", "shop", namespace="", status=status, **OLD | rest)
    return made | {"spec": {"finalizers": ["kubernetes"]}}


def released(**rest):
    return b.volume(b.claim(), phase="Released", **OLD | rest)


SNAPSHOT = b.manifest(
    "snapshot.storage.k8s.io/v1", "VolumeSnapshot", "nightly", source={"persistentVolumeClaimName": "scratch"}
)
DISCOVERY = ("NamespaceDeletionDiscoveryFailure", "True", "metrics.k8s.io/v1beta1: stale\nGroupVersion")


@pytest.mark.parametrize(
    ("scene", "name", "holder", "detail", "advice"),
    [
        (
            [b.stored(finalizers=[SNAPSHOTS], **OLD), SNAPSHOT],
            "scratch",
            f"VolumeSnapshot nightly, the finalizer {SNAPSHOTS}",
            "not ready",
            "set the PV to Retain first. Fix or delete VolumeSnapshot nightly.",
        ),
        (b.stored(finalizers=["a.io/f"], **OLD), "scratch", "a.io/f", "its controller", "owns a.io/f"),
        (
            [released(finalizers=[ATTACHER]), attachment()],
            "pv-scratch",
            f"VolumeAttachment va, the finalizer {ATTACHER}",
            "node-9, which is gone",
            "delete VolumeAttachment va",
        ),
        (attachment(finalizers=[ATTACHER], **OLD), "va", "PV pv-scratch", "needs the PV", "Recreate the PV"),
        (
            [b.stored(), attachment({"detachError": {"message": "volume busy"}}, **OLD)],
            "va",
            "a failing detach from node-9",
            '"volume busy"',
            "storage system",
        ),
        (namespace(DISCOVERY), "shop", "an API", "metrics.k8s.io/v1beta1: stale GroupVersion", "apiservices"),
        (
            [namespace((DISCOVERY[0], "False", "All is well")), b.pod(finalizers=["a.io/f"])],
            "shop",
            "waits on 1 object in the namespace.",
            "Pod app. Their finalizers are a.io/f",
            "findings in this namespace",
        ),
        (namespace(), "shop", "the namespace controller", "no condition", "kube-controller-manager"),
    ],
)
def test_it_names_what_holds_it_and_what_to_do(scene, name, holder, detail, advice):
    finding = findings(RULE, scene)[name]
    assert holder in finding.summary
    assert detail in " ".join(finding.evidence)
    assert advice in withheld(finding)


def test_it_is_given_time_and_a_pvc_needs_the_pods_read():
    assert offers(RULE, b.stored(deleted=299), namespace(deleted=299)) == {}
    assert offers(RULE, b.stored(**OLD), unread=[kinds.POD]) == {}


@pytest.mark.parametrize(
    ("scene", "rule"),
    [
        ([b.stored(**OLD), b.pod(claims=["scratch"])], "stuck-claim"),
        ([b.claim(), b.volume(b.claim(), **OLD), b.pod(claims=["scratch"])], "deleted-volume"),
        ([namespace(DISCOVERY), b.stored(), b.pod(claims=["scratch"])], "deleted-namespace"),
        (released(on="node-9"), "lost-volume"),
        (released(), RULE),
        (b.volume(b.claim(), phase="Failed", **OLD), RULE),
        (b.volume(b.claim(), phase="Failed", on="node-9"), "lost-volume"),
    ],
)
def test_one_rule_reports_it(scene, rule):
    assert [each.rule for each in scan(b.snapshot(b.node(), scene), Policy(), b.NOW).findings] == [rule]


def test_the_real_namespace_controller_is_quoted(lab, namespace):
    lab.create(m.claim(namespace, "held", storage_class="local", finalizers=["example.com/hold"]))
    lab.delete(lab.get("Namespace", "", namespace))

    def explained(connection):
        report = scan(read_snapshot(connection, EAGER), EAGER, Clock()(), [RULE])
        found = {each.object.name: each for each in report.findings}
        assert {"held", namespace} <= found.keys()
        assert "the finalizer example.com/hold" in found["held"].summary
        return any("FinalizersRemaining" in e and "example.com/hold" in e for e in found[namespace].evidence)

    with from_file(lab.kubeconfig, None) as connection:
        eventually(lambda: explained(connection), interval=0.5)
