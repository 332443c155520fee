import pytest

from reconciler.model import kinds
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps, withheld

RULE = "stuck-pod"
NODES = {
    "ready": [b.node()],
    "ready but tainted": [b.node(fenced=True)],
    "down": [b.node(ready=False)],
    "fenced": [b.node(ready=False, fenced=True)],
    "gone": [],
}
PREPARING = {"lifecycle.apps.kruise.io/state": "PreparingDelete"}
HOOK = {"preDelete": {"labelsHandler": {"example.com/drain": "true"}}}
SELECTED = "volume.kubernetes.io/selected-node"


def attachment(volume, node):
    spec = {"nodeName": node, "source": {"persistentVolumeName": volume}}
    return b.manifest(
        "storage.k8s.io/v1", "VolumeAttachment", "va", namespace="", status={"attached": True}, **spec
    )


@pytest.mark.parametrize(
    ("node", "cause", "bare", "blocking"),
    [
        ("ready", "kubelet on node-1 is alive", [], []),
        ("ready but tainted", "kubelet on node-1 is alive", [], []),
        ("down", "node node-1 is unreachable since", ["fence"], ["detach-claims", "fence"]),
        ("fenced", "out of service", ["force-delete"], ["force-delete", "detach-claims"]),
        ("gone", "node node-1 is gone", ["force-delete"], ["force-delete", "detach-claims"]),
    ],
)
def test_the_node_decides_the_remedies(node, cause, bare, blocking):
    web = b.clone_set()
    scene = [NODES[node], b.pod(deleted=300), web, b.member(web, "a", deleted=300)]
    assert offers(RULE, scene) == {"app": bare, "web-a": blocking}
    found = findings(RULE, scene)
    assert cause in found["app"].summary
    assert found["app"].node == ("node-1" if bare else "")
    assert found["web-a"].summary.endswith(
        "CloneSet web has 0 of 1 replica, because this pod blocks its replacement."
    )
    assert (found["app"].impact.blocked_replicas, found["web-a"].impact.blocked_replicas) == (0, 1)


@pytest.mark.parametrize("deleted", [None, 299, -36000])
def test_it_is_not_stuck_until_well_past_its_deadline(deleted):
    assert offers(RULE, NODES["down"], b.pod(deleted=deleted)) == {}


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize(
    ("pod", "cause"),
    [
        ({"deleted": 900, "finalizers": ["example.com/f"]}, "the finalizer example.com/f"),
        ({"phase": "Failed", "finalizers": ["example.com/f"]}, "the finalizer example.com/f"),
        ({"labels": PREPARING}, "a preDelete hook (example.com/drain)"),
        ({"deleted": 900, "labels": PREPARING | {"example.com/drain": "true"}}, "a preDelete hook"),
    ],
)
def test_a_finalizer_or_hook_leaves_no_remedy(node, pod, cause):
    web = b.clone_set(lifecycle=HOOK)
    finding = findings(RULE, NODES[node], web, b.member(web, "a", **pod))["web-a"]
    assert cause in finding.summary
    assert "never clears" in withheld(finding)


def test_a_hook_that_has_let_go_no_longer_counts():
    web = b.clone_set(lifecycle=HOOK, replicas=0)
    assert offers(RULE, web, b.member(web, "a", deleted=900, labels=PREPARING)) == {"web-a": ["force-delete"]}


@pytest.mark.parametrize(
    ("since", "expected"), [(b.ago(10), {}), (b.ago(300), {"app": []}), ("?", {"app": []})]
)
def test_a_hook_is_given_time(since, expected):
    pod = b.pod(labels=PREPARING, annotations={"lifecycle.apps.kruise.io/timestamp": since})
    assert offers(RULE, b.node(), pod) == expected


@pytest.mark.parametrize(
    ("options", "blocks"),
    [
        ({}, True),
        ({"version": "v1beta1", "scaleStrategy": {"enablePVCReuse": True}}, True),
        ({"version": "v1beta1"}, False),
        ({"scaleStrategy": {"disablePVCReuse": True}}, False),
        ({"templates": ()}, False),
        ({"replicas": 1}, False),
        ({"deleted": 1}, False),
    ],
)
def test_when_a_pod_blocks_its_clone_set(options, blocks):
    web = b.clone_set(**{"replicas": 2} | options)
    scene = [NODES["down"], web, b.member(web, "a")]
    assert offers(RULE, scene, b.member(web, "b", deleted=900)) == {
        "web-b": ["detach-claims"] * blocks + ["fence"]
    }
    failed = {"web-b": ["delete", "detach-claims"]} if blocks else {}
    assert offers(RULE, scene, b.member(web, "b", phase="Failed")) == failed


