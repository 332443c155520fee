"""Builds a snapshot from files: the output of kubectl, troubleshoot.sh or must-gather."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.decode import MALFORMED, Undecodable, decode_item, kind_to_keep
from reconciler.model.deployers import DEFINITION_KIND
from reconciler.model.keys import DEFINITION
from reconciler.model.kinds import Kind
from reconciler.model.manifest import COMPARED, Originals
from reconciler.model.meta import Object, Wire, group_of
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import ALL_NAMESPACES, Coverage, Skipped, Snapshot, Unread
from reconciler.sources.bundles import Member, Place, is_archive, kind_named, members_of, place_of
from reconciler.sources.documents import as_text, read_bytes, split_documents
from reconciler.sources.errors import BadFile, NoObjects, OverLimit

# The limit for all the files together, unpacked.
MAX_BYTES = 1024**3
MAX_LIST_NESTING = 5

_HOW = "Save it with `kubectl get … -o json` or `-o yaml`."
_CUT = "so it was probably cut short. Save it again."
# These kinds always have a status, which YAML prints last. So a missing one shows that the file was cut
# short.
_ENDS_IN_STATUS = (kinds.POD, kinds.NODE, kinds.CLAIM, kinds.VOLUME)
_TYPE_NAME = re.compile(r"([a-z0-9.-]+/)?[a-z0-9-]+ [A-Za-z][A-Za-z0-9-]*")
_HAS_OBJECTS = re.compile(rb"""apiVersion["']?\s*:""")
_BY_LOOSE_NAME = {
    name: [kind for kind in kinds.KNOWN if name in (kind.name.lower(), kind.plural)]
    for known in kinds.KNOWN
    for name in (known.name.lower(), known.plural)
}


class _Untyped(BadFile):
    pass


class _Metadata(Wire, frozen=True):
    name: Any = None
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


def read_dump(
    files: Iterable[tuple[str, BinaryIO]], *, max_bytes: int = MAX_BYTES, originals: Originals | None = None
) -> Snapshot:
    """Return a snapshot of the objects in the files.

    A bad file raises BadFile, with its name and what to do about it. A bad `Member` of a folder or archive
    may be skipped instead. If `originals` is given, it receives the JSON of the objects that a check
    compares.
    """
    dump = _Dump(max_bytes, originals)
    for given in files:
        name, file = given
        with _naming(name):
            data = read_bytes(file, max_bytes)
        if isinstance(given, Member):
            dump.add_member(name, data)
        elif is_archive(data):
            for member in members_of(name, data, max_bytes):
                dump.add_member(member.name, member.file.read())
            dump.archives.append(name)
        else:
            with _naming(name):
                dump.add_file(data)
    return dump.snapshot()


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise BadFile(f"{name} {error}") from None


def _outline(data: msgspec.Raw) -> _Outline:
    try:
        return msgspec.json.decode(data, type=_Outline)
    except MALFORMED:
        raise NoObjects(f"contains something that is not a Kubernetes object. {_HOW}") from None


