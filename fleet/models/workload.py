"""A workload, or an operator's resource that has PVCs. Its page reads the rest from the stored snapshot."""

from django.db import models

from fleet.models.scoped import ClusterObject, ScopedQuerySet
from reconciler.model import kinds


class Workload(ClusterObject):
    replicas = models.PositiveIntegerField(null=True)
    ready_replicas = models.PositiveIntegerField(default=0)
    paused = models.BooleanField(default=False)
    held = models.BooleanField(default=False)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_row_per_workload")]
        indexes = [
            models.Index(fields=["name", "id"], name="workload_by_name"),
            models.Index(fields=["cluster", "namespace", "name"], name="workload_by_place"),
        ]

    @property
    def is_operators(self) -> bool:
        """Whether this is an operator's resource, which Fleetkeeper shows but never scales or pauses."""
        return kinds.kind_of(self.api_version, self.kind) is None