@pytest.mark.parametrize("claim", [{"owner": None}, {"deleted": 900}])
def test_a_detached_or_deleted_claim_frees_the_name(claim):
    web = b.clone_set()
    pod = b.member(web, "a", deleted=900)[0]
    assert offers(RULE, NODES["down"], web, pod, b.member_claims(web, "a", **claim)) == {"web-a": ["fence"]}


@pytest.mark.parametrize(("ordinal", "blocked"), [(0, 1), (1, 0)])
def test_a_stateful_set_is_blocked_only_at_an_ordinal_that_it_wants(ordinal, blocked):
    db = b.stateful_set()
    (finding,) = findings(RULE, NODES["down"], db, b.member(db, ordinal, deleted=900)).values()
    assert ([r.name for r in finding.remedies], finding.impact.blocked_replicas) == (["fence"], blocked)


def test_an_unread_node_is_not_a_gone_one():
    finding = findings(RULE, b.node(), b.pod(deleted=900), unread=[kinds.NODE])["app"]
    assert "gone" not in finding.summary + finding.node
    assert "nodes could not be read" in withheld(finding)


def test_it_names_the_attached_volume_and_the_chain():
    db = b.stateful_set()
    scene = [NODES["down"], db, b.member(db, 0, deleted=900), attachment("pv-data-db-0", "node-1")]
    finding = findings(RULE, scene)["db-0"]
    assert "The PV of data-db-0 is still attached to node-1." in finding.evidence
    assert [link.object.name for link in finding.chain] == [
        "node-1",
        "db-0",
        "data-db-0",
        "pv-data-db-0",
        "db",
    ]


def test_detach_takes_every_claim_of_the_id_even_one_that_is_not_mounted():
    web = b.clone_set(templates=["data", "logs"])
    member = b.member(web, "a", deleted=900, claims=["data-web-a"])
    plan = fix(member[0], RULE, "detach-claims", NODES["down"], web, member)
    assert steps(plan) == ["DetachClaims! web-a", "AwaitReplacement web"]
    assert effects(plan) == ["claim-detached data-web-a", "claim-detached logs-web-a"]


@pytest.mark.parametrize(("reuse", "retained"), [(True, []), (False, ["RetainVolume pv-data-web-a"])])
def test_force_delete_retains_what_the_controller_will_delete(reuse, retained):
    web = b.clone_set(scaleStrategy={"disablePVCReuse": not reuse})
    member = b.member(web, "a", deleted=900)
    plan = fix(member[0], RULE, "force-delete", web, member)
    assert steps(plan) == [*retained, "DeletePod! web-a"]
    assert plan.steps[-1].because == "node-lost"


def test_a_fence_lists_every_pod_that_goes_and_retains_their_claims():
    stuck = b.pod("stuck", deleted=900, claims=["doomed", "shared"], tolerations=[{"operator": "Exists"}])
    other = b.pod("other", namespace="billing", volumes=[{"name": "tmp", "ephemeral": {}}])
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    plan = fix(
        stuck,
        RULE,
        "fence",
        [NODES["down"], stuck, other, b.stored("doomed", deleted=5), b.stored("shared")],
        b.stored("other-tmp", namespace="billing", owner=other),
        b.pod("tolerant", tolerations=[{"operator": "Exists"}]),
        b.pod("by-value", tolerations=[taint | {"value": "nodeshutdown"}]),
        b.pod("for-a-while", tolerations=[taint | {"operator": "Exists", "tolerationSeconds": 60}]),
        b.pod("wrong-effect", tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]),
        b.pod("elsewhere", node="node-2"),
    )
    assert steps(plan) == ["RetainVolume pv-other-tmp", "RetainVolume pv-doomed", "FenceNode! node-1"]
    assert effects(plan) == [
        "claim-deleted doomed",
        "claim-deleted other-tmp",
        "node-fenced node-1",
        *(f"pod-removed {name}" for name in ("for-a-while", "other", "stuck", "wrong-effect")),
        "volume-quarantined pv-doomed",
        "volume-quarantined pv-other-tmp",
    ]
    assert plan.confirmation == "node-1"


