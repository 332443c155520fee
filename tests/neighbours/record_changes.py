"""Record what real Argo CD and Flux delete: `python -m tests.neighbours.record_changes DIR [NAME_PREFIX...]`.

DIR is as for `make test-real`. Each change is first checked against the live cluster, by the command and with
the printed role, and then committed. The cases in tests/cases/gitops.jsonl.gz are replaced by name.
"""

import gzip
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import yaml

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from reconciler.sources.repository.checkout import Checkout
from reconciler.sources.repository.since import rendered_since
from tests.lab.api import ApiError
from tests.lab.manifests import pod
from tests.lab.neighbours.argo import REFRESH, start_argo
from tests.lab.neighbours.flux import start_flux
from tests.lab.neighbours.repository import Repository
from tests.lab.objects import annotations_of, condition_of, is_deleted, name_of, phase_of, timestamp, uid_of
from tests.lab.real_controllers import start_real_lab
from tests.lab.tools import tool
from tests.lab.waiting import eventually
from tests.neighbours.gitops_changes import CHANGES, Stage

RECORDING = Path(__file__).parents[1] / "cases" / "gitops.jsonl.gz"
AT_ONCE = 6
QUIET_SECONDS = 2
MOST_ROUNDS = 25
DEPLOYERS = ("ApplicationSet", "Application", "Kustomization", "HelmRelease")
CONTENTS = ("PersistentVolumeClaim", "Pod", "StatefulSet", "CloneSet", "ControllerRevision", "ConfigMap")
FLUX_KINDS = ("GitRepository", "Kustomization", "HelmChart", "HelmRelease")
REQUESTED = "reconcile.fluxcd.io/requestedAt"


