"""The recipes by which Argo CD and Flux would render the source of a deployer."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reconciler.controllers.gitops import inputs_of
from reconciler.model.claim_mentions import at, items
from reconciler.model.deployers import APPLICATION, KUSTOMIZATION, release_of, text_at
from reconciler.model.keys import Key
from reconciler.model.manifest import FLUX_SOURCES, Json, dict_at
from reconciler.sources.repository.checkout import Checkout, plain_address
from reconciler.sources.repository.recipes import (
    CHART,
    KUSTOMIZATIONS,
    Chart,
    Directory,
    Kustomize,
    Recipe,
    Unrenderable,
)

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_VARIABLE = re.compile(r"(\$?)\$\{(\w+)(?::?[=-]([^{}]*))?\}")
_ELSEWHERE = "It is in another repository, or at a revision that this checkout lacks."
# The options that are passed on as they are, to a kustomization or to `helm template`.
_ARGO_KUSTOMIZE = {
    "namePrefix",
    "nameSuffix",
    "namespace",
    "patches",
    "components",
    "replicas",
    "commonLabels",
    "commonAnnotations",
}
_FLUX_KUSTOMIZE = {"namePrefix", "nameSuffix", "patches", "images", "components"}
_ARGO_HELM = {
    "releaseName",
    "valueFiles",
    "values",
    "valuesObject",
    "parameters",
    "skipCrds",
    "ignoreMissingValueFiles",
    "version",
    "passCredentials",
    "skipTests",
    "skipSchemaValidation",
}


@dataclass(frozen=True)
class Side:
    """The repository before a change, or after it."""

    checkout: Checkout
    root: Path
    # Further addresses by which deployers name this repository.
    addresses: frozenset[str]
    pull_charts: bool

    def tree(self, url: str, revision: str) -> Path | None:
        """Return where that revision of that repository lies, or None if it is not at hand.

        A branch is taken to be the one that the change is merged into.
        """
        if plain_address(url) not in self.addresses | self.checkout.addresses:
            return None
        is_commit = bool(_COMMIT.fullmatch(revision))
        pinned = revision not in ("", "HEAD") and self.checkout.commit(
            revision if is_commit else f"refs/tags/{revision}"
        )
        return self.checkout.copy_of(pinned) if pinned else None if is_commit else self.root

    def folders(self, generator: Json) -> list[str] | None:
        """Return the folders that a Git generator of an ApplicationSet chooses from."""
        if (root := self.tree(text_at(generator, "repoURL"), text_at(generator, "revision"))) is None:
            return None
        depths = {text_at(each, "path").count("/") + 1 for each in items(generator.get("directories"))}
        found = (each.relative_to(root) for depth in depths for each in root.glob("*/" * depth))
        return sorted(each.as_posix() for each in found if not any(p.startswith(".") for p in each.parts))


def recipes_for(side: Side, key: Key, deployer: Json, objects: Mapping[Key, Json]) -> list[Recipe]:
    """`objects` are those rendered so far for its cluster, among which are Flux's sources and ConfigMaps."""
    spec = dict_at(deployer, "spec")
    if key.type == APPLICATION:
        sources = [
            each for each in items(spec.get("sources")) or [spec.get("source")] if isinstance(each, dict)
        ]
        rendered = (each for each in sources if "path" in each or "chart" in each or "ref" not in each)
        return [_of_argo_source(side, key, spec, each, sources) for each in rendered]
    inputs = {each: objects.get(each) for each in inputs_of(key, deployer)}
    return [(_of_kustomization if key.type == KUSTOMIZATION else _of_release)(side, key, spec, inputs)]


def branches_of(key: Key, deployer: Json, objects: Mapping[Key, Json]) -> list[object]:
    """Return the Git revisions that a deployer follows."""
    spec = dict_at(deployer, "spec")
    argo = (each for each in items(spec.get("sources")) or [spec.get("source")] if at(each, "path"))
    flux = (objects.get(each) for each in inputs_of(key, deployer) if each.kind == "GitRepository")
    return [
        *(text_at(each, "targetRevision") or "HEAD" for each in argo),
        *(at(each, "spec", "ref") for each in flux),
    ]


