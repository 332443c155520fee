import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.scan import scan
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps, withheld

RULE = "lost-volume"
DB = b.stateful_set()
POD, CLAIM, VOLUME = b.member(DB, 0, node=None, on="node-9")
RELEASE, EXPLAIN, QUIET = {"pv-data-db-0": ["release"]}, {"pv-data-db-0": []}, {}
KEEP = {"fleetkeeper.io/keep": "true"}
ZONE = "topology.kubernetes.io/zone"


def terms(*each):
    return {"required": {"nodeSelectorTerms": list(each)}}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def field(name):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}


@pytest.mark.parametrize(
    ("nodes", "waiting", "idle"),
    [
        ([], RELEASE, RELEASE),
        ([b.node("node-9")], QUIET, QUIET),
        ([b.node("node-9", fenced=True)], QUIET, QUIET),
        ([b.node("node-9", unschedulable=True)], QUIET, QUIET),
        ([b.node("node-9", ready=False)], EXPLAIN, QUIET),
        ([b.node("node-9", ready=False, fenced=True)], RELEASE, QUIET),
        ([b.node("ip-9.internal", labels={b.HOSTNAME: "node-9"})], QUIET, QUIET),
        ([b.node("node-9", labels={b.HOSTNAME: "renamed"})], QUIET, QUIET),
        (
            [
                b.node("node-9", ready=False, fenced=True),
                b.node("twin", ready=False, labels={b.HOSTNAME: "node-9"}),
            ],
            EXPLAIN,
            QUIET,
        ),
    ],
)
def test_the_state_of_its_nodes(nodes, waiting, idle):
    assert offers(RULE, b.node(), nodes, DB, CLAIM, VOLUME, POD) == waiting
    assert offers(RULE, b.node(), nodes, DB, CLAIM, VOLUME) == idle


@pytest.mark.parametrize(
    ("affinity", "expected"),
    [
        (b.affinity({b.HOSTNAME: "node-9"}, {b.HOSTNAME: "node-1"}), QUIET),
        (b.affinity({b.HOSTNAME: "node-9", ZONE: "a"}), RELEASE),
        (b.affinity({b.HOSTNAME: "node-1", ZONE: "b"}), QUIET),
        (b.affinity({"topology.topolvm.io/node": "node-1"}), QUIET),
        (terms(expression(b.HOSTNAME, "In", "node-9", "node-1")), QUIET),
        (terms(expression(b.HOSTNAME, "NotIn", "node-9")), QUIET),
        (terms(expression(b.HOSTNAME, "NotIn", "node-1")), RELEASE),
        (terms(expression(ZONE, "Exists")), QUIET),
        (terms(expression("rack", "DoesNotExist")), QUIET),
        (terms(expression("disks", "Gt", "3")), QUIET),
        (terms(expression("disks", "Lt", "3")), RELEASE),
        (terms(expression("disks", "Near", "3")), EXPLAIN),
        (terms(field("node-1")), QUIET),
        (terms(field("node-9")), EXPLAIN),
        (terms(expression(b.HOSTNAME, "In", "node-9"), field("node-8")), EXPLAIN),
        (terms({}), EXPLAIN),
        (terms(), QUIET),
        (None, QUIET),
    ],
)
def test_affinity(affinity, expected):
    volume = b.volume(CLAIM, on="node-9", nodeAffinity=affinity)
    assert offers(RULE, b.node(labels={ZONE: "a", "disks": "4"}), DB, POD, CLAIM, volume) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"local": None, "hostPath": {"path": "/data"}}, RELEASE),
        ({"driver": "topolvm.io"}, RELEASE),
        ({"driver": "local.csi.openebs.io"}, RELEASE),
        ({"driver": "zfs.csi.openebs.io"}, RELEASE),
        ({"driver": "local.csi.aliyun.com"}, RELEASE),
        ({"driver": "disks.example.com"}, RELEASE),
        ({"driver": "unknown.example.com"}, RELEASE),
        ({"driver": "driver.longhorn.io"}, QUIET),
        ({"driver": "linstor.csi.linbit.com"}, QUIET),
        ({"local": None, "nfs": {"server": "files"}}, QUIET),
    ],
)
def test_what_is_node_local(source, expected):
    policy = Policy(local_drivers=("disks.example.com", "driver.longhorn.io"))
    assert offers(RULE, DB, POD, CLAIM, b.volume(CLAIM, on="node-9", **source), policy=policy) == expected


@pytest.mark.parametrize(
    "scene",
    [
        [b.member(DB, 0, node="node-1")[0], CLAIM, VOLUME],
        [POD, b.claim("data-db-0", annotations={"volume.kubernetes.io/selected-node": "node-1"}), VOLUME],
        [POD, CLAIM, b.volume(CLAIM, on="node-9", owner=b.node())],
    ],
)
def test_a_relabelled_node_is_known_by_other_records(scene):
    assert offers(RULE, b.node(), DB, scene) == QUIET


