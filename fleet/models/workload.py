"""A workload, as lists show it. A preview reads its pods from the stored snapshot."""

from django.db import models

from fleet.models.scoped import ClusterObject, ScopedQuerySet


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
