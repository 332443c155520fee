"""Splits a file of kubectl output into JSON documents. It may be YAML, gzipped or in UTF-16."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from reconciler.model.quantity import format_bytes
from reconciler.sources.errors import BadFile, OverLimit

_CHUNK_BYTES = 1024**2
# YAML takes over ten times as long as JSON to parse.
YAML_SHARE_OF_LIMIT = 4
MAX_PACKING_RATIO = 400
_LOG_START = b"==== START logs for container "
_SAVE_AGAIN = "If it was cut short, save it again."
_AS_WRITTEN = "Give the whole of kubectl's output, with nothing added."


def read_text(file: BinaryIO, limit: int) -> bytes:
    return as_text(read_bytes(file, limit), limit)


def read_bytes(file: BinaryIO, limit: int) -> bytes:
    return _read_within(file, limit, _over(limit))


def as_text(data: bytes, limit: int) -> bytes:
    """Return the data as UTF-8, unpacking it first if it is gzipped."""
    if data.startswith(b"\x1f\x8b"):
        data = _unpacked(data, limit)
    if data.startswith(b"PK\x03\x04") or data[257:262] == b"ustar":
        raise BadFile("is an archive. Unpack it and give the files in it.")
    encoding = json.detect_encoding(data)
    try:
        return data if encoding == "utf-8" else data.decode(encoding).encode()
    except UnicodeError:
        raise BadFile(f"is not whole {encoding.upper()} text. {_SAVE_AGAIN}") from None


def _unpacked(data: bytes, limit: int) -> bytes:
    plausible = max(MAX_PACKING_RATIO * len(data), 16 * 1024**2)
    bomb = f"unpacks to over {MAX_PACKING_RATIO} times its size, which no dump does. Give it unpacked."
    try:
        file = gzip.GzipFile(fileobj=io.BytesIO(data))
        return _read_within(file, min(limit, plausible), _over(limit) if limit <= plausible else bomb)
    except (EOFError, OSError, zlib.error):
        raise BadFile(f"is a damaged gzip file. {_SAVE_AGAIN}") from None


def _read_within(file: BinaryIO | gzip.GzipFile, limit: int, refusal: str) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        if data.tell() + len(chunk) > limit:
            raise OverLimit(refusal)
        data.write(chunk)
    return data.getvalue()


def _over(limit: int) -> str:
    return f"is over the limit of {format_bytes(limit)}, unpacked. Read the live cluster instead."


def split_documents(text: bytes, limit: int) -> tuple[list[msgspec.Raw], bool]:
    """Return the text's documents as JSON, and whether the text was YAML."""
    text = _without_logs(text)
    if re.match(rb'\s*(\{\s*["}]|\{\s*$|\[)', text):
        try:
            # This takes any run of JSON values, on one line each or not.
            return msgspec.json.Decoder(msgspec.Raw).decode_lines(text), False
        except RecursionError:
            raise BadFile("is nested too deeply to be a kubectl dump.") from None
        except msgspec.DecodeError as error:
            if not re.search(rb"^---", text, re.MULTILINE):
                raise BadFile(f"is not whole JSON: {error}. {_AS_WRITTEN}") from None
    # Imported here, so that reading a JSON file does not wait for PyYAML to load.
    from reconciler.sources.yaml_values import BadYaml, yaml_documents

    if len(text) > limit // YAML_SHARE_OF_LIMIT:
        size = format_bytes(limit // YAML_SHARE_OF_LIMIT)
        raise OverLimit(f"is over the limit of {size} for YAML. Save it with `-o json`.")
    try:
        values = (value for value in yaml_documents(text) if value is not None)
        return [msgspec.Raw(msgspec.json.encode(value)) for value in values], True
    except BadYaml as error:
        raise BadFile(f"is neither JSON nor valid YAML: {error}. {_AS_WRITTEN}") from None


def _without_logs(text: bytes) -> bytes:
    """Return the text without the container logs that `kubectl cluster-info dump` prints in it."""
    return b"".join(_outside_logs(text)) if b"\n" + _LOG_START in text else text


def _outside_logs(text: bytes) -> Iterator[bytes]:
    position = 0
    while (start := text.find(b"\n" + _LOG_START, position)) >= 0:
        yield text[position:start]
        name_at = start + 1 + len(_LOG_START)
        name = text[name_at : name_at + 1024].partition(b" ====")[0]
        # A log need not end with a line break, so the closing mark may come mid-line.
        closing = b"==== END logs for container " + name + b" ===="
        end = text.find(closing, name_at)
        if end < 0:
            raise BadFile("ends in the middle of a container's log, so it was cut short. Save it again.")
        position = end + len(closing)
    yield text[position:]
