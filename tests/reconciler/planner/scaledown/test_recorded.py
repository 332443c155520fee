"""Scale-downs recorded from a real Kruise controller: the snapshot before, and what it then removed."""

import io
import json
from datetime import datetime
from functools import cache

import pytest

from reconciler.model.workload import Workload
from reconciler.planner.previews.scale_down import preview
from reconciler.sources.dump import read_dump
from tests.recorders.recordings import recordings

# These are from Kruise as it was in April 2024, and also say which pods were tied.
CASES = recordings("scaledowns")
NEWEST = recordings("scaledowns-kruise-1.9")
LUCKY = "min-ready-v1alpha1-48"
ALL = CASES | NEWEST


def read(dump):
    return read_dump([("case", io.BytesIO(json.dumps(dump).encode()))])


def predict(case, snapshot, strategy="controller"):
    [workload] = snapshot.all(Workload)
    return preview(snapshot, workload, case["replicas"], strategy, datetime.fromisoformat(case["at"]))


@cache
def predictions(name):
    """Return a recording's preview for each strategy. Several tests judge the same ones."""
    snapshot = read(ALL[name]["snapshot"])
    return {strategy: predict(ALL[name], snapshot, strategy) for strategy in ("controller", "keep-healthy")}


def predicted(name, strategy="controller"):
    return predictions(name)[strategy]


def test_every_recording_is_here():
    assert (len(CASES), len(NEWEST)) == (240, 72)


@pytest.mark.parametrize("name", sorted(ALL.keys() - {LUCKY}))
def test_the_prediction_is_what_kruise_did(name):
    case = ALL[name]
    result, observed = predicted(name), case["observed"]

    def certain(names):
        return {each for each in names if not each.endswith(tuple(result.uncertain_pods))}

    if name in CASES:
        assert set(result.uncertain_pods) == set(case["uncertain"])
    for key in ("removed_pods", "held_pods", "deleted_claims"):
        assert certain(getattr(result, key)) == certain(observed[key]), key
        assert len(getattr(result, key)) == len(observed[key]), key
    strategy = case["snapshot"]["items"][0]["spec"]["updateStrategy"]
    if not observed["held_pods"] and not strategy.get("rollingUpdate", strategy).get("maxSurge"):
        assert result.stalls == (len(result.pods) - len(observed["removed_pods"]) > case["replicas"])
    assert all(pod.reason and not pod.reason.startswith(" ") for pod in result.pods)


def test_a_stall_is_predicted_if_any_order_of_a_tie_would_stall():
    """A revision that goes whole is not sorted. Here Kruise happened to take the unavailable pod in time."""
    result, removed = predicted(LUCKY), set(NEWEST[LUCKY]["observed"]["removed_pods"])
    assert result.stalls
    assert set(result.removed_pods) < removed <= {*result.removed_pods, *result.uncertain_pods}


def test_few_predictions_excuse_themselves_by_a_tie():
    assert sum(bool(predicted(name).uncertain_pods) for name in NEWEST) <= len(NEWEST) // 6


def test_keep_healthy_reaches_every_target_and_never_leaves_fewer_running():
    for name, case in ALL.items():
        own, healthy = predicted(name), predicted(name, "keep-healthy")
        assert not healthy.uncertain_pods, name
        if not healthy.stalls:
            assert healthy.outcome.pods == case["replicas"], name
        assert not healthy.stalls or any(pod.health == "starting" for pod in healthy.pods), name
        assert healthy.outcome.running >= min(own.outcome.running, case["replicas"]), name


def test_the_beta_api_gives_the_same_predictions():
    for name, case in CASES.items():
        alpha, *rest = case["snapshot"]["items"]
        rolling = dict(alpha["spec"]["updateStrategy"])
        rolling["podUpdatePolicy"] = rolling.pop("type")
        scaling = {
            "enablePVCReuse": not alpha["spec"]["scaleStrategy"].get("disablePVCReuse"),
            "excludePreparingDelete": "labels" in alpha["metadata"],
        }
        spec = alpha["spec"] | {"updateStrategy": {"rollingUpdate": rolling}, "scaleStrategy": scaling}
        beta = alpha | {"apiVersion": "apps.kruise.io/v1beta1", "spec": spec}
        snapshot = read(case["snapshot"] | {"items": [beta, *rest]})
        assert predict(case, snapshot).pods == predicted(name).pods, name


@pytest.mark.parametrize(
    ("scene", "strategy", "running", "unschedulable", "stalls", "recreated"),
    [
        (0, "controller", 8, 5, True, 0),
        (0, "keep-healthy", 10, 0, False, 0),
        (1, "controller", 8, 2, False, 0),
        (1, "keep-healthy", 10, 0, False, 0),
        (2, "controller", 8, 2, False, 0),
        (2, "keep-healthy", 10, 0, False, 2),
    ],
)
def test_twenty_to_ten_with_half_unschedulable(scene, strategy, running, unschedulable, stalls, recreated):
    result = predicted(f"half-unschedulable-{scene}", strategy)
    assert (result.outcome.running, result.outcome.unschedulable) == (running, unschedulable)
    assert (result.stalls, result.outcome.pods) == (stalls, 13 if stalls else 10)
    assert len(result.recreated_pods) == recreated
    assert result.recreated_claims == tuple(f"data-{name}" for name in result.recreated_pods)
    assert not any(pod.updated for pod in result.pods if pod.name in result.recreated_pods)
