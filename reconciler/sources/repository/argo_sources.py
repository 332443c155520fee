"""Works out the `Recipe` by which Argo CD would render each source of an Application."""

from collections.abc import Iterator
from pathlib import Path

from reconciler.model.claim_mentions import at, items
from reconciler.model.deployers import text_at
from reconciler.model.keys import Key
from reconciler.model.manifest import Json, dict_at
from reconciler.sources.repository.recipes import (
    CHART,
    KUSTOMIZATIONS,
    Chart,
    Directory,
    Kustomize,
    Recipe,
    Unrenderable,
    remote_chart,
)
from reconciler.sources.repository.side import ELSEWHERE, Side
from reconciler.sources.repository.targets import TARGETS_FILE

# Argo CD's kustomize options that mean the same as fields of a kustomization.
_OVERLAY = {
    *("namePrefix", "nameSuffix", "namespace", "patches", "components", "replicas"),
    *("commonLabels", "commonAnnotations"),
}
# A source with any other option is not rendered, since it would come out differently.
_KNOWN_OPTIONS = {
    "kustomize": {*_OVERLAY, "images", "version"},
    "helm": {
        *("releaseName", "valueFiles", "values", "valuesObject", "parameters", "ignoreMissingValueFiles"),
        *("skipCrds", "skipTests", "skipSchemaValidation", "passCredentials", "version"),
    },
}

# The root of a tree, and a file or folder in it.
_Located = tuple[Path, Path]


def _sources(application: Json) -> list[Json]:
    given = items(at(application, "spec", "sources")) or [at(application, "spec", "source")]
    return [each for each in given if isinstance(each, dict)]


def revisions(application: Json) -> list[str]:
    """Return the Git revisions that the Application tracks."""
    in_git = (each for each in _sources(application) if "chart" not in each)
    return [text_at(each, "targetRevision") or "HEAD" for each in in_git]


def recipes(side: Side, key: Key, application: Json) -> Iterator[Recipe]:
    sources, namespace = _sources(application), text_at(application, "spec", "destination", "namespace")
    trees = [
        None if "chart" in each else side.tree(text_at(each, "repoURL"), text_at(each, "targetRevision"))
        for each in sources
    ]
    # A source with a `ref` lends its files to the others, as `$ref/path`.
    lent = {f"${each['ref']}": tree for each, tree in zip(sources, trees, strict=True) if "ref" in each}
    for source, tree in zip(sources, trees, strict=True):
        if "ref" in source and "path" not in source:
            continue
        folder = (tree, tree / text_at(source, "path")) if tree else None
        values = [_value_file(str(name), folder, lent) for name in items(at(source, "helm", "valueFiles"))]
        located = [each for each in (folder, *values) if each]
        roots = list(dict.fromkeys(root for root, _ in located)) or [side.root]
        if reason := _obstacle(side, source, folder, complete=None not in values and len(roots) == 1):
            for root in roots:
                paths = tuple(path for its_root, path in located if its_root == root)
                yield Unrenderable(root, reason, [source, namespace], paths)
        elif folder and "helm" not in source and not (folder[1] / CHART).exists():
            yield _of_folder(side, source, *folder)
        else:
            files = [each[1] for each in values if each]
            yield _of_chart(side, source, roots[0], files, key.name, namespace)


def _value_file(name: str, folder: _Located | None, lent: dict[str, Path | None]) -> _Located | None:
    first, _, rest = name.partition("/")
    if first.startswith("$"):
        return (root, root / rest) if (root := lent.get(first)) else None
    if folder is None or "://" in name:
        return None
    # A name that begins with a slash starts at the root of the repository.
    return folder[0], folder[1] / name if first else folder[0] / rest


def _obstacle(side: Side, source: Json, folder: _Located | None, *, complete: bool) -> str:
    """Return why the source cannot be rendered here, or "" if it can."""
    if "chart" not in source and folder is None:
        return ELSEWHERE
    if "plugin" in source and text_at(source, "plugin", "name") not in side.kustomize_plugins:
        return (
            "It needs a plugin of Argo CD. If that only runs kustomize, list it under "
            f"`kustomize_plugins` in {TARGETS_FILE}."
        )
    if folder and any(folder[1].glob(".argocd-source*.yaml")):
        return "It has overrides in an .argocd-source file."
    for tool, known in _KNOWN_OPTIONS.items():
        if unknown := sorted(dict_at(source, tool).keys() - known):
            return f"It sets {tool}.{unknown[0]}."
    return "" if complete else "Its values files are not all at one revision of this repository."


def _of_folder(side: Side, source: Json, root: Path, folder: Path) -> Recipe:
    if not any((folder / name).exists() for name in KUSTOMIZATIONS):
        include, exclude = (text_at(source, "directory", name) for name in ("include", "exclude"))
        return Directory(root, folder, at(source, "directory", "recurse") is True, include, exclude)
    options = dict_at(source, "kustomize")
    overlay = {name: value for name, value in options.items() if name in _OVERLAY}
    if images := items(options.get("images")):
        overlay["images"] = [_image(str(each)) for each in images]
    return Kustomize(root, folder, overlay, side.pull_charts)


def _image(override: str) -> Json:
    """Return Argo CD's `[old=]new[:tag|@digest]` as an entry of a kustomization's images."""
    old, _, new = override.rpartition("=")
    new, _, digest = new.partition("@")
    name, tag = new.rsplit(":", 1) if ":" in new.rpartition("/")[2] else (new, "")
    entry = {"name": old or name, "newName": name, "newTag": tag, "digest": digest}
    return {field: value for field, value in entry.items() if value}


def _of_chart(side: Side, source: Json, root: Path, files: list[Path], name: str, namespace: str) -> Recipe:
    """Return the recipe for a chart. Argo CD renders every sync as an install, so it has no --is-upgrade."""
    helm = dict_at(source, "helm")
    chart: Path | tuple[str, ...] = root / text_at(source, "path")
    if "chart" in source:
        chart = remote_chart(*(text_at(source, field) for field in ("repoURL", "chart", "targetRevision")))
    values: list[Path | Json | str] = [
        *(f for f in files if f.exists() or not helm.get("ignoreMissingValueFiles"))
    ]
    if inline := dict_at(helm, "valuesObject") or text_at(helm, "values"):
        values.append(inline)
    flags = [] if helm.get("skipCrds") else ["--include-crds"]
    for each in items(helm.get("parameters")):
        value = text_at(each, "value")
        escaped = value if value.startswith("{") else value.replace(",", "\\,")
        flags.append(
            f"{'--set-string' if at(each, 'forceString') else '--set'}={text_at(each, 'name')}={escaped}"
        )
    release = text_at(helm, "releaseName") or name
    return Chart(root, chart, release, namespace, tuple(values), tuple(flags), side.pull_charts)
