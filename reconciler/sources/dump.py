"""A snapshot from what `kubectl get` or `kubectl cluster-info dump` wrote."""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.decode import MALFORMED, Undecodable, decode_item, kind_to_keep
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Wire
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import ALL_NAMESPACES, Coverage, Snapshot, Unread
from reconciler.sources.documents import read_text, split_documents
from reconciler.sources.errors import BadFile

# Of all the files together, unpacked.
MAX_BYTES = 1024**3
MAX_LIST_NESTING = 5

_HOW = "Save it with `kubectl get … -o json` or `-o yaml`."
_CUT = "so it was probably cut short. Save it again."
# The server gives each of these a status, and YAML prints that last.
_ENDS_IN_STATUS = (kinds.POD, kinds.NODE, kinds.CLAIM, kinds.VOLUME)
_TYPE_NAME = re.compile(r"([a-z0-9.-]+/)?[a-z0-9-]+ [A-Za-z][A-Za-z0-9-]*")
_BY_LOOSE_NAME = {
    name: [kind for kind in kinds.KNOWN if name in (kind.name.lower(), kind.plural)]
    for known in kinds.KNOWN
    for name in (known.name.lower(), known.plural)
}


class _Metadata(Wire, frozen=True):
    uid: Any = None
    next_page: Any = msgspec.field(default=None, name="continue")


class _Outline(Wire, frozen=True):
    api_version: str | None = None
    kind: str | None = None
    metadata: msgspec.Raw = msgspec.Raw(b"{}")
    items: msgspec.Raw = msgspec.Raw()
    status: msgspec.Raw = msgspec.Raw()

    @property
    def details(self) -> _Metadata:
        try:
            return msgspec.json.decode(self.metadata, type=_Metadata)
        except MALFORMED:
            return _Metadata()


def read_dump(files: Iterable[tuple[str, BinaryIO]], *, max_bytes: int = MAX_BYTES) -> Snapshot:
    """Raises BadFile, with the file's name and what to do about it."""
    dump, size = _Dump(), 0
    for name, file in files:
        try:
            text = read_text(file, max_bytes)
            size += len(text)
            if size > max_bytes:
                raise BadFile(f"takes the files over the limit of {format_bytes(max_bytes)} in all.")
            dump.add_file(*split_documents(text, max_bytes))
        except BadFile as error:
            raise BadFile(f"{name} {error}") from None
    return dump.snapshot()


def _outline(data: msgspec.Raw) -> _Outline:
    try:
        return msgspec.json.decode(data, type=_Outline)
    except MALFORMED:
        raise BadFile(f"holds something that is not a Kubernetes object. {_HOW}") from None