def test_young_quarantined_or_with_nodes_unread_it_is_not_lost():
    assert offers(RULE, DB, POD, CLAIM, b.volume(CLAIM, on="node-9", age=3599)) == QUIET
    assert offers(RULE, b.retained(CLAIM, on="node-9")) == QUIET
    assert offers(RULE, DB, POD, CLAIM, VOLUME, unread=[kinds.NODE]) == QUIET


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        ([CLAIM, VOLUME], "would recreate PVC data-db-0"),
        ([b.stateful_set(replicas=0), CLAIM, VOLUME], "would recreate PVC"),
        ([b.stateful_set(ordinals={"start": 1}), CLAIM, VOLUME], "would recreate PVC"),
        ([b.stateful_set(deleted=1), POD, CLAIM, VOLUME], "would recreate PVC"),
        ([b.stateful_set(generation=2), POD, CLAIM, VOLUME], "not seen yet"),
        ([DB, POD, b.claim("data-db-0", annotations=KEEP), VOLUME], "marked to be kept"),
        ([DB, POD, CLAIM, b.volume(CLAIM, on="node-9", annotations=KEEP)], "marked to be kept"),
        ([DB, POD, CLAIM, b.volume(CLAIM, on="node-9", deleted=5)], "cannot be kept in quarantine"),
        ([DB, POD, b.claim("data-db-0", deleted=5), VOLUME], "already being deleted"),
        ([DB, b.member(DB, 0, node="node-9", deleted=900)[0], CLAIM, VOLUME], "must be removed first"),
        ([DB, b.member(DB, 0, node=None, finalizers=["a/b"])[0], CLAIM, VOLUME], "finalizer a/b"),
        ([DB, POD, CLAIM, VOLUME, b.pod("backup", node=None, claims=["data-db-0"])], "backup names"),
        ([DB, POD, b.claim("data-db-0", bound=False), VOLUME], "not bound to it"),
        ([VOLUME], "did not find its PVC"),
    ],
)
def test_when_release_is_withheld(scene, reason):
    assert reason in withheld(findings(RULE, scene)["pv-data-db-0"])


def test_release_quarantines_then_deletes_the_claim_and_the_pod():
    plan = fix(VOLUME, RULE, "release", DB, POD, CLAIM, VOLUME)
    assert steps(plan) == [
        "RetainVolume pv-data-db-0",
        "DeleteClaim! data-db-0",
        "DeletePod+ db-0",
        "AwaitReplacement db",
    ]
    assert effects(plan) == [
        "claim-deleted data-db-0",
        "pod-replaced db-0",
        "volume-quarantined pv-data-db-0",
    ]
    assert plan.steps[-1].ready_without == b.ref(CLAIM)
    assert b.ref(DB) in plan.touched
    finding = findings(RULE, DB, POD, CLAIM, VOLUME)["pv-data-db-0"]
    assert (finding.node, finding.namespace, finding.impact.blocked_replicas) == ("node-9", "shop", 1)


def test_release_takes_all_of_a_replicas_lost_claims_or_none():
    db = b.stateful_set(templates=["data", "logs", "remote"])
    scene = [db, b.member(db, 0, node=None)[0], CLAIM, VOLUME, b.stored("remote-db-0")]
    plan = fix(VOLUME, RULE, "release", scene, b.stored("logs-db-0", on="node-9"))
    assert steps(plan)[2:4] == ["DeleteClaim! data-db-0", "DeleteClaim+ logs-db-0"]
    assert "remote" not in " ".join(effects(plan))
    for other in ({"annotations": KEEP}, {"age": 5}):
        assert offers(RULE, scene, b.stored("logs-db-0", on="node-9", **other))["pv-data-db-0"] == []


def test_a_clone_set_without_reuse_loses_its_pods_other_claims_too():
    web = b.clone_set(version="v1beta1", templates=["data", "remote"])
    pod, claim, volume, remote, _ = b.member(web, "a", node=None, on="node-9")
    plan = fix(volume, RULE, "release", web, pod, claim, volume, remote, b.volume(remote))
    assert steps(plan)[:3] == [
        "RetainVolume pv-data-web-a",
        "RetainVolume pv-remote-web-a",
        "DeleteClaim! data-web-a",
    ]


def test_a_clone_set_does_not_make_a_spare_claim_again():
    web = b.clone_set()
    assert offers(RULE, web, b.member(web, "a"), b.member_claims(web, "b", on="node-9")) == {
        "pv-data-web-b": []
    }


@pytest.mark.parametrize(
    ("options", "others", "expected"),
    [
        ({}, [], ["delete"]),
        ({"phase": "Released", "claimRef": {"name": "old", "uid": "old"}}, [], ["delete"]),
        ({"claimRef": {"namespace": "shop", "name": "soon"}}, [], []),
        ({}, [b.claim("spare", phase="Pending")], []),
        ({"annotations": KEEP}, [], []),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "disks"}}, [], []),
        ({"deleted": 5}, [], []),
    ],
)
def test_a_volume_that_is_not_bound(options, others, expected):
    assert offers(RULE, b.volume(on="node-9", **options), others) == {"pv-spare": expected}