class _Dump:
    def __init__(self, max_bytes: int, originals: Originals | None) -> None:
        self._originals = originals
        self._max_bytes = max_bytes
        self._size = 0
        self._objects: dict[tuple[str, str, str, str], Object] = {}
        self._present: set[Kind] = set()
        self._problems: dict[Kind, list[str]] = {}
        # The number of objects and lists met so far, whether or not they were kept.
        self._met = 0
        self._in_member = False
        self._skipped: list[Skipped] = []
        # The kind, namespace and reason of each list that the tool which made the bundle failed to fetch.
        self._uncollected: list[tuple[Kind, str, str]] = []
        self.archives: list[str] = []

    def add_file(self, data: bytes) -> None:
        self._in_member = False
        self._add_documents(self._text(data), None)

    def add_member(self, name: str, data: bytes) -> None:
        """Add a file from a folder or an archive, skipping it if it is not a dump.

        A file that may have contained something that uses a PVC is never simply skipped. Either its kind is
        marked as unread, or BadFile is raised.
        """
        self._in_member, place, met, text = True, place_of(name), self._met, None
        with _naming(name):
            try:
                text = self._text(data)
                if place.errors:
                    self._add_errors(name, place, text)
                else:
                    self._add_documents(text, place.kind if place.collected else None)
            except OverLimit:
                raise
            except BadFile as error:
                foreign = isinstance(error, NoObjects) or (text is not None and not _HAS_OBJECTS.search(text))
                if not place.collected and (self._met > met or not foreign or isinstance(error, _Untyped)):
                    raise
                why = str(error).partition(". ")[0].removesuffix(".")
                self._skipped.append(Skipped(name, why))
                if place.kind:
                    self._problem(place.kind, f"{name} {why}")

    def _add_errors(self, name: str, place: Place, text: bytes) -> None:
        """Record the failed lists in one of troubleshoot.sh's error files.

        The file has a list of messages, or a map from a namespace or a CRD's name to messages.
        """
        try:
            errors = msgspec.json.decode(text.strip() or b"null")
        except MALFORMED:
            errors = True
        if not errors:
            return
        self._skipped.append(Skipped(name, "records what the collector failed to list"))
        reason = f"the collector could not list them all, as {name} says"
        for key in errors if isinstance(errors, dict) else [""]:
            if place.kind == kinds.CUSTOM:
                definition, _, namespace = key.partition("/")
                kind = kind_named(definition) if "." in definition else kinds.CUSTOM
            else:
                kind, namespace = place.kind, key
            if kind:
                self._uncollected.append((kind, namespace, reason))

    def _text(self, data: bytes) -> bytes:
        text = as_text(data, self._max_bytes)
        self._size += len(text)
        if self._size > self._max_bytes:
            raise OverLimit(f"takes the files over the limit of {format_bytes(self._max_bytes)} in all.")
        return text

    def _add_documents(self, text: bytes, expected: Kind | None) -> None:
        """Add a file's objects. Older support bundles omit their type, so `expected` is assumed."""
        if expected and text.strip() == b"null":
            return
        documents, is_yaml = split_documents(text, self._max_bytes)
        if not documents:
            raise NoObjects("is empty. Did kubectl fail? Run it again and read what it prints.")
        api_version = name = ""
        if expected and expected.versions and expected.group in kinds.BUILT_IN_GROUPS and not is_yaml:
            api_version, name = f"{expected.group}/{expected.versions[0]}".lstrip("/"), expected.name
        for document in documents:
            self._add(document, api_version, name, 0)
        # YAML that is cut short is usually still valid, so check that the last object looks whole.
        if is_yaml and bytes(documents[-1])[:1] == b"{":
            last = _outline(documents[-1])
            kind = kinds.kind_of(last.api_version or "", last.kind or "")
            if kind in _ENDS_IN_STATUS and last.details.uid and not last.status:
                raise BadFile(f"ends in a {last.kind} that has no status, {_CUT}")

    def _add(self, data: msgspec.Raw, api_version: str, name: str, depth: int) -> None:
        """Add an object or a list. `api_version` and `name` are the type that a list's items inherit."""
        if bytes(memoryview(data)[:1]) == b"[":
            self._add_items(data, *((api_version, name) if depth == 0 else ("", "")), depth)
            return
        outline = _outline(data)
        if depth == 0 and name and outline.items and not outline.kind:
            name += "List"
        api_version, name = outline.api_version or api_version, outline.kind or name
        if outline.items and name.endswith("List"):
            self._met += 1
            name = name.removesuffix("List")
            self._add_items(outline.items, api_version if name else "", name, depth)
            if outline.details.next_page:
                self._partial_list(api_version, name)
        elif outline.items and (depth == 0 and not (name and outline.details.uid)):
            raise BadFile(f"has `items` but no `kind: List`, which kubectl prints after them, {_CUT}")
        elif not name or not api_version:
            # If it has a UID, it is a real object even without a type, and may be a pod that uses a PVC.
            fault: type[BadFile] = _Untyped if outline.details.uid else NoObjects
            raise fault(f"contains something with no `kind` or no `apiVersion`. {_HOW}")
        elif not _TYPE_NAME.fullmatch(f"{api_version} {name}"):
            fault = BadFile if outline.details.name else NoObjects
            raise fault(f'contains the misspelt type "{api_version[:80]} {name[:80]}". {_HOW}')
        elif name in ("List", "Status", "Table", "Config") and api_version in ("v1", "meta.k8s.io/v1"):
            raise NoObjects(f"contains a {name} and no objects. {_HOW}")
        elif (
            self._in_member
            and depth == 0
            and not outline.details.name
            and not kinds.kind_of(api_version, name)
        ):
            raise NoObjects(f"contains a {name} with no name, which is no object of a cluster. {_HOW}")
        elif kind := self._kind_to_keep(api_version, name):
            self._met += 1
            self._add_object(kind, api_version, data)
        else:
            self._met += 1
            # A mistyped kind, such as `kind: pod` or a Deployment in `v1`. It may use a PVC, so the kind that
            # was meant counts as unread.
            for kind in _BY_LOOSE_NAME.get(name.lower(), ()):
                self._problem(kind, f"an object has the unknown type {api_version} {name}")

    def _kind_to_keep(self, api_version: str, name: str) -> Kind | None:
        """Return the Kind to decode as, or None.

        CRDs are kept only for a check, which asks who deploys them.
        """
        wanted = self._originals and (group_of(api_version), name) == DEFINITION
        return DEFINITION_KIND if wanted else kind_to_keep(api_version, name)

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
            self._problem(kind, "the file contains only the first page of the list")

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
        if self._originals and (kind in (*COMPARED, kinds.REVISION, kinds.NAMESPACE) or not kind.versions):
            self._originals.keep(item, data)
        key = (kind.group, kind.name, item.namespace, item.name)
        earlier = self._objects.setdefault(key, item)
        if earlier is not item and earlier != item:
            self._objects[key] = max(earlier, item, key=_recency)
            if earlier.uid != item.uid or _recency(earlier)[:2] == _recency(item)[:2]:
                self._problem(kind, f"{item.ref} appears twice, and differs. Use one dump of one cluster")

    def _problem(self, kind: Kind, reason: str) -> None:
        self._problems.setdefault(_covered_as(kind), []).append(reason)

    def snapshot(self) -> Snapshot:
        if not self._met and self._skipped:
            first = self._skipped[0]
            raise BadFile(f"None of the files has a Kubernetes object: {first.file} {first.reason}. {_HOW}")
        if not self._met and self.archives:
            raise BadFile(f"{self.archives[0]} contains no .json or .yaml file.")
        inhabited = {"", *(item.metadata.namespace for item in self._objects.values())}
        for kind, namespace, reason in self._uncollected:
            if namespace in inhabited:
                self._problem(kind, reason)
        for kind in (kinds.POD, kinds.NODE):
            if kind not in self._present and kind not in self._problems:
                self._problem(kind, f"the file contains no {kind.name}")
        every = (*kinds.KNOWN, kinds.CUSTOM)
        readable = [kind for kind in every if kind not in self._problems]
        coverage = Coverage(
            read={kind.key: ALL_NAMESPACES for kind in readable},
            unread=tuple(Unread(k.key, _in_brief(self._problems[k])) for k in every if k in self._problems),
            from_file=True,
            assumed_empty=tuple(kind.key for kind in readable if kind not in self._present),
            skipped=tuple(sorted(self._skipped)),
        )
        return Snapshot(self._objects.values(), coverage)


def _covered_as(kind: Kind) -> Kind:
    return kind if kind.versions else kinds.CUSTOM


def _completed(kind: Kind, item: Object) -> Object:
    """Return the object with a made-up UID and the default namespace, if it lacks them.

    A manifest that was never applied has no UID, and objects are identified by theirs.
    """
    namespace = item.namespace or ("default" if kind.versions and kind.namespaced else "")
    if item.uid and namespace == item.namespace:
        return item
    uid = item.uid or f"{kind.group}/{kind.name}/{namespace}/{item.name}"
    return replace(item, metadata=replace(item.metadata, uid=uid, namespace=namespace))


def _recency(item: Object) -> tuple[tuple[int, str], str, bytes]:
    """Return a key that picks the newer of two copies of an object, whichever was read first."""
    version = item.metadata.resource_version
    return (len(version), version), item.ref.api_version, msgspec.json.encode(item, order="sorted")


def _in_brief(reasons: list[str]) -> str:
    distinct = sorted(set(reasons))
    return "; ".join(distinct[:5]) + (f" (and {len(distinct) - 5} more)" if len(distinct) > 5 else "")
