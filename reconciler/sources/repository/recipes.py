"""Recipes, each of which renders one source: a folder of manifests, a kustomization or a chart."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import msgspec

from reconciler.model.manifest import Json
from reconciler.sources.bundles import may_be_dump
from reconciler.sources.documents import as_text
from reconciler.sources.errors import BadFile
from reconciler.sources.manifests import MAX_BYTES, documents_in
from reconciler.sources.repository.programs import Failed, run

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"

_UPWARDS = re.compile(rb"(?<![\w.-])\.\.(?![\w.])(?:/[\w.-]+)*")
_SOURCE = re.compile(rb"repoURL|sourceRef")
_CHART_NAME = re.compile(rb"""^name:\s*["']?([\w.-]+)""", re.MULTILINE)
_PULL = "Its chart is not in this repository. --pull-charts fetches it."


@dataclass(frozen=True)
class Recipe:
    """How to render one source. Recipes with the same `stamp` give the same output, so only one is run."""

    # The checkout, or a copy of one of its commits.
    root: Path

    def render(self) -> list[Json]:
        """Return the objects that the source renders, or raise Failed."""
        raise NotImplementedError

    def _reads(self) -> list[Path]:
        return []

    @property
    def may_hold_deployers(self) -> bool:
        """Return whether it must be rendered even if unchanged, because it may render deployers."""
        return True

    @cached_property
    def files(self) -> dict[str, bytes]:
        """Return the digest of each file that it reads, by path. Any `../` path in a file is followed."""
        found, waiting, seen = {}, self._reads(), set()
        for path in waiting:
            if (real := path.resolve()) in seen or not real.is_relative_to(self.root):
                continue
            seen.add(real)
            if real.is_dir():
                waiting += sorted(each for each in real.iterdir() if each.name != ".git")
            elif real.is_file():
                content = real.read_bytes()
                found[real.relative_to(self.root).as_posix()] = hashlib.sha256(content).digest()
                if real.name in KUSTOMIZATIONS or may_be_dump(real.name):
                    waiting += [real.parent / each.decode() for each in _UPWARDS.findall(content)]
        return found

    @property
    def names_sources(self) -> bool:
        """Return whether its files point at a repository, as they must if it renders a deployer."""
        return any(_SOURCE.search((self.root / name).read_bytes()) for name in self.files)

    @cached_property
    def stamp(self) -> bytes:
        settings = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "root"}
        parts = msgspec.json.encode([settings, self.files], enc_hook=self._relative, order="sorted")
        return hashlib.sha256(type(self).__name__.encode() + parts).digest()

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def _inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.root) or not path.exists():
            raise Failed(f"The repository has no {self._relative(path)}.")
        return path


@dataclass(frozen=True)
class Unrenderable(Recipe):
    reason: str
    # The settings and paths that it would be rendered from, so that a change to them is noticed.
    settings: object = None
    paths: tuple[Path, ...] = ()

    def render(self) -> list[Json]:
        raise Failed(self.reason)

    def _reads(self) -> list[Path]:
        return list(self.paths)

    @property
    def may_hold_deployers(self) -> bool:
        return bool(self.paths)


@dataclass(frozen=True)
class Directory(Recipe):
    """Plain files, as Argo CD reads a folder that is neither a chart nor a kustomization."""

    path: Path
    recurse: bool = False
    include: str = ""
    exclude: str = ""

    def _reads(self) -> list[Path]:
        return [self.path]

    def render(self) -> list[Json]:
        found = []
        for file in sorted(self._inside(self.path).glob("**/*" if self.recurse else "*")):
            name = file.relative_to(self.path).as_posix()
            if (self.include and not _matches(name, self.include)) or _matches(name, self.exclude):
                continue
            if file.suffix == ".jsonnet":
                raise Failed(f"{self._relative(file)} is Jsonnet.")
            if may_be_dump(name) and file.is_file():
                found += _objects(self._inside(file).read_bytes(), self._relative(file))
        return found


def _matches(name: str, pattern: str) -> bool:
    return any(fnmatchcase(name, each) for each in pattern.strip("{}").split(","))


