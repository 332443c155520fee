"""A plan that an earlier release left in mid-flight goes on from what that release remembered."""

import json

import msgspec
import pytest

from reconciler import steps
from reconciler.executor.handlers import HANDLERS
from reconciler.executor.progress import StepProgress

OWNER = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web", "uid": "w"}
# As the first release wrote them.
STORED = {
    steps.RetainVolume: {"retained by": "7"},
    steps.DetachClaims: {"owner": OWNER, "nudged": True},
    steps.AwaitReplacement: {"siblings": ["a", "b"]},
    steps.FenceNode: {"renewed": "2026-01-01 00:00:00+00:00", "first_look": 1767225700.5},
    steps.DeletePodGroup: {"manifest": {"kind": "PodGroup", "metadata": {"name": "g"}}, "gone": 1767225700.5},
    steps.ReplacePods: {"spec": "0f3a"},
    steps.SetReplicas: {"listed before": ["web-a"], "halt": "Halted.", "halted at": 0, "not halted": True},
    steps.AwaitScale: {
        "owners": ["w"],
        "pods": {"a": "web-a"},
        "claims": {"c": "data-web-a"},
        "uncertain pods": ["web-a"],
        "uncertain claims": ["data-web-a"],
    },
}


@pytest.mark.parametrize("kind", STORED, ids=lambda kind: kind.__name__)
def test_every_stored_key_reaches_the_handler_and_is_stored_again(kind):
    text = json.dumps({"state": "running", "memo": STORED[kind] | {"refusal": "HTTP 429", "left": True}})
    record = msgspec.json.decode(text, type=StepProgress)

    memo = HANDLERS[kind](None, record, None, None).memo

    assert isinstance(memo, msgspec.Struct)
    assert json.loads(msgspec.json.encode(record))["memo"] == STORED[kind]
