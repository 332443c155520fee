"""Works out the `Recipe` by which Flux would render a Kustomization or a HelmRelease."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reconciler.controllers.gitops import inputs_of
from reconciler.model.claim_mentions import at, items
from reconciler.model.deployers import KUSTOMIZATION, release_of, text_at
from reconciler.model.keys import Key
from reconciler.model.manifest import FLUX_SOURCES, Json, dict_at
from reconciler.sources.repository.recipes import Chart, Kustomize, Recipe, Unrenderable, remote_chart
from reconciler.sources.repository.side import ELSEWHERE, Side

# By convention the source of this name is the repository itself. The Flux Operator keeps it out of Git.
OWN_SOURCE = "flux-system"

# The objects rendered so far for one cluster, among which are the sources and ConfigMaps.
Objects = Mapping[Key, Json]

# The fields of Flux's Kustomization that mean the same in a kustomization.yaml.
_OVERLAY = ("namePrefix", "nameSuffix", "patches", "images", "components")
_VARIABLE = re.compile(r"(\$?)\$\{(\w+)(?::?[=-]([^{}]*))?\}")
_NO_SOURCE = Key("", "", "", "")


def revisions(key: Key, deployer: Json, objects: Objects) -> list[object]:
    """Return the Git revisions that the Flux object tracks."""
    sources = (each for each in inputs_of(key, deployer) if each.kind == "GitRepository")
    return [at(objects.get(each), "spec", "ref") for each in sources]


def recipe(side: Side, key: Key, deployer: Json, objects: Objects) -> Recipe:
    spec = dict_at(deployer, "spec")
    named = next((each for each in inputs_of(key, deployer) if each.group == FLUX_SOURCES), _NO_SOURCE)
    source = dict_at(objects.get(named), "spec")
    root = _tree(side, named, source)
    if key.type != KUSTOMIZATION:
        return _of_release(side, key, spec, _chart(spec, named, source, root), root, objects)
    if root is None:
        return Unrenderable(side.root, ELSEWHERE, [spec.get("path"), source.get("url"), source.get("ref")])
    overlay = {name: spec[name] for name in _OVERLAY if spec.get(name)}
    if target := spec.get("targetNamespace"):
        overlay["namespace"] = target
    return Kustomize(root, root / text_at(spec, "path").lstrip("/"), overlay, side.pull_charts)


def _tree(side: Side, named: Key, source: Json) -> Path | None:
    if named.kind != "GitRepository":
        return None
    if not source:
        return side.root if named.name == OWN_SOURCE else None
    ref = dict_at(source, "ref")
    if ref.get("semver") or text_at(ref, "name").startswith("refs/tags/"):
        return None
    return side.tree(text_at(source, "url"), text_at(ref, "commit") or text_at(ref, "tag"))


def _chart(spec: Json, named: Key, source: Json, root: Path | None) -> Path | tuple[str, ...] | None:
    name, url, ref = text_at(spec, "chart", "spec", "chart"), text_at(source, "url"), source.get("ref")
    if named.kind == "HelmRepository" and url:
        return remote_chart(url, name, text_at(spec, "chart", "spec", "version"))
    if named.kind == "OCIRepository" and url:
        if digest := text_at(ref, "digest"):
            return (f"{url}@{digest}",)
        return remote_chart(url, "", text_at(ref, "semver") or text_at(ref, "tag"))
    return root / name.lstrip("/") if root else None


def _of_release(
    side: Side,
    key: Key,
    spec: Json,
    chart: Path | tuple[str, ...] | None,
    root: Path | None,
    objects: Objects,
) -> Recipe:
    wanted = dict_at(spec, "chart", "spec")
    files = [root / str(each) for each in items(wanted.get("valuesFiles"))] if root else []
    texts = list(_values_from(key, spec, objects))
    complete = None not in texts and (root or not wanted.get("valuesFiles"))
    if chart is None or not complete or spec.get("postRenderers"):
        reason = "It has values that are not in the repository, or post-renderers." if chart else ELSEWHERE
        settings = [chart, wanted | {"interval": ""}, spec.get("values"), spec.get("postRenderers"), texts]
        paths = (chart, *files) if isinstance(chart, Path) else ()
        return Unrenderable(root or side.root, reason, settings, paths)
    release = release_of(key, spec)
    values: tuple[Path | Json | str, ...] = (
        *files,
        *(each for each in texts if each),
        dict_at(spec, "values"),
    )
    flags = ("--is-upgrade",)
    return Chart(root or side.root, chart, release.name, release.namespace, values, flags, side.pull_charts)


def _values_from(key: Key, spec: Json, objects: Objects) -> Iterator[str | None]:
    """Yield the text of each `valuesFrom` entry, or None if it is unavailable. Secrets are never used."""
    for each in items(spec.get("valuesFrom")):
        found = objects.get(Key("", text_at(each, "kind"), key.namespace, text_at(each, "name")))
        usable = found and text_at(each, "kind") == "ConfigMap" and not at(each, "targetPath")
        yield text_at(found, "data", text_at(each, "valuesKey") or "values.yaml") if usable else None


def after_build(key: Key, kustomization: Json, rendered: list[Json], objects: Objects) -> Iterator[Json]:
    """Yield a Kustomization's objects with `commonMetadata` added and the variables in Git substituted."""
    spec = dict_at(kustomization, "spec")
    stores = [each for each in inputs_of(key, kustomization) if each.group != FLUX_SOURCES]
    maps = [objects.get(each) if each.kind == "ConfigMap" else None for each in stores]
    variables = {name: value for each in maps for name, value in dict_at(each, "data").items()}
    variables |= dict_at(spec, "postBuild", "substitute")
    for body in rendered:
        metadata = dict_at(body, "metadata")
        marks = {
            part: dict_at(metadata, part) | dict_at(spec, "commonMetadata", part)
            for part in ("labels", "annotations")
        }
        body = body | {"metadata": metadata | {part: each for part, each in marks.items() if each}}
        disabled = any(each.get(f"{KUSTOMIZATION[0]}/substitute") == "disabled" for each in marks.values())
        yield body if disabled or "postBuild" not in spec else _substituted(body, variables, None not in maps)


def _substituted(value: Any, variables: Json, complete: bool) -> Any:
    """Return the value with its variables substituted.

    A missing variable gets its default only if `complete`. Otherwise it is left as it is, since a Secret may
    define it.
    """

    def filled(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        return str(variables.get(name, default if default is not None and complete else found[0]))

    if isinstance(value, dict):
        return {
            _VARIABLE.sub(filled, name): _substituted(each, variables, complete)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_substituted(each, variables, complete) for each in value]
    if not isinstance(value, str) or (text := _VARIABLE.sub(filled, value)) == value:
        return value
    # Flux substitutes in the YAML text, so a value that is one variable may come out as a number.
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else text