def _of_argo_source(side: Side, key: Key, spec: Json, source: Json, sources: list[Json]) -> Recipe:
    def tree(of: Json) -> Path | None:
        return side.tree(text_at(of, "repoURL"), text_at(of, "targetRevision"))

    helm, root = dict_at(source, "helm"), None if "chart" in source else tree(source)
    folder = root / text_at(source, "path") if root else None
    named = {f"${each['ref']}": tree(each) for each in sources if "ref" in each}
    files: list[Path | None] = []
    for name in map(str, items(helm.get("valueFiles"))):
        first, _, rest = name.partition("/")
        start = named.get(first) if first.startswith("$") else root if not first else folder
        files.append(
            start / (name if first and not first.startswith("$") else rest)
            if start and "://" not in name
            else None
        )
    paths = tuple(filter(None, (folder, *files)))
    root = root or next(filter(None, named.values()), side.root)

    def unrenderable(reason: str) -> Recipe:
        return Unrenderable(root, reason, [source, spec.get("destination")], paths)

    if "chart" not in source and folder is None:
        return unrenderable(_ELSEWHERE)
    if "plugin" in source or (folder and any(folder.glob(".argocd-source*.yaml"))):
        return unrenderable("It needs a plugin of Argo CD, or has overrides in an .argocd-source file.")
    if folder and not (helm or (folder / CHART).exists()):
        if not any((folder / name).exists() for name in KUSTOMIZATIONS):
            options = dict_at(source, "directory")
            return Directory(
                root,
                folder,
                options.get("recurse") is True,
                text_at(options, "include"),
                text_at(options, "exclude"),
            )
        overlay = dict_at(source, "kustomize")
        if unknown := sorted(overlay.keys() - _ARGO_KUSTOMIZE - {"images", "version"}):
            return unrenderable(f"It sets kustomize.{unknown[0]}.")
        images = (
            {"images": [_image(str(each)) for each in items(overlay["images"])]}
            if "images" in overlay
            else {}
        )
        return Kustomize(
            root,
            folder,
            {k: v for k, v in overlay.items() if k in _ARGO_KUSTOMIZE} | images,
            side.pull_charts,
        )
    if (unknown := sorted(helm.keys() - _ARGO_HELM)) or None in files:
        return unrenderable(
            f"It sets helm.{unknown[0]}." if unknown else "A file of its values is not in this repository."
        )
    present = [each for each in files if each and (each.exists() or not helm.get("ignoreMissingValueFiles"))]
    inline = dict_at(helm, "valuesObject") or text_at(helm, "values")
    flags = ["--include-crds"] * (not helm.get("skipCrds"))
    for each in items(helm.get("parameters")):
        value = text_at(each, "value")
        value = value if value.startswith("{") else value.replace(",", "\\,")
        flags.append(f"--set{'-string' * bool(at(each, 'forceString'))}={text_at(each, 'name')}={value}")
    chart = folder or _remote_chart(
        text_at(source, "repoURL"), text_at(source, "chart"), text_at(source, "targetRevision")
    )
    release, namespace = text_at(helm, "releaseName") or key.name, text_at(spec, "destination", "namespace")
    # Argo CD renders every sync as an install.
    return Chart(
        root, chart, release, namespace, (*present, *[inline] * bool(inline)), tuple(flags), side.pull_charts
    )


def _image(override: str) -> Json:
    """Return Argo CD's `[old=]new[:tag|@digest]` as an entry of a kustomization's images."""
    old, _, new = override.rpartition("=")
    new, _, digest = new.partition("@")
    name, tag = new.rsplit(":", 1) if ":" in new.rpartition("/")[2] else (new, "")
    entry = {"name": old or name, "newName": name, "newTag": tag, "digest": digest}
    return {field: value for field, value in entry.items() if value}


def _remote_chart(url: str, name: str, version: str) -> tuple[str, ...]:
    versioned = [f"--version={version}"] * bool(version)
    if url.startswith(("http://", "https://")):
        return name, f"--repo={url}", *versioned
    return f"oci://{url.removeprefix('oci://').rstrip('/')}/{name}".rstrip("/"), *versioned


def _flux_tree(side: Side, key: Key, source: Json | None) -> Path | None:
    if source is None:
        # By convention this is the repository itself. The Flux Operator keeps that object out of Git.
        return side.root if key.name == "flux-system" else None
    ref = dict_at(source, "spec", "ref")
    if (
        key.kind != "GitRepository"
        or ref.get("semver")
        or ref.get("name", "refs/heads/").startswith("refs/tags/")
    ):
        return None
    return side.tree(text_at(source, "spec", "url"), text_at(ref, "commit") or text_at(ref, "tag"))


def _source_among(inputs: Mapping[Key, Json | None]) -> tuple[Key, Json | None]:
    return next(
        (each for each in inputs.items() if each[0].group == FLUX_SOURCES), (Key("", "", "", ""), None)
    )


