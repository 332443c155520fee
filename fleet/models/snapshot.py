"""What is kept of a cluster's last read besides its findings."""

from django.db import models


class Shard(models.Model):
    """A few dozen objects of one kind in one namespace, as `reconciler.model.packing` packs them."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63, blank=True)
    kind = models.CharField(max_length=317)
    bucket = models.PositiveIntegerField()
    digest = models.CharField(max_length=32)
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "namespace", "kind", "bucket"], name="one_row_per_shard"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace} {self.bucket}"


class ClaimUse(models.Model):
    """The last pod that was seen to use a PVC. The pod is gone, so the cluster can no longer tell us."""

    cluster = models.ForeignKey("Cluster", models.CASCADE, related_name="+", db_index=False)
    uid = models.CharField(max_length=64)
    used_by = models.TextField()
    ended_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_use_per_claim")]

    def __str__(self) -> str:
        return self.used_by
