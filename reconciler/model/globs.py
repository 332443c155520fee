"""Matches namespaces against names or globs, where `*` is any run of characters and `?` is any one."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

# No real namespace has a dot or is this long, but a stored policy may name one that does.
GLOB = re.compile(r"\A[a-z0-9*?]([a-z0-9*?.-]{0,251}[a-z0-9*?])?\Z")
ADVICE = "Write a namespace in lower-case letters, digits and dashes, or a glob such as preview-*"

NamespaceGlob = Annotated[str, Meta(pattern=GLOB.pattern)]
NamespaceGlobs = Annotated[tuple[NamespaceGlob, ...], Meta(max_length=1000)]


def matches(namespace: str, globs: Iterable[str]) -> bool:
    """Return whether any glob matches the namespace. An empty namespace matches none, not even `*`."""
    return bool(namespace) and any(fnmatchcase(namespace, glob) for glob in globs)


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text
