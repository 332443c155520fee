"""Namespaces as people name them: whole, or with `*` for any run of characters and `?` for any one."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

# No namespace has a dot or is this long, but a stored policy may name one that does.
GLOB = re.compile(r"\A[a-z0-9*?]([a-z0-9*?.-]{0,251}[a-z0-9*?])?\Z")
ADVICE = "Write a namespace in lower-case letters, digits and dashes, or a glob such as preview-*"

NamespaceGlob = Annotated[str, Meta(pattern=GLOB.pattern)]
NamespaceGlobs = Annotated[tuple[NamespaceGlob, ...], Meta(max_length=1000)]


def matches(namespace: str, globs: Iterable[str]) -> bool:
    """What belongs to no namespace matches nothing, not even `*`."""
    return bool(namespace) and any(fnmatchcase(namespace, glob) for glob in globs)


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text