def _of_kustomization(side: Side, key: Key, spec: Json, inputs: Mapping[Key, Json | None]) -> Recipe:
    named, source = _source_among(inputs)
    if (root := _flux_tree(side, named, source)) is None:
        return Unrenderable(
            side.root, _ELSEWHERE, [spec.get("path"), at(source, "spec", "url"), at(source, "spec", "ref")]
        )
    overlay = {name: value for name, value in spec.items() if name in _FLUX_KUSTOMIZE and value}
    overlay |= {"namespace": spec["targetNamespace"]} if spec.get("targetNamespace") else {}
    return Kustomize(root, root / text_at(spec, "path").lstrip("/"), overlay, side.pull_charts)


def _of_release(side: Side, key: Key, spec: Json, inputs: Mapping[Key, Json | None]) -> Recipe:
    (named, source), wanted = _source_among(inputs), dict_at(spec, "chart", "spec")
    root, name = _flux_tree(side, named, source), text_at(wanted, "chart")
    url = text_at(source, "spec", "url")
    chart: Path | tuple[str, ...] | None = root / name.lstrip("/") if root else None
    if named.kind == "HelmRepository" and source:
        chart = _remote_chart(url, name, text_at(wanted, "version"))
    elif named.kind == "OCIRepository" and source:
        ref = dict_at(source, "spec", "ref")
        chart = _remote_chart(url, "", text_at(ref, "semver") or text_at(ref, "tag"))
    files = [root / str(each) for each in items(wanted.get("valuesFiles"))] if root else []
    values = list(_values_from(key, spec, inputs))
    complete = None not in values and (root or not wanted.get("valuesFiles"))
    if chart is None or not complete or spec.get("postRenderers"):
        reason = "It has values that are not in the repository, or post-renderers." if chart else _ELSEWHERE
        settings = [
            wanted | {"interval": ""},
            *map(spec.get, ("values", "postRenderers")),
            values,
            str(chart) * (not root),
        ]
        return Unrenderable(
            root or side.root, reason, settings, (chart, *files) if isinstance(chart, Path) else ()
        )
    release = release_of(key, spec)
    given: tuple[Path | Json | str, ...] = (
        *files,
        *(each for each in values if each),
        dict_at(spec, "values"),
    )
    return Chart(
        root or side.root, chart, release.name, release.namespace, given, ("--is-upgrade",), side.pull_charts
    )


def _values_from(key: Key, spec: Json, inputs: Mapping[Key, Json | None]) -> Iterator[str | None]:
    """Yield the text of each ConfigMap of values, or None for one that cannot be had. No Secret is used."""
    for each in items(spec.get("valuesFrom")):
        found = inputs.get(Key("", text_at(each, "kind"), key.namespace, text_at(each, "name")))
        usable = found and text_at(each, "kind") == "ConfigMap" and not at(each, "targetPath")
        yield text_at(found, "data", text_at(each, "valuesKey") or "values.yaml") if usable else None


def after_build(key: Key, deployer: Json, rendered: list[Json], objects: Mapping[Key, Json]) -> list[Json]:
    """Return a Kustomization's objects with its common metadata, and with the variables that Git has."""
    spec = dict_at(deployer, "spec")
    maps = [
        objects.get(each) if each.kind == "ConfigMap" else None
        for each in inputs_of(key, deployer)
        if not each.group
    ]
    variables = {name: value for each in maps for name, value in dict_at(each, "data").items()}
    variables |= dict_at(spec, "postBuild", "substitute")

    def filled(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        # A Secret, or a ConfigMap from elsewhere, may have the variable. Then its default does not count.
        return str(variables.get(name, found[0] if default is None or None in maps else default))

    def substituted(value: Any) -> Any:
        if isinstance(value, dict):
            return {substituted(name): substituted(each) for name, each in value.items()}
        if isinstance(value, list):
            return [substituted(each) for each in value]
        if not isinstance(value, str) or (text := _VARIABLE.sub(filled, value)) == value:
            return value
        # Flux substitutes in the YAML text, so a value that is one variable may come out as a number.
        return int(text) if text.isdecimal() and text.isascii() and len(text) < 19 else text

    def built(body: Json) -> Json:
        metadata = dict_at(body, "metadata")
        marks = {
            part: dict_at(metadata, part) | given
            for part, given in dict_at(spec, "commonMetadata").items()
            if isinstance(given, dict)
        }
        body = body | {"metadata": metadata | marks}
        disabled = "disabled" in (
            at(metadata, part, f"{KUSTOMIZATION[0]}/substitute") for part in ("labels", "annotations")
        )
        return body if disabled or "postBuild" not in spec else dict(substituted(body))

    return [built(each) for each in rendered] if key.type == KUSTOMIZATION else rendered
