from reconciler.planner import differences
from tests import builders as b
from tests.reconciler.planner.verdicts import fix

LEAD = "The cluster has changed since the proposal. "


def told(before, after):
    """Of a fence, as the pods on its node change."""
    node = b.node("dead", ready=False)
    stuck = [node, b.node(), b.pod("stuck", node="dead", deleted=b.DAY)]
    approved, fresh = (fix(stuck[2], "stuck-pod", "fence", stuck, pods) for pods in (before, after))
    assert approved.digest != fresh.digest
    return differences.describe(b.snapshot(stuck, after), approved, fresh).removeprefix(LEAD)


def on_node(name, uid="first", **rest):
    pod = b.pod(name, node="dead", **rest)
    pod["metadata"]["uid"] = f"{name}-{uid}"
    return [pod]


def test_a_pod_that_was_made_again_is_named_once_as_the_cause():
    assert told(on_node("db-0"), on_node("db-0", "second")) == (
        "Pod shop/db-0 was replaced by a new one of the same name, which the approval does not cover."
    )


def test_a_pod_that_gave_way_to_another_comes_before_what_follows():
    assert told(on_node("web-a"), on_node("web-b")) == (
        "Pod shop/web-a is gone. Now also: Pod shop/web-b is removed. No longer: Pod shop/web-a is removed."
    )


def test_an_object_that_is_in_no_sentence_is_still_named():
    agent = on_node("agent", tolerations=[{"operator": "Exists"}])
    assert told([], agent) == "The plan now involves Pod shop/agent."