class Trial:
    def __init__(self, lab, repository, tool_name):
        self.lab, self.repository = lab, repository
        self.stage = Stage(tool_name, f"shop-{secrets.token_hex(3)}", repository.url)

    def git(self, *words):
        identity = ("-c", "user.name=Lab", "-c", "user.email=lab@lab.invalid")
        return subprocess.run(
            ["git", *identity, *words], cwd=self.repository.work_tree, capture_output=True, check=True
        )

    def write(self, tree):
        for folder, manifests in tree.items():
            path = self.repository.work_tree / folder
            shutil.rmtree(path, ignore_errors=True)
            # Argo CD does not prune an Application down to nothing by itself.
            anchor = {"name": folder} | ({"namespace": self.stage.other} if folder == "root" else {})
            manifests = [
                *manifests,
                *[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": anchor}] * (folder != "bootstrap"),
            ]
            texts = [each if isinstance(each, str) else yaml.safe_dump(each) for each in manifests]
            is_chart = self.stage.tool == "release" and folder not in ("root", "bootstrap")
            file = path / ("templates/all.yaml" if is_chart else "all.yaml")
            file.parent.mkdir(parents=True)
            file.write_text("---\n".join(texts))
            if is_chart:
                (path / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=Change")
        self.head = self.git("rev-parse", "HEAD").stdout.decode().strip()

    def own(self, *kinds):
        return [
            each
            for kind in kinds
            if kind in self.lab.resources
            for each in self.lab.list(kind)
            if self.stage.name in name_of(each)
        ]

    def contents(self):
        return [each for kind in CONTENTS for each in self.lab.list(kind, self.stage.name)]

    def claims(self):
        return self.lab.list("PersistentVolumeClaim", self.stage.name)

    def settle(self):
        """Ask every deployer to reconcile, until all are done and two more rounds change nothing."""
        kinds = ("Application",) if self.stage.tool == "argo" else FLUX_KINDS
        states = []
        for _ in range(MOST_ROUNDS):
            for each in self.own(*kinds):
                self._reconcile(each)
            time.sleep(QUIET_SECONDS)
            deployers = self.own(*DEPLOYERS)
            versions = [(uid_of(each), each["metadata"]["resourceVersion"]) for each in self.contents()]
            states.append(([(uid_of(each), each["spec"]) for each in deployers], versions))
            if not all(map(self._is_done, deployers)):
                states.clear()
            elif states[-3:] == [states[-1]] * 3:
                return
        raise AssertionError(f"It does not come to rest: {[each.get('status') for each in deployers]}")

    def _is_done(self, deployer):
        """Return whether it has acted on the newest commit, with its present spec."""
        status, spec = deployer.get("status", {}), deployer["spec"]
        if is_deleted(deployer) or deployer["kind"] == "ApplicationSet":
            return not is_deleted(deployer)
        if deployer["kind"] != "Application":
            ready = condition_of(deployer, "Ready")
            return (
                ready.get("status") == "True"
                and ready["observedGeneration"] == deployer["metadata"]["generation"]
            )
        sync, last = status.get("sync", {}), status.get("operationState", {})
        compared = sync.get("comparedTo", {})
        current = sync.get("revision") == self.head and all(
            compared.get(p) == spec[p] for p in ("source", "destination")
        )
        result = last.get("syncResult", {})
        # An object that may not be pruned leaves it OutOfSync for good.
        tried = last.get("phase") == "Succeeded" and (result["revision"], result["source"]) == (
            self.head,
            spec["source"],
        )
        return current and "operation" not in deployer and (sync["status"] == "Synced" or tried)

    def _reconcile(self, deployer):
        token, is_argo = secrets.token_hex(4), deployer["kind"] == "Application"

        def is_handled():
            now = self.lab.refresh(deployer)
            if now is None or is_deleted(now):
                return True
            return (
                REFRESH not in annotations_of(now)
                if is_argo
                else now.get("status", {}).get("lastHandledReconcileAt") == token
            )

        try:
            self.lab.patch(
                deployer,
                {"metadata": {"annotations": {REFRESH: "normal"} if is_argo else {REQUESTED: token}}},
            )
        except ApiError as error:
            assert error.status == 404, error
        eventually(is_handled, 180, interval=0.5)

    def snapshot(self):
        volumes = [self.lab.volume_of(claim) for claim in self.claims()]
        return [
            self.lab.get("Node", "", "node-1"),
            *self.own("Namespace", *DEPLOYERS),
            *self.contents(),
            *volumes,
        ]


def record(lab, reader, bystander, name):
    tool_name, change = CHANGES[name]
    with Repository() as repository, tempfile.TemporaryDirectory() as scratch:
        trial = Trial(lab, repository, tool_name)
        stage, folder = trial.stage, repository.work_tree
        before, after = change(stage)
        roots = (
            [stage.application("root", "root")]
            if tool_name == "argo"
            else [stage.source(), stage.kustomization("root", "root")]
        )
        trial.git("remote", "add", "origin", repository.url)
        trial.write(before | {"bootstrap": roots})
        trial.commit()
        for namespace in (stage.name, stage.other):
            lab.add_namespace(namespace)
        for each in roots:
            lab.create(each)
        trial.settle()
        claims = eventually(
            lambda: (now := trial.claims()) and all(phase_of(c) == "Bound" for c in now) and now
        )

        trial.write(after)
        command = [sys.executable, "-m", "fleet.cli", "check", "--since=HEAD", "bootstrap", "-o", "json"]
        checked = subprocess.run(
            [*command, f"--kubeconfig={reader}"], cwd=folder, capture_output=True, check=False
        )
        assert checked.stdout, checked.stderr
        [rendered] = rendered_since(Checkout(folder, Path(scratch)), "HEAD", [folder / "bootstrap"])[
            0
        ].values()
        case = {"name": name, "at": timestamp(), "base": rendered.base, "manifest": rendered.manifests}
        case |= {
            "snapshot": {"items": [bystander, *trial.snapshot()]},
            "live_verdict": json.loads(checked.stdout)["verdict"],
        }

        trial.commit()
        trial.settle()
        left = {uid_of(claim) for claim in trial.claims() if not is_deleted(claim)}
        case["deleted_claims"] = sorted(f"{stage.name}/{name_of(c)}" for c in claims if uid_of(c) not in left)
        for each in trial.own(*DEPLOYERS, "HelmChart", "GitRepository"):
            lab.patch(each, {"metadata": {"finalizers": None}})
            lab.delete(each)
        return case


def main(real, *prefixes):
    os.environ["PATH"] = f"{Path(tool('helm')).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    real, cases = Path(real).resolve(), {}
    if RECORDING.exists():
        cases = {
            case["name"]: case
            for case in map(json.loads, gzip.decompress(RECORDING.read_bytes()).splitlines())
        }
    names = [name for name in CHANGES if name.startswith(prefixes or "")]
    tools = {CHANGES[name][0] for name in names}
    with (
        start_real_lab(real, volcano=False) as lab,
        start_argo(lab, real, application_sets=True) if "argo" in tools else nullcontext(),
        start_flux(lab, real) if tools - {"argo"} else nullcontext(),
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        reader = lab.user(role_rules(Policy(), writes=False)).kubeconfig
        # A dump with no pod at all counts as partial.
        bystander = lab.create(pod("default", "bystander"))
        for name, job in [(name, pool.submit(record, lab, reader, bystander, name)) for name in names]:
            if job.exception():
                print(f"{name}: not recorded: {job.exception()!r}", flush=True)
                continue
            cases[name] = case = job.result()
            print(f"{name}: {case['live_verdict']}, deleted {len(case['deleted_claims'])}", flush=True)
            lines = "".join(f"{json.dumps(cases[each])}\n" for each in CHANGES if each in cases)
            RECORDING.write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
