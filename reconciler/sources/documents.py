"""A file as kubectl and a shell wrote it, cut into JSON documents."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from reconciler.sources.errors import BadFile
from reconciler.sources.yaml_values import BadYaml, yaml_documents

_CHUNK_BYTES = 1024**2
# YAML takes about twenty times as long as JSON to parse.
YAML_SHARE_OF_LIMIT = 4
_LOG_START = b"==== START logs for container "
_SAVE_AGAIN = "If it was cut short, save it again."


def format_size(size: int) -> str:
    return f"{size / 1024**2:,.0f} MiB"


def read_text(file: BinaryIO, limit: int) -> bytes:
    """Unpacked, and as UTF-8."""
    data = _read_within(file, limit)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read_within(gzip.GzipFile(fileobj=io.BytesIO(data)), limit)
        except (EOFError, OSError, zlib.error):
            raise BadFile(f"is a damaged gzip file. {_SAVE_AGAIN}") from None
    if data.startswith(b"PK\x03\x04") or data[257:262] == b"ustar":
        raise BadFile("is an archive. Unpack it and give the files in it.")
    encoding = json.detect_encoding(data)
    try:
        return data if encoding == "utf-8" else data.decode(encoding).encode()
    except UnicodeError:
        raise BadFile(f"is not whole {encoding.upper()} text. {_SAVE_AGAIN}") from None


def _read_within(file: BinaryIO | gzip.GzipFile, limit: int) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        if data.tell() + len(chunk) > limit:
            raise _too_large(limit)
        data.write(chunk)
    return data.getvalue()


def _too_large(limit: int) -> BadFile:
    return BadFile(f"is over the limit of {format_size(limit)}, unpacked. Scan the live cluster instead.")


def split_documents(text: bytes, limit: int) -> tuple[list[msgspec.Raw], bool]:
    """The documents, and whether they were YAML."""
    text = _without_logs(text)
    if re.match(rb'\s*(\{\s*["}]|\{\s*$|\[)', text):
        try:
            # This takes any run of JSON values, on one line each or not.
            return msgspec.json.Decoder(msgspec.Raw).decode_lines(text), False
        except RecursionError:
            raise BadFile("is nested too deeply to be a kubectl dump.") from None
        except msgspec.DecodeError as error:
            if not re.search(rb"^---", text, re.MULTILINE):
                raise BadFile(f"is not whole JSON: {error}. {_SAVE_AGAIN}") from None
    if len(text) > limit // YAML_SHARE_OF_LIMIT:
        size = format_size(limit // YAML_SHARE_OF_LIMIT)
        raise BadFile(f"is over the limit of {size} for YAML. Save it with `-o json`.")
    try:
        values = (value for value in yaml_documents(text) if value is not None)
        return [msgspec.Raw(msgspec.json.encode(value)) for value in values], True
    except BadYaml as error:
        raise BadFile(f"is neither JSON nor valid YAML: {error}. {_SAVE_AGAIN}") from None


def _without_logs(text: bytes) -> bytes:
    """`kubectl cluster-info dump` prints each container's log between the lists."""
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
