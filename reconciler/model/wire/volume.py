"""Decodes a PV, keeping the field managers of its reclaim policy."""

from reconciler.model.meta import Wire
from reconciler.model.storage import Volume, VolumeSpec, VolumeStatus
from reconciler.model.wire.parts import ManagedMeta


class VolumeWire(Wire, frozen=True):
    metadata: ManagedMeta
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()

    def normalised(self, api_version: str) -> Volume:
        meta = self.metadata
        return Volume(
            meta.plain, self.spec, self.status, meta.policy_managers, note_has_manager=meta.note_has_manager
        )
