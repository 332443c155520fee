"""Parses object names as kubectl takes them: `pvc/scratch`, `sts/db`, or `pvc/shop/scratch`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fleet.cli.terminal import fail

_SHORT_NAMES = {
    "pvc": "persistentvolumeclaim",
    "pv": "persistentvolume",
    "po": "pod",
    "no": "node",
    "ns": "namespace",
    "pg": "podgroup",
    "clone": "cloneset",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "asts": "statefulset",
}


class Named(NamedTuple):
    # The kind as it was typed, in lower case, so it may be a plural or a short name.
    kind: str
    # Empty where none was given.
    namespace: str
    name: str

    @property
    def long_kind(self) -> str:
        """Return the kind without its API group, and spelled out if it was a short name."""
        typed = self.kind.partition(".")[0]
        return _SHORT_NAMES.get(typed) or _SHORT_NAMES.get(typed.removesuffix("s"), typed)

    def is_kind(self, kind: str) -> bool:
        return kind.lower() in (self.long_kind, self.long_kind.removesuffix("s"))

    def matches(self, ref: Mapping[str, Any]) -> bool:
        """Return whether an `object` from the API has this kind and name. The namespace is not compared."""
        return self.is_kind(ref["kind"]) and ref["name"] == self.name

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}" + (f" in namespace {self.namespace}" if self.namespace else "")


def parse(text: str, namespace: str = "") -> Named:
    """Return the object that an argument and `--namespace` name together, or exit with advice."""
    parts = text.strip().split("/")
    if len(parts) not in (2, 3) or not all(parts):
        fail(f'"{text}" does not name an object. Write KIND/NAME, as in `pvc/scratch -n shop`.')
    if len(parts) == 3 and namespace not in ("", parts[1]):
        fail(f'"{text}" is in namespace {parts[1]}, but --namespace says {namespace}.')
    return Named(parts[0].lower(), parts[1] if len(parts) == 3 else namespace, parts[-1])


def spelled(ref: Mapping[str, Any]) -> str:
    """Return an `object` of the API as the KIND/NAME that `parse` takes."""
    kind = ref["kind"].lower()
    short = {_SHORT_NAMES[word]: word for word in ("pvc", "pv")}
    return f"{short.get(kind, kind)}/{ref['name']}"
