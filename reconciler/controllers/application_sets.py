"""Works out the Applications that an Argo CD ApplicationSet generates, from its manifest and a checkout."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from reconciler.controllers.gitops import CASCADE_FINALIZER
from reconciler.model.claim_mentions import at, items
from reconciler.model.deployers import text_at
from reconciler.model.manifest import Json, dict_at

MOST_APPLICATIONS = 2000

# Given a Git generator, returns the folders of its repository, or None if that is not checked out.
Folders = Callable[[Json], list[str] | None]

_PLACEHOLDER = re.compile(r"\{\{([^{}]{0,200})\}\}")
_GO_INDEX = re.compile(r"index \.path\.segments (\d+)")


class _CannotTell(Exception):
    pass


def generated_by(application_set: Json, folders: Folders = lambda _: None) -> list[Json] | None:
    """Return the Applications that the ApplicationSet generates.

    Return None if they cannot be worked out here: a generator or a template needs more than plain
    substitution, or there are more than MOST_APPLICATIONS.
    """
    spec = dict_at(application_set, "spec")
    if spec.get("templatePatch"):
        return None
    try:
        found = [
            each for generator in items(spec.get("generators")) for each in _parameters(generator, folders)
        ]
        if len(found) > MOST_APPLICATIONS:
            return None
        templates = [
            _filled(dict_at(spec, "template"), each, spec.get("goTemplate") is True) for each in found
        ]
    except (_CannotTell, RecursionError):
        return None
    preserves = at(spec, "syncPolicy", "preserveResourcesOnDeletion") is True
    applications = []
    for template in templates:
        metadata = dict_at(template, "metadata") | {"namespace": at(application_set, "metadata", "namespace")}
        if not preserves and not metadata.get("finalizers"):
            metadata["finalizers"] = [CASCADE_FINALIZER]
        head = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"}
        applications.append(head | {"metadata": metadata, "spec": dict_at(template, "spec")})
    return applications


def _parameters(generator: Any, folders: Folders) -> list[dict[str, str]]:
    match generator:
        case {"list": {"elements": list(elements), **rest}, **others} if not (rest or others):
            return [dict(_flattened(each, "")) for each in elements]
        case {"git": {"directories": list(patterns), **rest} as git, **others} if not others:
            listed = folders(git)
            if listed is None or rest.keys() - {"repoURL", "revision", "requeueAfterSeconds"}:
                raise _CannotTell
            return [_of_folder(folder) for folder in listed if _is_chosen(folder, patterns)]
        case {"matrix": {"generators": [first, second], **rest}, **others} if not (rest or others):
            rows, columns = _parameters(first, folders), _parameters(second, folders)
            if len(rows) * len(columns) > MOST_APPLICATIONS or "{{" in str(second):
                raise _CannotTell
            return [other | one for one, other in product(rows, columns)]
    raise _CannotTell


def _is_chosen(folder: str, patterns: list[Any]) -> bool:
    def matches(pattern: Any) -> bool:
        parts, wanted = folder.split("/"), text_at(pattern, "path").split("/")
        return len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))

    excludes = [bool(at(pattern, "exclude")) for pattern in patterns if matches(pattern)]
    return bool(excludes) and not any(excludes)


def _of_folder(folder: str) -> dict[str, str]:
    parts = folder.split("/")
    plain = re.sub(r"[^a-z0-9.-]", "-", parts[-1].lower()).strip("-.")
    names = {
        "path": folder,
        "path.path": folder,
        "path.basename": parts[-1],
        "path.basenameNormalized": plain,
    }
    return names | {f"path[{place}]": part for place, part in enumerate(parts)}


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{name}.{key}".lstrip("."))
    elif isinstance(value, str | int):
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _filled(value: Any, parameters: dict[str, str], go: bool) -> Any:
    def substitute(found: re.Match[str]) -> str:
        name = _GO_INDEX.sub(r".path[\1]", found[1].strip())
        if name.startswith(".") != go or name.lstrip(".") not in parameters:
            raise _CannotTell
        return parameters[name.lstrip(".")]

    if isinstance(value, dict):
        return {_filled(key, parameters, go): _filled(each, parameters, go) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, parameters, go) for each in value]
    return _PLACEHOLDER.sub(substitute, value) if isinstance(value, str) else value
