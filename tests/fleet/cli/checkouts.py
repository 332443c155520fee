"""A Git repository to run `check --since` in, with the real git, helm and kustomize."""

import os
import subprocess
from pathlib import Path

import yaml

from tests.lab.tools import tool

URL = "https://git.example.invalid/team/platform.git"


class GitRepository:
    def __init__(self, folder, monkeypatch):
        self.root = folder / "platform"
        self.root.mkdir()
        monkeypatch.chdir(self.root)
        monkeypatch.setenv("PATH", f"{Path(tool('helm')).parent}{os.pathsep}{os.environ['PATH']}")
        for name in ("CACHE", "CONFIG", "DATA"):
            monkeypatch.setenv(f"HELM_{name}_HOME", str(folder / "helm"))
        self.git("init", "--initial-branch=main")
        self.git("remote", "add", "origin", "git@git.example.invalid:team/platform.git")

    def git(self, *words):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *words], cwd=self.root, text=True).strip()

    def write(self, files):
        """Each is a text, a manifest, a list of them, or None to remove the file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                documents = [content] if isinstance(content, dict) else content
                path.write_text(content if isinstance(content, str) else yaml.safe_dump_all(documents))

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--message=Change")
        return self.git("rev-parse", "HEAD")


def declared(api_version, kind, name, namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def claim(name="scratch"):
    resources = {"requests": {"storage": "10Gi"}}
    return declared("v1", "PersistentVolumeClaim", name, storageClassName="fast", resources=resources)


def application(source, destination=None, name="shop"):
    manifest = declared(
        "argoproj.io/v1alpha1",
        "Application",
        name,
        "argocd",
        syncPolicy={"automated": {"prune": True}},
        destination=(destination or {"name": "in-cluster"}) | {"namespace": "shop"},
        **({"sources": source} if isinstance(source, list) else {"source": {"repoURL": URL} | source}),
    )
    manifest["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
    return manifest


def chart(folder="chart"):
    """Its PVC is there unless `keep` is false."""
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
        f"{folder}/values.yaml": "keep: true\n",
        f"{folder}/templates/data.yaml": "{{ if .Values.keep }}\n" + yaml.safe_dump(claim()) + "{{ end }}\n",
    }