class _Dump:
    def __init__(self) -> None:
        self._objects: dict[tuple[str, str, str, str], Object] = {}
        self._present: set[Kind] = set()
        self._problems: dict[Kind, list[str]] = {}

    def add_file(self, documents: list[msgspec.Raw], is_yaml: bool) -> None:
        if not documents:
            raise BadFile("is empty. Did kubectl fail? Run it again and read what it prints.")
        for document in documents:
            self._add(document, "", "", 0)
        # YAML that is cut short is mostly still YAML.
        if is_yaml and bytes(documents[-1])[:1] == b"{":
            last = _outline(documents[-1])
            kind = kinds.kind_of(last.api_version or "", last.kind or "")
            if kind in _ENDS_IN_STATUS and last.details.uid and not last.status:
                raise BadFile(f"ends in a {last.kind} that has no status, {_CUT}")

    def _add(self, data: msgspec.Raw, api_version: str, name: str, depth: int) -> None:
        """The items of a typed list take their version and kind from it."""
        if bytes(memoryview(data)[:1]) == b"[":
            self._add_items(data, "", "", depth)
            return
        outline = _outline(data)
        api_version, name = outline.api_version or api_version, outline.kind or name
        if outline.items and name.endswith("List"):
            name = name.removesuffix("List")
            self._add_items(outline.items, api_version if name else "", name, depth)
            if outline.details.next_page:
                self._partial_list(api_version, name)
        elif outline.items and (depth == 0 and not (name and outline.details.uid)):
            raise BadFile(f"has `items` but no `kind: List`, which kubectl prints after them, {_CUT}")
        elif not name or not api_version:
            raise BadFile(f"holds something with no `kind` or no `apiVersion`. {_HOW}")
        elif not _TYPE_NAME.fullmatch(f"{api_version} {name}"):
            raise BadFile(f'holds the misspelt type "{api_version[:80]} {name[:80]}". {_HOW}')
        elif name in ("List", "Status", "Table", "Config") and api_version in ("v1", "meta.k8s.io/v1"):
            raise BadFile(f"holds a {name} and no objects. {_HOW}")
        elif kind := kind_to_keep(api_version, name):
            self._add_object(kind, api_version, data)
        else:
            # Such as `kind: pod`, or `v1` on a Deployment. It may name a claim, so it is not passed over.
            for kind in _BY_LOOSE_NAME.get(name.lower(), ()):
                self._problem(kind, f"an object has the unknown type {api_version} {name}")

    def _add_items(self, items: msgspec.Raw, api_version: str, name: str, depth: int) -> None:
        if depth >= MAX_LIST_NESTING:
            raise BadFile(f"has lists nested more than {MAX_LIST_NESTING} deep.")
        try:
            entries = msgspec.json.decode(items, type=list[msgspec.Raw] | None)
        except MALFORMED:
            raise BadFile(f"has `items` that are not a list. {_HOW}") from None
        for entry in entries or ():
            self._add(entry, api_version, name, depth + 1)

    def _partial_list(self, api_version: str, name: str) -> None:
        if not name:
            raise BadFile("is one page of a longer list. Save the whole list with `kubectl get`.")
        if kind := kind_to_keep(api_version, name):
            self._problem(kind, "the file holds only the first page of the list")

    def _add_object(self, kind: Kind, api_version: str, data: msgspec.Raw) -> None:
        try:
            item = _completed(kind, decode_item(kind, api_version, data))
        except Undecodable as error:
            self._problem(kind, str(error))
            return
        understood = not kind.versions or api_version.rpartition("/")[2] in kind.versions
        if not understood and kind.group not in kinds.BUILT_IN_GROUPS:
            self._problem(kind, f"{item.ref} is in {api_version}, which cannot be read")
            return
        self._present.add(_covered_as(kind))
        key = (kind.group, kind.name, item.namespace, item.name)
        earlier = self._objects.setdefault(key, item)
        if earlier is not item and earlier != item:
            self._objects[key] = max(earlier, item, key=_recency)
            if earlier.uid != item.uid or _recency(earlier)[:2] == _recency(item)[:2]:
                self._problem(kind, f"{item.ref} appears twice, and differs. Use one dump of one cluster")

    def _problem(self, kind: Kind, reason: str) -> None:
        self._problems.setdefault(_covered_as(kind), []).append(reason)

    def snapshot(self) -> Snapshot:
        for kind in (kinds.POD, kinds.NODE):
            if kind not in self._present and kind not in self._problems:
                self._problem(kind, f"the file holds no {kind.name}")
        every = (*kinds.KNOWN, kinds.CUSTOM)
        readable = [kind for kind in every if kind not in self._problems]
        coverage = Coverage(
            read={kind.key: ALL_NAMESPACES for kind in readable},
            unread=tuple(Unread(k.key, _in_brief(self._problems[k])) for k in every if k in self._problems),
            from_file=True,
            assumed_empty=tuple(kind.key for kind in readable if kind not in self._present),
        )
        return Snapshot(self._objects.values(), coverage)


def _covered_as(kind: Kind) -> Kind:
    return kind if kind.versions else kinds.CUSTOM


def _completed(kind: Kind, item: Object) -> Object:
    """A manifest that no server has seen lacks a UID, and objects are told apart by theirs."""
    namespace = item.namespace or ("default" if kind.versions and kind.namespaced else "")
    if item.uid and namespace == item.namespace:
        return item
    uid = item.uid or f"{kind.group}/{kind.name}/{namespace}/{item.name}"
    return replace(item, metadata=replace(item.metadata, uid=uid, namespace=namespace))


def _recency(item: Object) -> tuple[tuple[int, str], str, bytes]:
    """Orders two copies of one object, the same way whichever came first."""
    version = item.metadata.resource_version
    return (len(version), version), item.ref.api_version, msgspec.json.encode(item, order="sorted")


def _in_brief(reasons: list[str]) -> str:
    distinct = sorted(set(reasons))
    return "; ".join(distinct[:5]) + (f" (and {len(distinct) - 5} more)" if len(distinct) > 5 else "")
