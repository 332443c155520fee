"""Reads folders and tar archives of dumps, including the bundles of troubleshoot.sh and must-gather."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.quantity import format_bytes
from reconciler.sources.documents import MAX_PACKING_RATIO
from reconciler.sources.errors import BadFile

# An archive may unpack to this multiple of the size limit, since most of a bundle is logs, which are skipped.
ARCHIVE_SHARE = 8
MAX_MEMBERS = 200_000

_ENDING = re.compile(r"\.(json|ya?ml)(\.gz)?$", re.IGNORECASE)
_TROUBLESHOOT = re.compile(r"(?:^|/)cluster-resources/(custom-resources/)?([^/]+?)(-errors)?(?:/[^/]+)?$")
_MUST_GATHER = re.compile(r"(?:^|/)(?:namespaces/[^/]+|cluster-scoped-resources)/([^/]+)/([^/]+)(?:/[^/]+)?$")
_BY_KEY = {kind.key: kind for kind in kinds.KNOWN}
_BUILT_IN = {
    **{kind.plural: kind for kind in kinds.KNOWN if kind.group in kinds.BUILT_IN_GROUPS},
    "pvcs": kinds.CLAIM,
    "pvs": kinds.VOLUME,
    "pod-disruption-budgets": kinds.DISRUPTION_BUDGET,
}


class Member(NamedTuple):
    """A file that was found in a folder or an archive. The user did not name it, so it may be anything."""

    name: str
    file: BinaryIO


class Place(NamedTuple):
    """What a file contains, as far as its path in a bundle shows."""

    # None if Fleetkeeper does not read that kind, or if the path does not show it.
    kind: Kind | None
    # Whether this is a path where the tool that made the bundle (the collector) puts exactly one kind.
    collected: bool = False
    # Whether it is the file in which troubleshoot.sh records the lists that failed.
    errors: bool = False


def may_be_dump(path: str) -> bool:
    hidden = any(part.startswith(".") and part not in (".", "..") for part in path.split("/"))
    return not hidden and _ENDING.search(path) is not None


def kind_named(key: str) -> Kind | None:
    """Return the kind for a `plural.group` name: a known one, CUSTOM, or None if it is never read."""
    return _BY_KEY.get(key) or (kinds.CUSTOM if kinds.is_custom_group(key.partition(".")[2]) else None)


def place_of(path: str) -> Place:
    stem = _ENDING.sub("", path.replace("\\", "/"))
    if found := _TROUBLESHOOT.search(stem):
        custom, name, errors = found.groups()
        if custom:
            return Place(kinds.CUSTOM if errors else kind_named(name), True, bool(errors))
        return Place(_BUILT_IN.get(name), True, bool(errors))
    if found := _MUST_GATHER.search(stem):
        group, plural = found.groups()
        if group == "pods":
            return Place(kinds.POD, True)
        if group == "core" or group in kinds.BUILT_IN_GROUPS or "." in group:
            return Place(kind_named(plural if group == "core" else f"{plural}.{group}"), True)
    name = stem.rpartition("/")[2].lower()
    return Place(_BUILT_IN.get(name) or _BUILT_IN.get(f"{name}s"))


def is_archive(data: bytes) -> bool:
    try:
        return _unpacking(data).read(262)[257:] == b"ustar"
    except (EOFError, OSError, zlib.error):
        return False


def members_of(name: str, data: bytes, limit: int) -> Iterator[Member]:
    """Yield the archive's files that may be dumps. Nothing is written to disk, and no link is followed."""
    most = min(ARCHIVE_SHARE * limit, max(MAX_PACKING_RATIO * len(data), 16 * 1024**2))
    stream = _Bounded(_unpacking(data), most)
    try:
        with tarfile.open(fileobj=cast(BinaryIO, stream), mode="r|") as archive:
            for number, entry in enumerate(archive):
                if number >= MAX_MEMBERS:
                    raise BadFile(f"{name} contains more than {MAX_MEMBERS:,} files.")
                if entry.isfile() and may_be_dump(entry.name) and (file := archive.extractfile(entry)):
                    if entry.size > limit:
                        raise _TooLarge
                    yield Member(f"{name}/{entry.name}", io.BytesIO(file.read()))
        while stream.read(1024**2):
            pass
    except _TooLarge:
        size = format_bytes(min(most, limit))
        raise BadFile(f"{name} unpacks to well over {size}. Unpack it, and give its folder.") from None
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        stream.tail = b"damaged"
    # `tarfile` does not notice an archive that is cut off between two files. A whole one ends with two blocks
    # of zeros.
    if stream.tail != bytes(2 * tarfile.BLOCKSIZE):
        raise BadFile(f"{name} is a damaged archive. If it was cut short, fetch it again.")


def _unpacking(data: bytes) -> io.BufferedIOBase:
    return gzip.GzipFile(fileobj=io.BytesIO(data)) if data.startswith(b"\x1f\x8b") else io.BytesIO(data)


class _TooLarge(Exception):
    pass


class _Bounded:
    def __init__(self, stream: io.BufferedIOBase, room: int) -> None:
        self._stream = stream
        self._room = room
        self.tail = b""

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size)
        self._room -= len(chunk)
        if self._room < 0:
            raise _TooLarge
        self.tail = (self.tail + chunk)[-2 * tarfile.BLOCKSIZE :]
        return chunk
