"""Reads the manifests to check: the output of `helm template` or `kustomize build`, or a folder.

No error message quotes a field's value. The "base" is the manifests as they were before the change.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import msgspec

from reconciler.controllers.application_sets import generated_by
from reconciler.model import kinds
from reconciler.model.claim_mentions import at, items
from reconciler.model.decode import MALFORMED, Undecodable, decode_item
from reconciler.model.deployers import APPLICATION, APPLICATION_SET, text_at
from reconciler.model.keys import DEFINITION, STORAGE_CLASS, Key
from reconciler.model.manifest import (
    COMPARED,
    ORIGIN_ANNOTATION,
    RUNS,
    ChangeSet,
    Json,
    Manifest,
    Origin,
    dict_at,
)
from reconciler.model.meta import Object, group_of
from reconciler.model.quantity import format_bytes
from reconciler.model.workload import Workload
from reconciler.sources.documents import read_text
from reconciler.sources.errors import BadFile, OverLimit

Files = Iterable[tuple[str, BinaryIO]]

# The limit applies to the manifests and to the base separately.
MAX_BYTES = 64 * 1024**2
MAX_NAMESPACES = 500
MAX_DEPTH = 60

_DECODED = (*COMPARED, *kinds.AUTOSCALERS, kinds.VOLUME)
_TYPE = re.compile(r"([a-z0-9.-]{1,253}/)?[a-z0-9]{1,63} [A-Za-z][A-Za-z0-9]{0,62}")
_OBJECT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_LOOSE_NAMES = {name for kind in (*_DECODED, kinds.NAMESPACE) for name in (kind.name.lower(), kind.plural)}
_GROUPS_OF_THOSE = {"extensions", "core", *(kind.group for kind in _DECODED)}
# Helm prints these before each chart that it pulls from an OCI registry.
_PULL_NOTICE = re.compile(rb"^(Pulled|Digest): \S+\r?$", re.MULTILINE)
# Other output that often gets mixed in with rendered manifests: its pattern, what it is, and what to do.
_STRAY_LINES = (
    (
        rb"(WARNING|Warning|warning): |level=[A-Za-z]+ |\w+\.go:\d+: |[WIE]\d{4} \d\d:",
        "a warning of Helm or kubectl",
        "Give only the standard output: leave out `2>&1`.",
    ),
    (
        rb"(NOTES|HOOKS|MANIFEST|LAST DEPLOYED):|Release \"",
        "the notes of `helm install` or `helm upgrade`",
        "Give what `helm template --is-upgrade` prints.",
    ),
    (
        rb"Hang tight while|Getting updates for|Saving \d+ charts|Downloading \S+ from repo",
        "the messages of `helm dependency`",
        "Fetch the dependencies in a command of their own.",
    ),
)
# Cluster-scoped kinds, besides those that Fleetkeeper models and those whose names begin with Cluster.
_CLUSTER_WIDE = frozenset(
    {
        *("APIService", "CSIDriver", "CustomResourceDefinition", "GatewayClass", "IngressClass"),
        *("PriorityClass", "RuntimeClass", "StorageClass", "VolumeSnapshotClass", "SidecarSet"),
        *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
        *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
    }
)
_RENDER = "Give what `helm template` or `kustomize build` prints."


def read_change(
    manifests: Files,
    base: Files | None,
    *,
    namespace: str = "",
    fallback: str = "default",
    max_bytes: int = MAX_BYTES,
) -> ChangeSet:
    """Return the change that the manifests and their base describe, or raise BadFile.

    An object that names no namespace is put in `namespace` or, as a guess, in `fallback`.
    """
    new = _read(manifests, max_bytes, "The manifests contain")
    old = _read(base, max_bytes, "The base contains") if base is not None else []
    named = {each.key.namespace for each in (*new, *old)} - {""}

    def placed(found: list[Manifest]) -> dict[Key, Manifest]:
        by_key: dict[Key, Manifest] = {}
        for each in found:
            if not each.key.namespace and may_have_namespace(each.key):
                # An unknown kind may be cluster-scoped. If all other objects are in one namespace, put it
                # there, and do not report that as a guess.
                beside = next(iter(named)) if len(named) == 1 and not each.key.known_kind else ""
                key = each.key._replace(namespace=namespace or beside or fallback)
                each = replace(each, key=key, namespace_guessed=not (namespace or beside))
            if by_key.setdefault(each.key, each).body != each.body and each.model:
                raise BadFile(f"{each.key} appears twice, and differs. Give the manifests of one cluster.")
        for each in [each for each in by_key.values() if each.key.type == APPLICATION_SET]:
            for application in _generated(each):
                by_key.setdefault(application.key, application)
        return by_key

    change = ChangeSet(placed(new), None if base is None else placed(old))
    if len(change.reads) > MAX_NAMESPACES:
        raise BadFile(f"The manifests span more than {MAX_NAMESPACES} namespaces. Check them in parts.")
    return change


def _generated(application_set: Manifest) -> Iterator[Manifest]:
    key = application_set.key
    for body in generated_by(application_set.body) or ():
        if name := text_at(body, "metadata", "name"):
            own = Key(*APPLICATION, key.namespace, name)
            yield Manifest(own, body["apiVersion"], body, origin=Origin(parent=key))


def may_have_namespace(key: Key) -> bool:
    if kind := key.known_kind:
        return kind.namespaced
    return key.kind not in _CLUSTER_WIDE and not re.match("Cluster[A-Z]", key.kind)


def _read(files: Files, max_bytes: int, subject: str) -> list[Manifest]:
    found: list[Manifest] = []
    size, blank = 0, True
    too_large = f"takes the manifests over the limit of {format_bytes(max_bytes)}. Check them in parts."
    for name, file in files:
        try:
            text = read_text(file, max_bytes)
            size += len(text)
            if size > max_bytes:
                raise OverLimit
            for number, document in enumerate(documents_in(text), 1):
                if document:
                    blank = False
                    found += manifests_in(document, f"document {number}")
        except OverLimit:
            raise BadFile(f"{name} {too_large}") from None
        except BadFile as error:
            raise BadFile(f"{name} {error}") from None
    if blank:
        raise BadFile(
            f"{subject} no object. Did the command that renders it fail? "
            'For no objects on purpose, give `{"apiVersion": "v1", "kind": "List", "items": []}`.'
        )
    return found


def documents_in(text: bytes) -> list[Any]:
    """Return the documents in JSON or YAML text. A BadFile's message is worded to follow a file's name."""
    if re.match(rb"\s*[{\[]", text):
        try:
            return msgspec.json.Decoder().decode_lines(text)
        except MALFORMED:
            pass  # It may be YAML in flow style, or JSON documents between `---` lines.
    # Imported here, so that reading a JSON file does not wait for PyYAML to load.
    from reconciler.sources.yaml_values import BadYaml, yaml_documents

    for pattern, what, remedy in _STRAY_LINES:
        if found := re.search(rb"^(?:" + pattern + rb")", text, re.MULTILINE):
            line = text.count(b"\n", 0, found.start()) + 1
            raise BadFile(f"has {what} at line {line}. {remedy}")
    try:
        return list(yaml_documents(_PULL_NOTICE.sub(b"", text), as_kubectl=True))
    except BadYaml as error:
        raise BadFile(f"is neither JSON nor valid YAML: {error}. {_RENDER}") from None


def manifests_in(
    document: Any, where: str, depth: int = 0, list_type: Json | None = None
) -> Iterator[Manifest]:
    """Yield the object or the list's objects in one document. Raises BadFile."""
    if depth > 5:
        raise BadFile(f"has lists nested too deeply in {where}.")
    if isinstance(document, list):
        document = {"kind": "List", "items": document}
    if not isinstance(document, dict):
        raise BadFile(f"has something that is not a Kubernetes object in {where}. {_RENDER}")
    kind = document.get("kind")
    if isinstance(kind, str) and kind.endswith("List") and "items" in document:
        entries = document["items"] or []
        if not isinstance(entries, list):
            raise BadFile(f"has `items` that are not a list in {where}.")
        typed = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
        for item in filter(None, entries):
            yield from manifests_in(item, where, depth + 1, typed if typed["kind"] else None)
    elif manifest := _manifest((list_type or {}) | document, where):
        yield manifest


