"""An RBAC permission, and what Fleetkeeper needs it for."""

import msgspec

from reconciler.model.kinds import Kind


class Permission(msgspec.Struct, frozen=True):
    verb: str
    kind: Kind
    purpose: str
    subresource: str = ""
    # The one object that it is limited to.
    name: str = ""
    # The one namespace where it is used.
    namespace: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}/{self.subresource}" if self.subresource else self.kind.plural

    def __str__(self) -> str:
        what = "/".join(filter(None, (self.kind.key, self.subresource, self.name)))
        return f"{self.verb} {what}, to {self.purpose}"
