"""Properties of every rule, over seeded random clusters."""

import json
import random
import re
from datetime import timedelta

import pytest

from reconciler.model import kinds
from reconciler.model.policy import Policy
from reconciler.planner.claim_lookup import explain_claim
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Change
from reconciler.planner.request import FixFinding
from reconciler.planner.requests.quarantine import quarantined_volumes
from reconciler.planner.scan import scan
from reconciler.steps import RetainVolume
from tests import builders as b

SEEDS = range(15)
POLICY = Policy()
NODES = ["ready", "ready", "down", "fenced", "gone"]
POD_STATES = [{}, {}, {}, {"node": None}, {"deleted": 900}, {"phase": "Failed"}, {"phase": "Succeeded"}]


def cluster(seed):
    rng = random.Random(seed)

    def pod_state():
        return {"node": rng.choice(NODES), **rng.choice(POD_STATES)}

    def disk():
        return rng.choice([None, None, *NODES])

    scene = [b.node("ready"), b.node("down", ready=False), b.node("fenced", ready=False, fenced=True)]
    for number in range(4):
        name, replicas = f"set{number}", rng.randrange(3)
        options = {"replicas": replicas, "templates": rng.choice([["data"], ["data", "logs"]])}
        if rng.random() < 0.5:
            owner = b.stateful_set(name, **options)
        else:
            owner = b.clone_set(name, version=rng.choice(["v1alpha1", "v1alpha1", "v1beta1"]), **options)
        scene += [owner, b.pod_group(owner), [b.autoscaler(owner, most=3)] * (rng.random() < 0.2)]
        for suffix in range(replicas + rng.randrange(3)):
            runs = rng.random() < (0.9 if suffix < replicas else 0.2)
            scene.append(b.member(owner, suffix, on=disk(), **pod_state())[0 if runs else 1 :])
    for number in range(5):
        name = f"claim-{number}"
        pod = b.pod(f"app{number}", claims=[name], **pod_state())
        options = rng.choice([{}, {}, {"deleted": 900}, {"age": 5}, {"owner": pod}])
        scene += [b.stored(name, on=disk(), **options), [pod] * (rng.random() < 0.5)]
    return list(b.flatten([scene, b.volume(on=rng.choice(NODES))]))


def findings_in(snapshot):
    return scan(snapshot, POLICY, b.NOW).findings


def plans(snapshot, findings=None):
    requests = (
        FixFinding(finding.object, finding.rule, remedy.name)
        for finding in (findings_in(snapshot) if findings is None else findings)
        for remedy in finding.remedies
    )
    return {request: make_plan(snapshot, POLICY, b.NOW, request) for request in requests}


def deleting(name, offered):
    return {
        r for r, plan in offered.items() if name in (ref.name for ref in plan.objects(Change.CLAIM_DELETED))
    }


def users_of(name):
    return [
        b.pod("newcomer", node="ready", claims=[name]),
        b.pod("newcomer", node=None, claims=[name]),
        b.workload("Deployment", "newcomer", replicas=0, claims=[name]),
        b.manifest("kubeflow.org/v1", "Notebook", "newcomer", volumes=b.mounts(name)),
        b.claim("newcomer", bound=False, dataSource={"kind": "PersistentVolumeClaim", "name": name}),
    ]


def test_the_clusters_reach_every_remedy():
    reached = {(r.rule, r.remedy) for seed in SEEDS for r in plans(b.snapshot(cluster(seed)))}
    assert reached >= {
        *(("orphan-claim", remedy) for remedy in ("quarantine", "delete")),
        *(("stuck-pod", remedy) for remedy in ("detach-claims", "fence", "force-delete", "delete")),
        *(("lost-volume", remedy) for remedy in ("release", "delete")),
        ("stuck-claim", "delete-finished-pods"),
        ("leaked-podgroup", "delete"),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_new_user_of_a_claim_never_adds_a_remedy_that_deletes_it(seed):
    scene = cluster(seed)
    before = plans(b.snapshot(scene))
    names = [each["metadata"]["name"] for each in scene if each["kind"] == "PersistentVolumeClaim"]
    for name in random.Random(seed).sample(names, 4):
        for user in users_of(name):
            after = deleting(name, plans(b.snapshot(scene, user)))
            assert after <= deleting(name, before)
            assert "orphan-claim" not in {request.rule for request in after}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_unread_kind_adds_no_finding_and_neither_adds_nor_changes_a_plan(seed):
    scene = cluster(seed)
    whole = b.snapshot(scene)
    before, found = plans(whole), {(f.rule, f.object) for f in findings_in(whole)}
    for kind in (*kinds.KNOWN, kinds.CUSTOM):
        partial = b.snapshot(scene, unread=[kind])
        left = findings_in(partial)
        assert {(f.rule, f.object) for f in left} <= found, kind
        assert all(before.get(request) == plan for request, plan in plans(partial, left).items()), kind


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_objects_changes_nothing(seed):
    scene = cluster(seed)
    ordered, shuffled = b.snapshot(scene), b.snapshot(random.Random(seed).sample(scene, len(scene)))
    assert scan(shuffled, POLICY, b.NOW) == scan(ordered, POLICY, b.NOW)
    assert plans(shuffled) == plans(ordered)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_plan_retains_the_claims_that_it_costs_and_then_checks_again(seed):
    for plan in plans(b.snapshot(cluster(seed))).values():
        deleted, protected = plan.objects(Change.CLAIM_DELETED), plan.objects(Change.VOLUME_PROTECTED)
        if all(isinstance(step, RetainVolume) for step in plan.steps):
            assert (deleted, protected) == ([], [step.target for step in plan.steps])
            continue
        *retains, first = plan.steps[: len(deleted) + len(protected) + 1]
        assert all(isinstance(step, RetainVolume) for step in retains)
        assert {step.claim for step in retains if step.target not in protected} == set(deleted)
        assert [step for step in plan.steps if step.recheck] == [first]


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00"])
def test_times_at_the_ends_of_the_calendar_read_as_unknown(time):
    volume = b.retained(b.claim())
    volume["status"]["lastPhaseTransitionTime"] = time
    edited = re.sub(
        r'(Timestamp|Time)": "[^"]+"', rf'\1": "{time}"', json.dumps([cluster(0), b.stored("idle")])
    )
    snapshot = b.snapshot(json.loads(edited), volume)
    verdict = explain_claim(snapshot, POLICY, b.NOW, "shop", "idle")
    assert "created at an unknown time" in " ".join(verdict.reasons)
    assert quarantined_volumes(snapshot, POLICY)[0].since == b.NOW - timedelta(days=1)
    summaries = [finding.summary for finding in scan(snapshot, POLICY, b.NOW).findings]
    assert not any(time[:5] in summary for summary in summaries)
