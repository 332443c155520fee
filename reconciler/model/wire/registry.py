"""Lists the kinds that are converted after decoding: decode JSON into the struct, then call `normalised`."""

from typing import Protocol

from reconciler.model import kinds
from reconciler.model.autoscaler import AutoscalerWire, ScaledObjectWire
from reconciler.model.budget import DisruptionBudgetWire, UnavailableBudgetWire
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object
from reconciler.model.revision import RevisionWire
from reconciler.model.wire.builtin import (
    CronJobWire,
    DaemonSetWire,
    DeploymentWire,
    JobWire,
    ReplicaSetWire,
    ReplicationControllerWire,
)
from reconciler.model.wire.cloneset import CloneSetWire
from reconciler.model.wire.statefulset import StatefulSetWire
from reconciler.model.wire.volume import VolumeWire


class Normalisable(Protocol):
    def normalised(self, api_version: str) -> Object:
        """Return the model object.

        The version is passed in because the items of a list do not have theirs.
        """


WIRE_TYPES: dict[Kind, type[Normalisable]] = {
    kinds.CLONE_SET: CloneSetWire,
    kinds.ADVANCED_STATEFUL_SET: StatefulSetWire,
    kinds.STATEFUL_SET: StatefulSetWire,
    kinds.DEPLOYMENT: DeploymentWire,
    kinds.REPLICA_SET: ReplicaSetWire,
    kinds.DAEMON_SET: DaemonSetWire,
    kinds.REPLICATION_CONTROLLER: ReplicationControllerWire,
    kinds.CRON_JOB: CronJobWire,
    kinds.JOB: JobWire,
    kinds.VOLUME: VolumeWire,
    kinds.REVISION: RevisionWire,
    kinds.AUTOSCALER: AutoscalerWire,
    kinds.SCALED_OBJECT: ScaledObjectWire,
    kinds.DISRUPTION_BUDGET: DisruptionBudgetWire,
    kinds.UNAVAILABLE_BUDGET: UnavailableBudgetWire,
}
