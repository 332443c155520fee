import pytest

from reconciler.model import kinds, selectors
from reconciler.model.policy import Policy
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import drain
from tests import builders as b

NODES = [b.node(f"node-{n}", labels={"pool": pool, "zone": pool}) for n, pool in enumerate("aab", 1)]
DB = b.stateful_set(replicas=2)


def drained(*manifests, selector=f"{b.HOSTNAME}=node-1", **options):
    snapshot = b.snapshot(NODES, *manifests, **options)
    return drain.preview(snapshot, Policy(), drain.matching(snapshot, selectors.parse(selector)))


def budget(allowed, name="db", healthy=2, **spec):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": 1}
    selector = {"matchLabels": {"app": "db"}}
    return b.manifest("policy/v1", "PodDisruptionBudget", name, selector=selector, status=status, **spec)


def test_each_pod_has_its_fate():
    agent = b.workload("DaemonSet", "agent", replicas=None)
    result = drained(
        [DB, b.member(DB, 0, on="node-1"), b.member(DB, 1)],
        [agent, b.pod("agent-x", owner=agent), b.pod("bare"), b.pod("far", node="node-2")],
    )
    assert [(each.pod, each.fate) for each in result.pods] == [
        ("shop/db-0", "stranded"),
        ("shop/bare", "gone"),
        ("shop/db-1", "moves"),
        ("shop/agent-x", "stays"),
    ]
    assert result.summary == (
        "A drain evicts 3 pods, of which 1 cannot come back. Removing the node loses 10 GiB on 1 local PV."
    )


@pytest.mark.parametrize(("reuse_off", "stranded", "deleted"), [(False, 1, 0), (True, 0, 1)])
def test_a_cloneset_keeps_its_local_pvc_only_with_reuse_on(reuse_off, stranded, deleted):
    web = b.clone_set(scaleStrategy={"disablePVCReuse": reuse_off})
    result = drained(web, b.member(web, "a", on="node-1"))
    assert result.stranded_pods == ("shop/web-a",) * stranded
    assert result.deleted_claims == ("shop/data-web-a",) * deleted
    assert (result.destroyed_bytes, result.local_bytes) == (deleted * 10 * b.GIB, stranded * 10 * b.GIB)


def test_a_pvc_that_its_pod_owns_goes_and_an_unmounted_local_pv_is_lost_with_the_node():
    pod = b.pod("app", volumes=[{"name": "tmp", "ephemeral": {}}])
    result = drained(pod, b.stored("app-tmp", owner=pod), b.stored("parked", on="node-1"))
    assert result.deleted_claims == ("shop/app-tmp",)
    assert [each.claim for each in result.local_volumes] == ["shop/parked"]


def test_a_zonal_disk_strands_its_pod_only_when_the_whole_zone_goes():
    pod, claim, volume = b.member(DB, 0)
    volume["spec"]["nodeAffinity"] = b.affinity({"zone": "a"})
    assert drained(DB, pod, claim, volume).stranded_pods == ()
    pool = drained(DB, pod, claim, volume, selector="pool in (a, c)")
    assert (pool.nodes, pool.stranded_pods, pool.local_volumes) == (("node-1", "node-2"), ("shop/db-0",), ())


@pytest.mark.parametrize(
    ("budgets", "pod", "local", "blocks"),
    [
        ([budget(0)], {}, None, [True]),
        ([budget(1)], {}, None, [False]),
        ([budget(1)], {}, "node-1", [True]),
        ([budget(2)], {}, "node-1", []),
        ([budget(2), budget(2, "twin")], {}, None, [True, True]),
        ([budget(0, namespace="other")], {}, None, []),
        ([budget(0)], {"phase": "Pending"}, None, []),
        ([budget(0, healthy=1)], {"ready": False}, None, []),
        ([budget(0, healthy=0)], {"ready": False}, None, [True]),
        ([budget(0, healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow")], {"ready": False}, None, []),
    ],
)
def test_which_budgets_block(budgets, pod, local, blocks):
    result = drained(DB, [b.member(DB, n, on=local, **pod) for n in (0, 1)], budgets)
    assert [each.blocks for each in result.budgets] == blocks


def test_what_was_not_read_is_not_taken_for_absent():
    with pytest.raises(Refusal, match="persistentvolumes could not be read"):
        drained(unread=[kinds.VOLUME])
    assert "poddisruptionbudgets" in drained(unread=[kinds.DISRUPTION_BUDGET]).warnings[0]


@pytest.mark.parametrize(
    ("selector", "numbers"),
    [("pool==b", "3"), ("pool!=b", "12"), ("pool notin (a),zone", "3"), ("!gpu, pool = a", "12")],
)
def test_selectors_are_those_of_kubectl(selector, numbers):
    assert drained(selector=selector).nodes == tuple(f"node-{n}" for n in numbers)


def test_a_terminating_pod_is_not_said_to_move():
    assert [each.fate for each in drained(DB, b.member(DB, 0, deleted=b.DAY)).pods] == ["gone"]