def _manifest(body: Json, where: str) -> Manifest | None:
    api_version, kind = body.get("apiVersion"), body.get("kind")
    if not (isinstance(api_version, str) and isinstance(kind, str)):
        raise BadFile(f"has no `kind` or no `apiVersion` in {where}. {_RENDER}")
    group, known = group_of(api_version), kinds.kind_of(api_version, kind)
    unknown_to_server = known is None and kind.lower() in _LOOSE_NAMES and group in _GROUPS_OF_THOSE
    if unknown_to_server or not _TYPE.fullmatch(f"{api_version} {kind}"):
        raise BadFile(f"has a misspelt `kind` or `apiVersion` in {where}.")
    if group == "kustomize.config.k8s.io":
        raise BadFile("is a kustomization. Give what `kustomize build` prints for it.")
    if kind == "Template" and "objects" in body:
        raise BadFile(f"has an OpenShift Template in {where}. Give what `oc process` prints for it.")
    name, namespace = at(body, "metadata", "name"), at(body, "metadata", "namespace") or ""
    if not name and (name := at(body, "metadata", "generateName")) and known not in RUNS:
        return None
    strict = known in (*_DECODED, kinds.NAMESPACE)
    if not (isinstance(name, str) and name) or (strict and not _OBJECT_NAME.fullmatch(name)):
        raise BadFile(f"has a {kind} with no valid `metadata.name` in {where}.")
    if known == kinds.NAMESPACE:
        namespace = name
    if not isinstance(namespace, str) or (namespace and not kinds.NAMESPACE_NAME.fullmatch(namespace)):
        raise BadFile(f"has a {kind} with an invalid namespace in {where}.")
    key = Key(group, kind, namespace, name)
    if not may_have_namespace(key):
        key = key._replace(namespace="")
    origin = _take_origin(body, where)
    held = key.is_custom or known in (*_DECODED, *RUNS)
    if held and _deeper_than(body, MAX_DEPTH):
        raise BadFile(f"is nested more than {MAX_DEPTH} levels deep in {where}.")
    if held:
        model = _decoded(known, api_version, body, where) if known and known in _DECODED else None
        return Manifest(key, api_version, body, model, origin=origin)
    outline = {"metadata": body["metadata"]}
    if key.type == DEFINITION:
        versions = items(at(body, "spec", "versions"))
        named = [{field: at(each, field) for field in ("name", "storage")} for each in versions]
        outline["spec"] = {"scope": at(body, "spec", "scope"), "versions": named}
    elif key.type == STORAGE_CLASS:
        outline["allowVolumeExpansion"] = body.get("allowVolumeExpansion")
    content = {name: value for name, value in body.items() if name != "metadata"}
    digest = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()
    return Manifest(key, api_version, outline, digest=digest, origin=origin)


