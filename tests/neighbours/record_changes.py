"""Record what real Argo CD and Flux delete: `python -m tests.neighbours.record_changes DIR [NAME_PREFIX...]`.

DIR is as for `make test-real`. Each change is first checked against the live cluster, by the command and with
the printed role, and then committed. A case that tests/cases/gitops.jsonl.gz has is recorded again only
if its whole name is given.
"""

import gzip
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from pathlib import Path

import yaml

from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from reconciler.sources.repository.checkout import Checkout
from reconciler.sources.repository.since import rendered_since
from tests.lab.api import ApiError
from tests.lab.control_plane import start_lab
from tests.lab.manifests import pod
from tests.lab.neighbours.argo import REFRESH, start_argo
from tests.lab.neighbours.flux import start_flux
from tests.lab.neighbours.repository import Repository
from tests.lab.objects import annotations_of, condition_of, is_deleted, name_of, phase_of, timestamp, uid_of
from tests.lab.tools import tool
from tests.lab.waiting import eventually
from tests.neighbours.gitops_changes import CHANGES, Stage

RECORDING = Path(__file__).parents[1] / "cases" / "gitops.jsonl.gz"
AT_ONCE = 12
POLL_SECONDS = 3
PATIENCE = 240
MOST_ROUNDS = 6
ARGO_KINDS, FLUX_KINDS = ("ApplicationSet", "Application"), ("Kustomization", "HelmRelease")
CONTENTS = ("PersistentVolumeClaim", "Pod", "StatefulSet", "ControllerRevision", "ConfigMap")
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
            texts = [each if isinstance(each, str) else yaml.safe_dump(each) for each in manifests]
            is_chart = self.stage.tool == "release" and folder != "root"
            file = path / ("templates/all.yaml" if is_chart else "all.yaml")
            file.parent.mkdir(parents=True)
            file.write_text("---\n".join(texts))
            if is_chart:
                name = self.stage.chart_names.get(folder, "shop")
                (path / "Chart.yaml").write_text(f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n")

    def deploy(self, old, new):
        """Commit the working tree, bring the root's objects from `old` to `new`, and wait for the tools."""
        self.git("add", "--all")
        self.git("commit", "--message=Change")
        self.head = self.git("rev-parse", "HEAD").stdout.decode().strip()
        for each in new:
            if each not in old and self.lab.refresh(each):
                self.lab.patch(each, {"spec": each["spec"]})
            elif each not in old:
                self.lab.create(each)
        for each in old:
            if name_of(each) not in map(name_of, new):
                self.lab.delete(each)
        self.settle()

    def own(self, *kinds):
        return [
            each for kind in kinds for each in self.lab.list(kind, labelSelector=f"trial={self.stage.name}")
        ]

    def deployers(self):
        return self.own(*(ARGO_KINDS if self.stage.tool == "argo" else FLUX_KINDS))

    def contents(self):
        namespace = self.lab.get("Namespace", "", self.stage.name)
        objects = (each for kind in CONTENTS for each in self.lab.list(kind, self.stage.name))
        return [*filter(None, [namespace]), *objects]

    def claims(self):
        return self.lab.list("PersistentVolumeClaim", self.stage.name)

    def settle(self):
        """Ask every deployer to reconcile, until all are done and one more round changes nothing."""
        earlier = None
        for _ in range(MOST_ROUNDS):
            for each in self.own("Application") if self.stage.tool == "argo" else self._flux_objects():
                self._reconcile(each)
            state = eventually(self._state_at_rest, PATIENCE, interval=POLL_SECONDS)
            if state == earlier:
                return
            earlier = state
        raise AssertionError("It does not come to rest.")

    def _flux_objects(self):
        """Yield them in the order in which each needs the last."""
        yield from self.own("GitRepository", "Kustomization")
        for release in self.own("HelmRelease"):
            if chart := release.get("status", {}).get("helmChart"):
                yield from filter(None, [self.lab.get("HelmChart", *chart.split("/"))])
            yield release

    def _state_at_rest(self):
        deployers = self.deployers()
        assert all(self._is_done(each, deployers) for each in deployers), [d.get("status") for d in deployers]
        every = [*deployers, *self.contents()]
        owners = {owner["uid"] for each in every for owner in each["metadata"].get("ownerReferences", ())}
        assert owners <= set(map(uid_of, every)), "The garbage collector has work left."
        assert not any(map(is_deleted, every)), "Something is still being deleted."
        return {uid_of(each): each.get("spec") or each.get("data") for each in every} | {"": "at rest"}

    def _is_done(self, deployer, deployers):
        """Return whether it has acted on the newest commit, with its present spec."""
        status, spec = deployer.get("status", {}), deployer["spec"]
        if deployer["kind"] == "ApplicationSet":
            return len(deployers) - 1 == len(spec["generators"][0]["list"]["elements"])
        if deployer["kind"] != "Application":
            conditions = (condition_of(deployer, each) for each in ("Ready", "Stalled"))
            generation = deployer["metadata"]["generation"]
            return any(
                c.get("status") == "True" and c["observedGeneration"] == generation for c in conditions
            )
        sync, last = status.get("sync", {}), status.get("operationState", {})
        compared, result = sync.get("comparedTo", {}), last.get("syncResult", {})
        current = sync.get("revision") == self.head and all(
            compared.get(part) == spec[part] for part in ("source", "destination")
        )
        # An object that may not be pruned leaves it OutOfSync for good.
        tried = last.get("phase") == "Succeeded" and result["revision"] == self.head
        tried = tried and result["source"] == spec["source"]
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
        eventually(is_handled, PATIENCE, interval=POLL_SECONDS)

    def snapshot(self):
        volumes = [self.lab.volume_of(claim) for claim in self.claims()]
        return [self.lab.get("Node", "", "node-1"), *self.deployers(), *self.contents(), *volumes]


def record(lab, reader, bystander, name):
    tool_name, change = CHANGES[name]
    with Repository() as repository, tempfile.TemporaryDirectory() as scratch:
        trial = Trial(lab, repository, tool_name)
        stage, folder = trial.stage, repository.work_tree
        sources = [] if tool_name == "argo" else [stage.source()]
        before, after = (tree | {"root": sources + tree["root"]} for tree in change(stage))
        trial.git("remote", "add", "origin", repository.url)
        for namespace in (stage.name, stage.other):
            lab.add_namespace(namespace)
        trial.write(before)
        trial.deploy([], before["root"])
        claims = eventually(
            lambda: (now := trial.claims()) and all(phase_of(c) == "Bound" for c in now) and now,
            interval=POLL_SECONDS,
        )
        for claim in claims:
            lab.patch(claim, {"metadata": {"annotations": stage.marks_by_hand}})

        trial.write(after)
        command = [sys.executable, "-m", "fleet.cli", "check", "--since=HEAD", "root", "-o", "json"]
        checked = subprocess.run(
            [*command, f"--kubeconfig={reader}"], cwd=folder, capture_output=True, check=False
        )
        assert checked.stdout, checked.stderr
        [rendered] = rendered_since(Checkout(folder, Path(scratch)), "HEAD", [folder / "root"])[0].values()
        case = {"name": name, "at": timestamp(), "base": rendered.base, "manifest": rendered.manifests}
        case |= {
            "snapshot": {"items": [bystander, *trial.snapshot()]},
            "live_verdict": json.loads(checked.stdout)["verdict"],
        }

        trial.deploy(before["root"], after["root"])
        left = set(map(uid_of, trial.claims()))
        case["deleted_claims"] = sorted(f"{stage.name}/{name_of(c)}" for c in claims if uid_of(c) not in left)
        for each in trial.deployers():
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
    lacking = (name for name in CHANGES if name.startswith(prefixes or "") and name not in cases)
    names = sorted({*lacking, *CHANGES.keys() & prefixes})
    tools = {CHANGES[name][0] for name in names}
    with (
        start_lab(crds=False, nodes=1) as lab,
        start_argo(lab, real, application_sets=True) if "argo" in tools else nullcontext(),
        start_flux(lab, real, helm="release" in tools) if tools - {"argo"} else nullcontext(),
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        reader = lab.user(role_rules(Policy(), writes=False)).kubeconfig
        # A dump with no pod at all counts as partial.
        bystander = lab.create(pod("default", "bystander"))
        jobs = {pool.submit(record, lab, reader, bystander, name): name for name in names}
        for job in as_completed(jobs):
            name = jobs[job]
            if job.exception():
                print(f"{name}: not recorded: {job.exception()!r}", flush=True)
                continue
            cases[name] = case = job.result()
            print(f"{name}: {case['live_verdict']}, deleted {len(case['deleted_claims'])}", flush=True)
            lines = "".join(f"{json.dumps(cases[each])}\n" for each in CHANGES if each in cases)
            RECORDING.write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
