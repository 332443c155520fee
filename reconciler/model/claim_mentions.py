"""Finds the PVCs that a custom resource refers to.

`claims_in` reads the fields that are meant for a PVC's name, such as `claimName`. `words_in` collects every
other value that could be a PVC's name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

# Namespace and name. An empty namespace, from a cluster-scoped object, stands for every namespace.
ClaimKey = tuple[str, str]

# These are matched as suffixes, since Spark uses them as the last part of a setting's name.
_CLAIM_FIELDS = ("claimName", "ClaimName", "existingClaim", "pvcName", "sourcePVC", "destinationPVC")
_CLAIM_OBJECTS = frozenset({"dataVolume", "persistentVolumeClaim", "pvc"})
# Argo's podSpecPatch and resource templates hold YAML or JSON inside a string.
_IN_TEXT = re.compile(r"""claimName["']?\s*:\s*["']?((?:[a-z0-9.-]|\{\{[^{}]{1,200}\}\}){1,253})""")
# A parameter placeholder: Argo's `{{inputs.parameters.x}}`, or Tekton's `$(params.x)`.
_PLACEHOLDER = re.compile(r"\{\{\s*\w+\.parameters\.([\w-]+)\s*\}\}|\$\(params\.([\w-]+)\)")
# A run may pass parameters with such names to a template in another object, so their values count as PVC
# names. Other parameters' values do not, since they may be secret.
_CLAIM_PARAMETER = re.compile("pvc|claim|volume", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
# Parameters that refer to each other can multiply without end.
MOST_SUBSTITUTIONS = 10_000
# Matches a name that is a whole value, an item of a comma-separated list, or follows `=`. A word in a
# sentence, or part of a path or an address, does not match.
_WORD = re.compile(r"(?:^|(?<=[=,]))(?:[a-z0-9-]{1,63}/)?[a-z0-9][a-z0-9.-]{0,252}(?=$|,)")
_LONGEST_VALUE = 4096
_STORAGE_FIELD = re.compile("pvc|claim|volume|storage|disk", re.IGNORECASE)


def claims_in(spec: object, namespace: str) -> set[ClaimKey]:
    mentioned: list[ClaimKey] = []
    parameters: dict[str, set[str]] = defaultdict(set)
    pending = [spec]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            mentioned += [(namespace, name) for name in _names_in_text(value)]
        elif isinstance(value, dict):
            pending.extend(value.values())
            mentioned += _named_by_fields(value, namespace)
            for name, given in _parameters(value):
                parameters[name].add(given)
        else:
            pending.extend(items(value))
    for name, values in parameters.items():
        if _CLAIM_PARAMETER.search(name):
            mentioned += [(namespace, given) for given in values]
    return _substituted(mentioned, parameters)


def words_in(manifest: dict[str, Any], namespace: str) -> set[ClaimKey]:
    """Return every value in the manifest that could be a PVC's `NAME` or `NAMESPACE/NAME`.

    A cluster-scoped object is matched against the PVCs of every namespace. So in such an object a plain word
    like `data` counts only under a field whose name is about storage.
    """
    words: set[str] = set()
    metadata = manifest.get("metadata")
    pending: list[tuple[str, object]] = [
        *((key, value) for key, value in manifest.items() if key not in ("apiVersion", "kind", "metadata")),
        *(("", at(metadata, field)) for field in ("name", "labels", "annotations")),
    ]
    while pending:
        field, value = pending.pop()
        if isinstance(value, str):
            if len(value) > _LONGEST_VALUE:
                continue
            for word in _WORD.findall(value):
                if namespace or "-" in word or "/" in word or _STORAGE_FIELD.search(field):
                    words.add(word)
        elif isinstance(value, dict):
            for key, inner in value.items():
                # Field names are in camel case, so a key with a hyphen is a name that someone chose.
                if "-" in key:
                    words.add(key)
                pending.append((field if key == "name" else key, inner))
        elif isinstance(value, list):
            pending += [(field, inner) for inner in value]
    parts = (word.rpartition("/") for word in words)
    return {(given or namespace, name) for given, _, name in parts}


def at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def claim_key(name: object, namespace: object) -> Iterator[ClaimKey]:
    if name and isinstance(name, str) and isinstance(namespace, str):
        yield namespace, name


def _names_in_text(text: str) -> list[str]:
    return [text.split("/")[2]] if text.startswith("pvc://") else _IN_TEXT.findall(text)


def _named_by_fields(fields: dict[Any, object], namespace: str) -> Iterator[ClaimKey]:
    if fields.get("kind") == "PersistentVolumeClaim":
        yield from claim_key(fields.get("name"), fields.get("namespace") or namespace)
    for field, inner in fields.items():
        if isinstance(inner, str):
            if field in _CLAIM_OBJECTS or str(field).endswith(_CLAIM_FIELDS):
                yield from claim_key(inner, namespace)
        elif field in _CLAIM_OBJECTS:
            yield from claim_key(at(inner, "name"), at(inner, "namespace") or namespace)
        elif field == "dataVolumeTemplates":
            for template in items(inner):
                yield from claim_key(at(template, "metadata", "name"), namespace)


def _parameters(fields: dict[Any, object]) -> Iterator[tuple[str, str]]:
    for parameter in (*items(fields.get("parameters")), *items(fields.get("params"))):
        name = at(parameter, "name")
        for given in (at(parameter, "value"), at(parameter, "default"), *items(at(parameter, "enum"))):
            if isinstance(name, str) and isinstance(given, str):
                yield name, given


def _substituted(mentioned: list[ClaimKey], parameters: dict[str, set[str]]) -> set[ClaimKey]:
    """Return the PVC names with each placeholder replaced by every value that its parameter is given."""
    queue, room = list(dict.fromkeys(mentioned)), MOST_SUBSTITUTIONS
    seen = set(queue)
    for namespace, name in queue:
        if room and len(name) < 1000 and (found := _PLACEHOLDER.search(name)):
            for given in sorted(parameters.get(found[1] or found[2], ()))[:room]:
                room -= 1
                key = namespace, name.replace(found[0], given[:1000], 1)
                if key not in seen:
                    seen.add(key)
                    queue.append(key)
    return {(namespace, name) for namespace, name in queue if _NAME.fullmatch(name)}