@dataclass(frozen=True)
class Kustomize(Recipe):
    """A kustomization, or a plain folder for which one is generated from its files, as Flux does."""

    path: Path
    # Fields of a kustomization to apply on top of it.
    overlay: Json = field(default_factory=dict)
    pull_charts: bool = False

    def _reads(self) -> list[Path]:
        return [self.path, *(self.path / str(each) for each in self.overlay.get("components", ()))]

    def render(self) -> list[Json]:
        resources = list(self._resources(self._inside(self.path), set()))
        if not self.overlay and all(each.is_file() for each in resources):
            return [item for each in resources for item in _objects(each.read_bytes(), self._relative(each))]
        with tempfile.TemporaryDirectory() as folder:
            here = Path(folder).resolve()
            paths = {"resources": resources, "components": self._reads()[1:]}
            fields = {name: [os.path.relpath(each, here) for each in given] for name, given in paths.items()}
            (here / KUSTOMIZATIONS[0]).write_bytes(msgspec.json.encode(self.overlay | fields))
            program = ("kustomize", "build") if shutil.which("kustomize") else ("kubectl", "kustomize")
            flags = ["--load-restrictor=LoadRestrictionsNone", *["--enable-helm"] * self.pull_charts]
            return _objects(run(*program, here, *flags, folder=self.root), self._relative(self.path))

    def _resources(self, path: Path, seen: set[Path]) -> Iterator[Path]:
        if path.is_file() or any((path / name).exists() for name in KUSTOMIZATIONS):
            yield self._inside(path)
        elif path.resolve() not in seen:
            seen.add(path.resolve())
            for each in sorted(path.iterdir()):
                if (each.is_dir() and not each.name.startswith(".")) or may_be_dump(each.name):
                    yield from self._resources(self._inside(each), seen)


@dataclass(frozen=True)
class Chart(Recipe):
    # A folder of the repository, or the Helm arguments that name a remote chart.
    chart: Path | tuple[str, ...]
    release: str
    namespace: str
    # Files and inline values, the last of which wins.
    values: tuple[Path | Json | str, ...] = ()
    flags: tuple[str, ...] = ()
    pull_charts: bool = False

    def _reads(self) -> list[Path]:
        return [each for each in (self.chart, *self.values) if isinstance(each, Path)]

    @property
    def may_hold_deployers(self) -> bool:
        return isinstance(self.chart, Path)

    @property
    def name(self) -> str:
        """Return the chart's own name, or "" if there is no chart."""
        if not isinstance(self.chart, Path):
            return self.chart[0].rpartition("/")[2].partition("@")[0]
        file = self.chart / CHART
        found = _CHART_NAME.search(self._inside(file).read_bytes()) if file.is_file() else None
        return found[1].decode() if found else ""

    def render(self) -> list[Json]:
        if not (isinstance(self.chart, Path) or self.pull_charts):
            raise Failed(_PULL)
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--namespace={self.namespace}"] * bool(self.namespace) + ["--skip-tests", *self.flags]
            for place, given in enumerate(self.values):
                file = self._inside(given) if isinstance(given, Path) else Path(folder, f"{place}.yaml")
                if not isinstance(given, Path):
                    file.write_bytes(given.encode() if isinstance(given, str) else msgspec.json.encode(given))
                flags.append(f"--values={file}")
            if isinstance(self.chart, Path):
                name = str(self._inside(self.chart))
                # Dependencies inside the repository need this flag too, to be packed into charts/.
                local_only = b"://" not in (self.chart / CHART).read_bytes().replace(b"file://", b"")
                flags += ["--dependency-update"] * (self.pull_charts or local_only)
            else:
                name, *source = self.chart
                flags += source
            # The names come from manifests, so `--` keeps them from being taken as options.
            text = run("helm", "template", *flags, "--", self.release, name, folder=self.root)
        return _objects(text, f"the output of `helm template` for {self.release}")


def remote_chart(url: str, name: str, version: str) -> tuple[str, ...]:
    """Return the arguments that name a chart of an HTTP repository or an OCI registry."""
    versioned = [f"--version={version}"] if version else []
    if url.startswith(("http://", "https://")):
        return name, f"--repo={url}", *versioned
    return f"oci://{url.removeprefix('oci://').rstrip('/')}/{name}".rstrip("/"), *versioned


def _objects(text: bytes, name: str) -> list[Json]:
    """Return the Kubernetes objects in a text. Other documents, such as Helm values, are skipped."""
    try:
        documents = documents_in(as_text(text, MAX_BYTES))
    except BadFile as error:
        raise Failed(f"{name} {error}") from None
    for each in documents:
        if (
            isinstance(each, dict)
            and str(each.get("kind")).endswith("List")
            and isinstance(each.get("items"), list)
        ):
            documents += each.pop("items")
            each.clear()
    return [each for each in documents if isinstance(each, dict) and "kind" in each and "apiVersion" in each]
