"""Remembers an object's owner, for when its workload or namespace no longer has the labels."""

from django.db import models


class KnownOwner(models.Model):
    """The owner of an object other than a PV or a bound PVC, whose owner is in their `TrackedVolume`.

    The columns are those of `reconciler.model.owners.Ownership`.
    """

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    uid = models.CharField(max_length=64)
    by_object = models.CharField(max_length=100, blank=True)
    by_workload = models.CharField(max_length=100, blank=True)
    by_namespace = models.CharField(max_length=100, blank=True)
    workload = models.CharField(max_length=317, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_owner_per_object")]

    def __str__(self) -> str:
        return self.uid
