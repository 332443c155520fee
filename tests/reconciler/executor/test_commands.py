"""The kubectl commands that a plan shows, run by a real shell against the real API server."""

import os
import shlex
import subprocess

import pytest

from reconciler import steps
from reconciler.model.meta import Ref
from reconciler.planner.request import Restore
from tests.lab.tools import tool
from tests.lab.waiting import eventually
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import propose, ref_of

pytestmark = pytest.mark.real


def replace(lab, namespace, connection):
    """By hand the new PV is retained with no note, so it is kept without being in quarantine."""
    claim, volume, earlier = setups.reinstalled(lab, namespace, connection)

    def achieved():
        swapped = lab.refresh(claim)["spec"]["volumeName"] == earlier["metadata"]["name"]
        return swapped and states.as_before(lab, earlier) and states.policy_of(lab, volume) == "Retain"

    return scenes.Scene(Restore(ref_of(earlier), replace=True), achieved)


@pytest.mark.parametrize(
    "stage", [scenes.restore, replace, scenes.adopt, scenes.detach_claims, scenes.fence, scenes.hold]
)
def test_the_commands_do_what_the_plan_does(lab, namespace, connection, stage):
    scene = stage(lab, namespace, connection)
    plan = propose(connection, scene.request)
    commands = [c for step in plan.steps for c in step.commands() if not c.endswith("--watch")]
    path = f"{tool('kubectl').parent}{os.pathsep}{os.environ['PATH']}"

    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(commands)],
        env=os.environ | {"KUBECONFIG": str(lab.kubeconfig), "PATH": path},
        check=True,
    )

    assert eventually(scene.achieved)


def test_a_name_stays_one_word():
    name = "x'; touch $(echo owned) #"
    step = steps.DeletePod(target=Ref("Pod", "shop", name, "1"), because="finished")

    [command] = step.commands()

    assert shlex.split(command) == ["kubectl", "delete", f"pods/{name}", "--namespace=shop"]
