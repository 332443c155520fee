"""What must hold of every preview and plan, on seeded CloneSets with every feature mixed."""

import random

import pytest

from reconciler.model.policy import Policy
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Change, Refusal
from reconciler.planner.previews.scale_down import preview
from reconciler.planner.request import FixFinding, HoldUpdates, LiftHold, Scale
from reconciler.steps import RetainVolume, SetReplicas
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import HELD, HOOK, HOOKED, MARKED, PREPARING, ids, steps, web

ODDITIES = [{}] * 12 + [HOOKED, MARKED, PREPARING, {"ready": False}, {"age": 5}, {"node": "shared"}]


def any_cloneset(chance):
    counts = [chance.randrange(6), chance.randrange(6), chance.choice([0, 0, 2]), chance.choice([0, 0, 2])]
    excluding = {"apps.kruise.io/cloneset-scaling-exclude-preparing-delete": chance.choice(["true", "false"])}
    return web(
        *counts,
        pods={f"{state}{n}": chance.choice(ODDITIES) for state in ("old", "new") for n in range(6)},
        replicas=max(sum(counts) + chance.choice([0, 0, 0, -1, 1]), 0),
        partition=chance.choice([0, 0, 2, "50%", "100%"]),
        maxSurge=chance.choice([0, 0, 1, "50%"]),
        maxUnavailable=chance.choice([0, 1, 3, "20%"]),
        minReadySeconds=chance.choice([0, 60]),
        type=chance.choice(["ReCreate", "ReCreate", "InPlaceOnly"]),
        lifecycle=HOOK,
        labels=excluding,
        **chance.choice([{}, {}, HELD]),
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_plan_lets_a_claim_go_without_retaining_its_volume_first(seed):
    chance, planned = random.Random(seed), 0
    for _ in range(30):
        manifests = any_cloneset(chance)
        snapshot, target = b.snapshot(manifests), b.ref(manifests[0])
        replicas = chance.randrange(manifests[0]["spec"]["replicas"] + 1)
        scales = [Scale(target, replicas, strategy) for strategy in ("controller", "keep-healthy")]
        fixes = [FixFinding(target, "rollout-risk", remedy) for remedy in ("keep-claims", "resume")]
        for request in (*scales, *fixes, HoldUpdates(target), LiftHold(target)):
            try:
                made = make_plan(snapshot, Policy(), b.NOW, request)
            except Refusal:
                continue
            planned += 1
            retains = steps(made, RetainVolume)
            retained = set(ids(step.claim for step in retains))
            assert list(made.steps[: len(retains)]) == retains
            assert set(ids(made.objects(Change.CLAIM_DELETED, Change.POD_REMOVED))) <= retained
            assert not made.destroys_data or isinstance(request, LiftHold)
            if isinstance(request, Scale):
                shown = preview(snapshot, snapshot.workloads[target.uid], replicas, request.strategy, b.NOW)
                going = [pod.name for pod in shown.pods if pod.fate in ("removed", "held", "later")]
                assert not shown.stalls
                assert ids(steps(made, SetReplicas)[0].pods_to_delete) == ids(going)
                assert ids(made.objects(Change.POD_REMOVED)) == ids(going)
                assert set(ids(shown.recreated_pods)) <= retained
    assert planned >= 30
