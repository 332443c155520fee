"""A PVC that had no PV at the last read. Bound PVCs are found through their PVs' `TrackedVolume`."""

from django.db import models

from fleet.models.scoped import ClusterObject, ScopedQuerySet


class UnboundClaim(ClusterObject):
    phase = models.CharField(max_length=20)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_row_per_unbound_claim")]
