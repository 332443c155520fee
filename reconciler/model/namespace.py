"""Namespaces. What matters of one is whose it is, and whether it is being deleted."""

from reconciler.model.meta import Object, Ref


class Namespace(Object, frozen=True):
    @property
    def ref(self) -> Ref:
        return self.ref_as("v1", "Namespace")
