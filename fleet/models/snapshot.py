"""A cluster's last snapshot, packed so that any worker can resume it and a page can load part of it."""

from django.db import models


class StoredSnapshot(models.Model):
    cluster = models.OneToOneField("Cluster", models.CASCADE, primary_key=True, related_name="+")
    # What it covers and where each watch resumes, with the version of the format.
    header = models.BinaryField()

    def __str__(self) -> str:
        return f"Snapshot of cluster {self.pk}"


class Shard(models.Model):
    """A few dozen objects of one kind in one namespace."""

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