def test_deleting_it_takes_the_typed_confirmation():
    volume = b.volume(on="node-9")
    plan = fix(volume, RULE, "delete", volume)
    assert (steps(plan), plan.confirmation) == (["DeleteVolume! pv-spare"], "pv-spare")


def test_a_replica_with_two_lost_volumes_is_blocked_once():
    db = b.stateful_set(templates=["data", "logs"])
    found = findings(RULE, db, b.member(db, 0, node=None, on="node-9"))
    assert [finding.impact.blocked_replicas for finding in found.values()] == [1, 0]


def test_it_says_when_an_ordered_set_would_not_make_the_replacement_yet():
    db = b.stateful_set(replicas=2)
    first, second = (b.member(db, ordinal, node=None, on="node-9") for ordinal in (0, 1))
    assert "waits for db-0" in fix(second[2], RULE, "release", db, first, second).notes[-1]
    assert len(fix(first[2], RULE, "release", db, first, second).notes) == 1


RELEASED = b.volume(b.claim(), phase="Released", policy="Retain", on="node-9")
HELD = [b.stored(on="node-9", deleted=b.DAY), b.pod(claims=["scratch"], node="node-9", phase="Failed")]


@pytest.mark.parametrize(
    ("scene", "unread", "gib"),
    [
        ([DB, CLAIM, VOLUME, POD], [], {RULE: 10}),
        (RELEASED, [], {RULE: 10, "released-volume": 0}),
        (RELEASED, [kinds.NODE], {"released-volume": 10}),
        ([RELEASED, b.node("node-9", ready=False)], [], {"released-volume": 10}),
        (b.stored(on="node-9"), [], {RULE: 0, "orphan-claim": 10}),
        (HELD, [], {RULE: 0, "stuck-claim": 10}),
    ],
)
def test_the_bytes_of_a_volume_count_once(scene, unread, gib):
    report = scan(b.snapshot(b.node(), scene, unread=unread), Policy(), b.NOW)
    assert {found.rule: found.impact.bytes // b.GIB for found in report.findings} == gib


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([{"topology.example.com/node": "node-9"}], RELEASE),
        ([{"example.com/nodename": "node-9", "example.com/zone": "a"}], RELEASE),
        ([{"topology.kubernetes.io/zone": "node-9"}], QUIET),
        ([{"example.com/node-pool": "node-9"}], QUIET),
        ([{b.HOSTNAME: "node-8"}, {b.HOSTNAME: "node-9"}], QUIET),
    ],
)
def test_an_unknown_driver_counts_if_it_pins_its_pv_to_one_node(terms, expected):
    volume = b.volume(CLAIM, driver="unknown.example.com", nodeAffinity=b.affinity(*terms))
    assert offers(RULE, DB, POD, CLAIM, volume) == expected


def test_an_unknown_drivers_pv_is_not_removed_as_its_disk_may_be_elsewhere():
    assert offers(RULE, b.volume(on="node-9", driver="unknown.example.com")) == {"pv-spare": []}


KAFKA = b.manifest("example.com/v1", "Kafka", "events")
MANAGED = {"app.kubernetes.io/managed-by": "kafka-operator"}


def operators_replica(top=KAFKA, *, pod_labels=MANAGED, **claim):
    brokers = b.manifest("example.com/v1", "PodSet", "brokers", owner=top)
    pod = b.pod("broker-0", claims=["log"], node=None, owner=brokers, labels=pod_labels)
    return [top, brokers, pod, b.node(), *b.stored("log", on="node-9", **claim)]


@pytest.mark.parametrize(
    ("scene", "offered"),
    [
        (operators_replica(owner=KAFKA, pod_labels={}), ["release"]),
        (operators_replica(labels=MANAGED), ["release"]),
        (operators_replica(), []),
        (operators_replica(labels=MANAGED, pod_labels={}), []),
        (operators_replica(labels=MANAGED | KEEP), []),
        (operators_replica(labels=MANAGED, owner=DB), []),
        (operators_replica(b.manifest("example.com/v1", "Kafka", "events", deleted=5), owner=KAFKA), []),
        (operators_replica(b.manifest("example.com/v1", "TrainingJob", "events"), labels=MANAGED), []),
    ],
)
def test_an_operators_replica_is_released_only_if_that_operator_made_the_claim(scene, offered):
    assert offers(RULE, scene) == {"pv-log": offered}


def test_an_operators_release_retains_the_volumes_that_the_operator_could_delete_too():
    scene = operators_replica(owner=KAFKA)
    plan = fix(scene[-1], RULE, "release", scene, b.stored("other", owner=KAFKA))
    assert steps(plan) == [
        *("RetainVolume pv-log", "RetainVolume pv-other"),
        *("DeleteClaim! log", "DeletePod+ broker-0", "AwaitReplacement brokers"),
    ]
    assert "recreates a missing PVC" in plan.warnings[-1]
