"""Each way of installing gives a product that works far from the checkout.

Nothing is downloaded. The new environment borrows from this one the packages that Fleetkeeper declares, and
no others, so a dependency that is installed only for development fails here.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.lab import manifests
from tests.lab.laptop import Laptop
from tests.lab.product import SHORT_WAITS, start_product
from tests.lab.tools import CHECKOUT
from tests.lab.waiting import eventually
from tests.reconciler.executor import states

pytestmark = pytest.mark.timeout(900)

PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def borrow(requirements, folder):
    """Link the installed packages that these requirements need, directly or not, into `folder`."""
    folder.mkdir(exist_ok=True)
    pending, seen = [Requirement(each) for each in requirements], set()
    while pending:
        requirement = pending.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        package = metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(package.locate_file(top))
        for needed in map(Requirement, package.requires or []):
            if not needed.marker or any(
                needed.marker.evaluate({"extra": e}) for e in {"", *requirement.extras}
            ):
                pending.append(needed)
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree, without what tools leave in it."""
    copy = tmp_path_factory.mktemp("source") / "fleetkeeper"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    shutil.copy(CHECKOUT / ".gitignore", copy)
    return copy


def wheel(source, folder):
    # With neither --wheel nor --sdist, the wheel is built from the source archive, which checks that too.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    [built] = folder.glob("*.whl")
    return built


def git_url(source, folder):
    env = {"PATH": os.environ["PATH"]}
    git = ["git", f"--git-dir={folder}/repository", f"--work-tree={source}"]
    run(*git, "init", env=env)
    run(*git, "add", "--all", env=env)
    run(
        *git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=test", env=env
    )
    return f"git+file://{folder}/repository"


@pytest.fixture(params=[wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def program(request, source, tmp_path):
    prefix = tmp_path / "venv"
    venv.create(prefix, with_pip=True, symlinks=True)
    [packages] = prefix.glob("lib/python*/site-packages")
    borrow(PYPROJECT["project"]["dependencies"], packages)
    build_tools = borrow(PYPROJECT["build-system"]["requires"], tmp_path / "build-tools")
    offline = ["--isolated", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    env = {"PATH": os.environ["PATH"], "HOME": tmp_path, "PYTHONPATH": build_tools}
    run(prefix / "bin" / "pip", "install", *offline, request.param(source, tmp_path), cwd=tmp_path, env=env)
    assert (packages / "fleet" / "settings.py").is_file()
    return prefix / "bin" / "fleetkeeper"


def test_an_install_serves_the_dashboard_scans_connects_and_fixes(program, lab, namespace, page, tmp_path):
    volume = lab.volume_of(lab.bound_claim(namespace, "scratch"))
    lab.wait_ready(lab.create(manifests.pod(namespace, "web")))
    with start_product({"KUBECONFIG": str(lab.user().kubeconfig)}, program) as product:
        failed = []
        page.on("response", lambda reply: reply.status >= 400 and failed.append(reply.url))
        page.goto(eventually(lambda: re.search(r"http://\S+", product.output()))[0])
        # `up` moves a browser to a host name of its own, where its session is.
        site = product.url.replace("127.0.0.1", "fleetkeeper.localhost")
        for path in ("/", "/api/docs/"):
            assert page.goto(site + path).url == site + path
            assert page.evaluate(
                "[...document.styleSheets].some(sheet => sheet.href && sheet.cssRules.length)"
            )
        assert failed == []
        page.goto("about:blank")
        eventually(lambda: product.admin.get("clusters/lab/")["last_read_at"], interval=0.5)

        dump = tmp_path / "dump.json"
        dump.write_text(lab.kubectl("get", "nodes,pods,pvc,pv", "--all-namespaces", "--output=json"))
        report = json.loads(
            product.cli("scan", "--file", dump, "--at", "2999-01-01T00:00:00Z", "-o", "json").stdout
        )
        found = [
            each["object"]["name"] for each in report["findings"] if each["object"]["namespace"] == namespace
        ]
        assert found == ["scratch"]

        (tmp_path / "laptop").mkdir()
        laptop = Laptop(product, lab.kubeconfig, tmp_path / "laptop").log_in(product.admin)
        assert laptop.run("command -v fleetkeeper").strip() == str(program)
        laptop.run(f"fleetkeeper connect prod --protect {namespace} --yes")
        assert lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
        assert product.admin.patch("clusters/prod/", {"policy": SHORT_WAITS})["credentials_renew"]
        product.admin.wait_for_finding("orphan-claim", "scratch", "quarantine", cluster="prod")
        laptop.run(f"fleetkeeper fix pvc/scratch -n {namespace} --cluster prod --yes")
        assert states.in_quarantine(lab, volume)
        laptop.run("fleetkeeper disconnect prod --yes")

        assert product.children[0].stop(signal.SIGINT) == 0
