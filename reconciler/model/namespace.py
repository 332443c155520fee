"""Models a namespace: who owns it, whether it is being deleted, and what blocks that deletion."""

from reconciler.model.meta import Object, Ref, Wire


class NamespaceCondition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    message: str = ""


class NamespaceSpec(Wire, frozen=True):
    finalizers: tuple[str, ...] = ()


class NamespaceStatus(Wire, frozen=True):
    conditions: tuple[NamespaceCondition, ...] = ()


class Namespace(Object, frozen=True):
    spec: NamespaceSpec = NamespaceSpec()
    status: NamespaceStatus = NamespaceStatus()

    @property
    def ref(self) -> Ref:
        return self.ref_as("v1", "Namespace")

    @property
    def own_labels(self) -> dict[str, str]:
        """Return the namespace's labels, without the one that the API server gives every namespace."""
        return {k: v for k, v in self.metadata.labels.items() if k != "kubernetes.io/metadata.name"}
