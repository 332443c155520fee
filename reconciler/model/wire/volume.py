"""A PV as it is sent, with the field managers of its reclaim policy."""

from reconciler.model.meta import Wire
from reconciler.model.storage import Volume, VolumeSpec, VolumeStatus
from reconciler.model.wire.parts import ManagedMeta


class VolumeWire(Wire, frozen=True):
    metadata: ManagedMeta
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()

    def normalised(self, api_version: str) -> Volume:
        return Volume(self.metadata.plain, self.spec, self.status, self.metadata.policy_managers)
