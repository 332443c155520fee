"""What can be checked of the Dockerfile without building it. tests/nodes/ builds and runs it."""

import json
import shutil
import subprocess
import sys

import yaml

from tests.lab.tools import CHECKOUT

DOCKER = CHECKOUT / "docker"


def instructions(keyword):
    lines = (DOCKER / "Dockerfile").read_text().splitlines()
    return [line.removeprefix(keyword).strip() for line in lines if line.startswith(f"{keyword} ")]


def test_the_files_that_it_copies_are_enough_to_build_the_package(tmp_path):
    admitted = (DOCKER / "Dockerfile.dockerignore").read_text().splitlines()
    for *sources, target in (each.split() for each in instructions("COPY")):
        for source in sources:
            assert f"!{source}" in admitted
            copy = shutil.copytree if (CHECKOUT / source).is_dir() else shutil.copy
            copy(CHECKOUT / source, tmp_path / target)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target=wheel"], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("dist/fleetkeeper-*.whl"))) == 1


def test_it_runs_as_the_unprivileged_user_that_the_chart_expects():
    context = yaml.safe_load((DOCKER / "chart" / "values.yaml").read_text())["podSecurityContext"]
    assert instructions("USER") == [f"{context['runAsUser']}:{context['runAsGroup']}"] == ["10001:10001"]


def test_its_own_command_is_the_one_that_the_compose_tests_run():
    web = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["web"]
    [entrypoint], [command] = instructions("ENTRYPOINT"), instructions("CMD")
    assert json.loads(entrypoint) + json.loads(command) == ["fleetkeeper", *web["command"]]


def test_its_pg_dump_is_no_older_than_the_compose_files_server():
    server = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["postgres"]["image"]
    [argument] = instructions("ARG")
    version, _ = argument.removeprefix("BASE=postgres:").split("-")
    assert int(version) >= int(server.removeprefix("postgres:"))
