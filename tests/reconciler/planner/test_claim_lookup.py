import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.claim_lookup import explain_claim
from tests import builders as b


@pytest.mark.parametrize(
    ("scene", "unread", "state", "words"),
    [
        ([], [], "absent", "There is no PVC scratch"),
        (b.stored(), [kinds.CLAIM], "unknown", "forbidden"),
        (b.stored(), [kinds.POD], "unknown", "pods could not be read"),
        ([b.stored(), b.pod(claims=["scratch"])], [], "in-use", "Pod app (Running) names this PVC."),
        ([b.stored(), b.workload("Deployment", "api", claims=["scratch"])], [], "in-use", "Deployment api"),
        (b.stored(deleted=60), [], "deleting", "2026-06-01 11:59 UTC"),
        (b.stored(age=60), [], "young", "until 2026-06-01 12:59 UTC"),
        (b.stored(labels={"cnpg.io/cluster": "pg"}), [], "protected", "CloudNativePG"),
        (b.stored(), [], "orphan", "No pod, finished or not, names this PVC"),
    ],
)
def test_every_claim_gets_its_reason(scene, unread, state, words):
    verdict = explain_claim(b.snapshot(scene, unread=unread), Policy(), b.NOW, "shop", "scratch")
    assert (verdict.state, verdict.orphan) == (state, state in ("protected", "orphan"))
    assert words in " ".join((verdict.summary, *verdict.reasons))


def test_a_namespace_that_is_left_out():
    policy = Policy(excluded_namespaces=("shop",))
    assert explain_claim(b.snapshot(b.stored()), policy, b.NOW, "shop", "scratch").state == "excluded"
