import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.claim_lookup import explain_claim
from reconciler.planner.claim_use import claim_users
from tests import builders as b


@pytest.mark.parametrize(
    ("scene", "unread", "state", "words"),
    [
        ([], [], "absent", "There is no claim scratch"),
        (b.stored(), [kinds.CLAIM], "unknown", "forbidden"),
        (b.stored(), [kinds.POD], "unknown", "pods could not be read"),
        ([b.stored(), b.pod(claims=["scratch"])], [], "in-use", "Pod app (Running) names it."),
        ([b.stored(), b.workload("Deployment", "api", claims=["scratch"])], [], "in-use", "Deployment api"),
        (b.stored(deleted=60), [], "deleting", "2026-06-01 11:59 UTC"),
        (b.stored(age=60), [], "young", "until 2026-06-01 12:59 UTC"),
        (b.stored(labels={"cnpg.io/cluster": "pg"}), [], "protected", "CloudNativePG"),
        (b.stored(), [], "orphan", "No pod names it"),
    ],
)
def test_every_claim_gets_its_reason(scene, unread, state, words):
    verdict = explain_claim(b.snapshot(scene, unread=unread), Policy(), b.NOW, "shop", "scratch")
    assert (verdict.state, verdict.orphan) == (state, state in ("protected", "orphan"))
    assert words in " ".join((verdict.summary, *verdict.reasons))


def test_a_namespace_that_is_left_out():
    policy = Policy(excluded_namespaces=("shop",))
    assert explain_claim(b.snapshot(b.stored()), policy, b.NOW, "shop", "scratch").state == "excluded"


def test_the_user_of_each_claim():
    db = b.stateful_set(replicas=2)
    snapshot = b.snapshot(db, b.member(db, 0), b.member_claims(db, 1), b.member_claims(db, 2))
    assert {snapshot.by_uid[uid].name: user for uid, user in claim_users(snapshot).items()} == {
        "data-db-0": "Pod db-0 of StatefulSet db",
        "data-db-1": "StatefulSet db",
    }