def with_origin(body: Json, origin: Origin) -> Json:
    text = msgspec.json.encode(origin).decode()
    annotations = dict_at(body, "metadata", "annotations") | {ORIGIN_ANNOTATION: text}
    return body | {"metadata": dict_at(body, "metadata") | {"annotations": annotations}}


def as_list(manifests: Iterable[Manifest]) -> str:
    """Return the manifests as a JSON List that gives the same check.

    Secrets and ConfigMaps are in it only as metadata and a digest.
    """
    entries = [
        {"apiVersion": each.api_version, "kind": each.key.kind}
        | with_origin(each.body, each.origin)
        | ({"digest": each.digest} if each.digest else {})
        for each in manifests
    ]
    return msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": entries}).decode()


def _take_origin(body: Json, where: str) -> Origin:
    annotations = dict_at(body, "metadata", "annotations")
    if ORIGIN_ANNOTATION not in annotations:
        return Origin()
    try:
        return msgspec.json.decode(str(annotations.pop(ORIGIN_ANNOTATION)), type=Origin)
    except MALFORMED:
        raise BadFile(f"has an annotation {ORIGIN_ANNOTATION} that cannot be read in {where}.") from None


def _decoded(kind: kinds.Kind, api_version: str, body: Json, where: str) -> Object:
    if not isinstance(body.get("spec"), dict):
        raise BadFile(f"has a {kind.name} with no `spec` in {where}.")
    try:
        item = decode_item(kind, api_version, msgspec.json.encode(body | {"status": {}}))
    except Undecodable as error:
        raise BadFile(f"has what the API server would refuse in {where}: {error}.") from None
    if isinstance(item, Workload) and not 0 <= (item.replicas or 0) < 2**31:
        raise BadFile(f"has `spec.replicas` out of range in {where}.")
    return item


def _deeper_than(value: Any, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels < 0 or any(_deeper_than(each, levels - 1) for each in inner)
