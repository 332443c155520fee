"""Writes many rows at once, from values that a cluster or a file chose and that may fit no column."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from django.db import models

from fleet.services.core.audit import storable
from reconciler.model.meta import Ref

M = TypeVar("M", bound=models.Model)
T = TypeVar("T")

BATCH = 500
# A pebibyte. Some storage classes report 8 EiB to mean "no limit", and two of those overflow a sum.
LARGEST_AMOUNT = 2**50
LARGEST_COUNT = 2**31 - 1
# Leaves room to add a wait, or to shift to another zone.
LATEST_TIME = datetime(9000, 1, 1, tzinfo=UTC)


def text(value: str, length: int) -> str:
    """Cut to length with a hash, so that two long values stay apart and neither matches a grant."""
    if len(value) > length:
        value = f"{value[: length - 13]}…{hashlib.sha256(value.encode()).hexdigest()[:12]}"
    return value.replace("\0", "\ufffd")


def number(value: int, largest: int = LARGEST_AMOUNT) -> int:
    return min(max(value, 0), largest)


def plain(encoded: bytes) -> Any:
    """Encoded JSON as a value that a JSON column takes."""
    value = msgspec.json.decode(encoded)
    return storable(value) if b"\\u0000" in encoded else value


def uid_of(ref: Ref) -> str:
    """A manifest that was written by hand has no UID."""
    return text(ref.uid or f"{ref.group} {ref}", 64)


def object_columns(ref: Ref, namespace: str) -> dict[str, str]:
    return {
        "api_version": text(ref.api_version, 317),
        "kind": text(ref.kind, 63),
        "namespace": text(namespace, 63),
        "name": text(ref.name, 253),
        "uid": uid_of(ref),
    }


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def upsert(model: type[M], new: Sequence[M], unique: Sequence[str], columns: Sequence[str]) -> None:
    """Inserts, or where the row exists sets only `columns`. Either way the instances gain their ids."""
    model._default_manager.bulk_create(
        new, BATCH, update_conflicts=True, unique_fields=unique, update_fields=columns
    )


def update(model: type[M], ids: Sequence[int], **values: Any) -> None:
    for batch in batches(ids):
        model._default_manager.filter(pk__in=batch).update(**values)


def delete(model: type[M], ids: Sequence[int]) -> None:
    for batch in batches(ids):
        model._default_manager.filter(pk__in=batch).delete()