OLD = b.claim("data-db-0", uid="old")
IN_QUARANTINE = b.retained(OLD, on="node-9", name="pv-old")


@pytest.mark.parametrize(
    ("storage", "reason", "node"),
    [
        ([IN_QUARANTINE], "has not been recreated", "node-9"),
        ([IN_QUARANTINE, b.claim("data-db-0", bound=False)], "has no PV yet", "node-9"),
        ([], "does not exist", ""),
        ([b.claim("data-db-0", phase="Lost")], "has lost its PV", ""),
        ([b.claim("data-db-0", bound=False, annotations={SELECTED: "node-9"})], "which is gone", "node-9"),
        ([b.stored("data-db-0", annotations={SELECTED: "node-1"})], "out of service", "node-1"),
        ([b.stored("data-db-0"), attachment("pv-data-db-0", "node-9")], "still attached", "node-9"),
    ],
)
def test_a_replacement_that_a_dead_node_left_pending_is_reported(storage, reason, node):
    db = b.stateful_set()
    finding = findings(RULE, NODES["fenced"], db, b.member(db, 0, node=None)[0], storage)["db-0"]
    assert reason in finding.summary
    assert (finding.node, finding.remedies, finding.impact.blocked_replicas) == (node, (), 1)


def test_a_clone_sets_replacement_is_known_under_its_new_id():
    web = b.clone_set()
    left = b.retained(b.member_claims(web, "a")[0], on="node-9")
    waiting = b.member(web, "b", node=None, age=1)[0]
    assert findings(RULE, web, left, waiting, b.claim("data-web-b", bound=False))["web-b"].node == "node-9"


@pytest.mark.parametrize(
    ("age", "storage"),
    [
        (5, []),
        (b.DAY, [b.claim("data-db-0", bound=False)]),
        (b.DAY, b.stored("data-db-0", annotations={SELECTED: "long-gone"})),
        (b.DAY, b.stored("data-db-0", on="node-9", annotations={SELECTED: "node-9"})),
    ],
)
def test_other_pending_pods_are_not_its_concern(age, storage):
    db = b.stateful_set()
    assert offers(RULE, b.node(), db, b.member(db, 0, node=None, age=age)[0], storage) == {}


@pytest.mark.parametrize(
    ("node", "phase", "remedies", "cause"),
    [
        ("down", "Running", ["fence"], "unreachable"),
        ("fenced", "Running", [], "out of service"),
        ("ready", "Running", [], "is alive"),
        ("down", "Failed", [], "waits on the finalizer batch.kubernetes.io/job-tracking"),
    ],
)
def test_a_jobs_tracking_finalizer_is_the_cause_only_once_the_pod_has_ended(node, phase, remedies, cause):
    pod = b.pod(deleted=900, phase=phase, finalizers=["batch.kubernetes.io/job-tracking"])
    finding = findings(RULE, NODES[node], pod)["app"]
    assert ([remedy.name for remedy in finding.remedies], cause in finding.summary) == (remedies, True)


CORDONED = b.node("node-9", unschedulable=True)


@pytest.mark.parametrize(
    ("nodes", "volume", "pod", "state"),
    [
        (CORDONED, {}, {}, "cordoned"),
        (CORDONED, {"driver": "unknown.example.com"}, {}, "cordoned"),
        (CORDONED, {"driver": "driver.longhorn.io"}, {}, "cordoned"),
        ([], {"driver": "driver.longhorn.io"}, {}, "gone"),
        ([], {"age": 600}, {}, "gone"),
        (CORDONED, {}, {"age": 5}, None),
        (CORDONED, {}, {"tolerations": [{"operator": "Exists"}]}, None),
        (b.node("node-9"), {}, {}, None),
    ],
)
def test_a_pod_whose_pv_is_pinned_to_a_node_that_takes_none_is_a_blocked_replica(nodes, volume, pod, state):
    claim = b.claim()
    scene = [
        nodes,
        claim,
        b.volume(claim, on="node-9", **volume),
        b.pod(node=None, claims=["scratch"], **pod),
    ]
    told = [
        (each.summary.rpartition(" on ")[2], each.impact.blocked_replicas, each.remedies)
        for each in findings(RULE, scene).values()
    ]
    assert told == ([(f"node-9, which is {state}.", 1, ())] if state else [])
