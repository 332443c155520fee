"""The kubectl commands that a plan shows, run by a real shell against the real API server."""

import os
import shlex
import subprocess

import pytest

from reconciler import steps
from reconciler.model.meta import Ref
from tests.lab.tools import tool
from tests.lab.waiting import eventually
from tests.reconciler.executor import scenes
from tests.reconciler.executor.harness import propose

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    "stage", [scenes.restore, scenes.replace, scenes.adopt, scenes.detach_claims, scenes.fence, scenes.hold]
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
