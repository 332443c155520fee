"""The background watch on each cluster's PVs and PVCs, and the deletions that it saw."""

from django.db import models

from fleet.models.leased import Leased


class Watch(Leased):
    """One cluster's watch, created by its first read. The worker with the lease runs the watch."""

    cluster = models.OneToOneField("Cluster", models.CASCADE, primary_key=True, related_name="+")
    # The cluster's identity, since the positions are invalid in any other cluster.
    identity = models.CharField(max_length=64, blank=True)
    # By kind, a `reconciler.model.history.Position` up to which every event has been dealt with.
    positions = models.JSONField(default=dict, blank=True)
    # When the watches last began to work, or None while one of them does not.
    working_since = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)
    # When one of them first failed, until all work again.
    failing_since = models.DateTimeField(null=True, blank=True)
    # The latest periods whose events are lost, each as its start and its end.
    gaps = models.JSONField(default=list, blank=True)

    def __str__(self) -> str:
        return f"The watch on cluster {self.pk}"


class Departure(models.Model):
    """A PV or a PVC as it was when it was deleted. See services/inventory/departures.py."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=30)
    uid = models.CharField(max_length=64)
    name = models.CharField(max_length=253, blank=True, default="")
    # The object in `reconciler.model.packing`'s format. None for a PV that the tracker has accounted for.
    data = models.BinaryField(null=True)
    seen_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_departure_per_object")]
        indexes = [models.Index(fields=["cluster", "kind", "name"], name="departures_by_name")]

    def __str__(self) -> str:
        return f"{self.kind} {self.uid}"
