"""Identifies an object by type and name, as manifests, tracking annotations and inventories do."""

from typing import NamedTuple

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object

# An API group and a kind.
Type = tuple[str, str]

DEFINITION: Type = ("apiextensions.k8s.io", "CustomResourceDefinition")
CSI_DRIVER: Type = ("storage.k8s.io", "CSIDriver")
STORAGE_CLASS: Type = ("storage.k8s.io", "StorageClass")


class Key(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, item: Object) -> "Key":
        ref = item.ref
        return cls(ref.group, ref.kind, ref.namespace, ref.name)

    @classmethod
    def of_namespace(cls, name: str) -> "Key":
        return cls("", kinds.NAMESPACE.name, "", name)

    @property
    def type(self) -> Type:
        return self.group, self.kind

    @property
    def known_kind(self) -> Kind | None:
        return kinds.kind_of(f"{self.group}/", self.kind)

    @property
    def is_custom(self) -> bool:
        """Return whether this is a custom resource, from which an operator may create pods and PVCs.

        Kinds that Fleetkeeper models, such as Kruise's workloads, do not count.
        """
        return kinds.is_custom_group(self.group) and self.known_kind is None

    def defines(self, other: "Key") -> bool:
        """Return whether this is the CRD of the other's kind.

        A CRD is named `plural.group`, and a plural differs from its kind in the ending alone.
        """
        plural, _, group = self.name.partition(".")
        kind = other.kind.lower()
        plurals = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies", f"{kind[:-2]}es")
        return self.type == DEFINITION and group == other.group and plural in plurals

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"
