"""Writes rows in bulk, and fits values from a cluster or a file into the database's columns."""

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
    """Return the text made to fit a column of this length.

    A text that is too long is cut and ends in a hash, so that two long values stay distinct, and neither can
    match a namespace that someone has a role in.
    """
    if len(value) > length:
        value = f"{value[: length - 13]}…{hashlib.sha256(value.encode()).hexdigest()[:12]}"
    return value.replace("\0", "\ufffd")


def number(value: int, largest: int = LARGEST_AMOUNT) -> int:
    return min(max(value, 0), largest)


def plain(encoded: bytes) -> Any:
    """Decode JSON into a value that a JSON column accepts."""
    value = msgspec.json.decode(encoded)
    return storable(value) if b"\\u0000" in encoded else value


def uid_of(ref: Ref) -> str:
    """Return the object's UID, or a key made from its name if it has none, as in a hand-written manifest."""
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
    """Insert the rows, or set only `columns` on those that exist. Either way the instances get their ids."""
    model._default_manager.bulk_create(
        new, BATCH, update_conflicts=True, unique_fields=unique, update_fields=columns
    )


def update(model: type[M], ids: Sequence[int], **values: Any) -> None:
    for batch in batches(ids):
        model._default_manager.filter(pk__in=batch).update(**values)


def delete(model: type[M], ids: Sequence[int]) -> None:
    for batch in batches(ids):
        model._default_manager.filter(pk__in=batch).delete()
