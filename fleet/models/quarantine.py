"""A volume in quarantine. The row mirrors the volume's own annotation, which is the record."""

from datetime import datetime, timedelta

from django.db import models

from fleet.models.scoped import ClusterObject, Owned, ScopedQuerySet


class QuarantinedVolume(ClusterObject, Owned):
    claim_name = models.CharField(max_length=253)
    saved_claim = models.JSONField()
    former_policy = models.CharField(max_length=20)
    bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    quarantined_at = models.DateTimeField()

    objects = ScopedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="one_row_per_volume")]
        indexes = [models.Index(fields=["quarantined_at", "id"], name="quarantine_by_age")]

    @property
    def purge_after(self) -> datetime:
        return self.quarantined_at + timedelta(seconds=self.cluster.policy.quarantine_seconds)
